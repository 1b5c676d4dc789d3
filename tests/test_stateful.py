"""Never stale: after any sequence of writes, refreshes and reopenings, rolap still matches a plain DuckDB twin."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import duckdb
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import rolap
from tests.generator import writes
from tests.generator.terms import chance
from tests.generator.trials import TOLERANCE, Trial
from tests.oracle import Twin
from tests.sqltext import statements

seeds = st.integers(0, 2**32)
plain_writes = st.sampled_from(writes.PLAIN_WRITES)
other_writes = st.sampled_from(writes.OTHER_WRITES)
any_writes = plain_writes | other_writes
endings = st.sampled_from(["COMMIT", "ROLLBACK"])

# Beside the random views, one that no duplicate key can retire, and that nearly every write to the facts changes.
TOTALS = "SELECT channel, count(*) AS n, sum(qty) AS qty, sum(amount) AS amount FROM sales GROUP BY channel"

writable = precondition(lambda self: not self.read_only)


class Freshness(RuleBasedStateMachine):
    route = "aggregate"

    def __init__(self) -> None:
        super().__init__()
        self.folder = TemporaryDirectory()
        self.files = (Path(self.folder.name, f"file{number}") for number in count())
        self.path = next(self.files).with_suffix(".duckdb")
        self.twin = Twin(self.path)
        self.read_only = False

    def teardown(self) -> None:
        note(";\n".join(self.twin.history))
        self.twin.close()
        self.folder.cleanup()

    @initialize(seed=seeds)
    def build(self, seed: int) -> None:
        self.rng = Random(seed)
        self.trial = Trial(self.twin, self.rng)
        self.trial.build()
        self.twin.run(f"CREATE MATERIALIZED VIEW totals AS {TOTALS}")
        if self.route == "index":
            self.trial.index()

    @writable
    @rule(write=plain_writes, seed=seeds)
    def write_plainly(self, write: writes.Write, seed: int) -> None:
        self._write(write(self._target(seed)))

    @writable
    @rule(write=other_writes, another=other_writes, seed=seeds)
    def write_otherwise(self, write: writes.Write, another: writes.Write, seed: int) -> None:
        self._write(write(self._target(seed)) + another(self._target(seed + 1)))

    @writable
    @rule(seed=seeds)
    def copy_in(self, seed: int) -> None:
        self._write(writes.copy_from(self._target(seed), next(self.files).with_suffix(".parquet")))

    @writable
    @rule(changes=st.lists(any_writes, min_size=1, max_size=3), ending=endings, seed=seeds)
    def transact(self, changes: list[writes.Write], ending: str, seed: int) -> None:
        self.twin.run("BEGIN")
        for number, write in enumerate(changes):
            # An error may abort a transaction, so one that meets any goes no further.
            if not all(map(self.twin.attempt, write(self._target(seed + number)))) or not self._compare():
                ending = "ROLLBACK"
                break
        self.twin.run(ending)
        self._compare()

    @writable
    @rule(seed=seeds)
    def close_before_committing(self, seed: int) -> None:
        self.twin.run("BEGIN")
        self.twin.attempt(*writes.insert(self._target(seed)))
        self._close()
        self.twin.duck.execute("ROLLBACK")
        self._open()

    @rule(write=any_writes, attached=st.booleans(), read_only=st.booleans(), seed=seeds)
    def write_from_outside(self, write: writes.Write, attached: bool, read_only: bool, seed: int) -> None:
        self._close()
        with duckdb.connect(":memory:" if attached else str(self.path)) as outsider:
            if attached:
                outsider.execute(f"ATTACH '{self.path}' AS warehouse").execute("USE warehouse")
            for statement in statements(";".join(write(self._target(seed)))):
                self.twin.history.append(f"/* from outside */ {statement}")
                assert _succeeds(outsider, statement) == _succeeds(self.twin.duck, statement), statement
        self._open(read_only)

    @rule(read_only=st.booleans())
    def reopen(self, read_only: bool) -> None:
        self._close()
        self._open(read_only)

    @precondition(lambda self: self.read_only)
    @rule()
    def reopen_for_writing(self) -> None:
        self.reopen(read_only=False)

    @rule(with_side_files=st.booleans())
    def continue_on_a_copy(self, with_side_files: bool) -> None:
        self._close()
        original, self.path = self.path, next(self.files).with_suffix(".duckdb")
        self._copy(original, self.path, with_side_files)
        self._open()

    @writable
    @rule(write=plain_writes, seed=seeds)
    def restore_a_backup(self, write: writes.Write, seed: int) -> None:
        """The old file comes back under the same name, next to whatever rolap has left there since."""
        backup = next(self.files).with_suffix(".duckdb")
        self._close()
        self._copy(self.path, backup)
        with rolap.connect(self.path) as db, suppress(rolap.Error):
            db.sql(*write(self._target(seed)))
            db.refresh()
        self._copy(backup, self.path)
        self._open()

    @writable
    @rule()
    def refresh(self) -> None:
        with self.trial.allowing_for_duplicates(self.trial.built):
            self.twin.db.refresh()
            self.twin.history.append("/* db.refresh() */")
            report = self.twin.db.verify()
            assert report.ok, report
            self.twin.check(TOTALS, route=self.route, source=self.route)
        self._compare()

    @writable
    @rule()
    def checkpoint(self) -> None:
        self._write(["CHECKPOINT"])

    def _target(self, seed: int) -> writes.Target:
        # Hypothesis favours a few small seeds; the history makes each use of one different.
        return writes.draw_target(Random(f"{seed} {len(self.twin.history)}"), self.trial.star)

    def _write(self, script: list[str]) -> None:
        """Run a write, sometimes looking at the half-way states, and sometimes leaving them unseen."""
        for statement in script:
            self.twin.attempt(statement)
            if chance(self.rng, 0.2):
                self._compare()
        if chance(self.rng, 0.85):
            self._compare()

    def _compare(self) -> bool:
        """Ask for the totals, a view's own query and a random one. Stops, with False, if DuckDB can't answer."""
        view = self.rng.choice(self.trial.views)
        query = self.trial.query(shape=self.rng.randrange(6), constants=self.rng.getrandbits(32))
        return (
            self.twin.check(TOTALS, route=self.route) is not None
            and self.twin.check(view.select, None, self.route, tolerance=TOLERANCE, case_blind=view.shows_nocase)
            is not None
            and self.trial.check(query, self.route) is not None
        )

    def _close(self) -> None:
        self.twin.db.close()
        self.twin.history.append("/* closed */")

    def _open(self, read_only: bool = False) -> None:
        self.twin.db = rolap.connect(self.path, read_only=read_only)
        self.twin.history.append(f"/* opened {self.path.name}, {read_only=} */")
        self.read_only = read_only
        self._compare()

    def _copy(self, source: Path, destination: Path, with_side_files: bool = False) -> None:
        self.twin.history.append(f"/* copied {source.name} to {destination.name}, {with_side_files=} */")
        for file in list(source.parent.glob(f"*{source.name}*")) if with_side_files else [source]:
            copy = shutil.copytree if file.is_dir() else shutil.copy2
            copy(file, file.with_name(file.name.replace(source.name, destination.name)))


class IndexFreshness(Freshness):
    route = "index"


def _succeeds(connection: duckdb.DuckDBPyConnection, statement: str) -> bool:
    try:
        connection.execute(statement).fetchall()
    except duckdb.Error:
        return False
    return True


TestFreshness, TestIndexFreshness = Freshness.TestCase, IndexFreshness.TestCase
TestFreshness.settings = settings(
    max_examples=10,
    stateful_step_count=20,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # shrinking replays whole warehouses for minutes; a failure prints its statements
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
TestIndexFreshness.settings = settings(TestFreshness.settings, max_examples=3)
