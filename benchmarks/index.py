"""The index on the Star Schema Benchmark, with no aggregates: python -m benchmarks.index [STEP...]

Steps: `peers` builds the flat copy and, if chDB is installed, its tables. `build` builds the index. `queries` times
the 13 queries with fresh constants, and the CUBE variants. `adhoc` times random queries under route="auto", and
`skewed` does so on a skewed copy. With --work, files are kept there, so that steps can be run one at a time,
and later runs use the same indexed copies.
"""

import resource
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import duckdb

import rolap
from benchmarks import index_adhoc, index_peers, ssb_data, ssb_queries
from benchmarks.harness import SSB_MODEL, Pair, check, report, ssb_arguments, timed, unseen_queries
from benchmarks.index_peers import Peer, flattened

STEPS = ("build", "peers", "queries", "adhoc", "skewed")

_READ_ALL = "SELECT sum(hash(COLUMNS(*))) FROM {}"


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    order: str
    runs: int
    against: list[str]
    seed: int = 1

    @property
    def ours(self) -> Path:
        return self.work / f"{self.data.stem}_{self.order}.duckdb"

    def build(self) -> None:
        """Other steps use the copy that this leaves, and build one only if there is none."""
        with rolap.connect(shutil.copy(self.data, self.ours)) as db:
            db.define(SSB_MODEL)
            seconds, built = timed(lambda: db.index(order=self.order))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{built} It took {seconds:.1f} s, and {peak / 1e9:.1f} GB of memory at the most.")
        before, after = (path.stat().st_size / 1e6 for path in (self.data, self.ours))
        print(f"The warehouse grew from {before:,.0f} to {after:,.0f} MB.")

    def peers(self) -> None:
        flat = self.work / "copy.duckdb"
        if not flat.exists():
            seconds = index_peers.build_flat(self.data, flat)
            print(f"The flat copy took {seconds:.1f} s, and has {flat.stat().st_size / 1e6:,.0f} MB.")
        if index_peers.has_chdb():
            for source in (self.data, flat):
                index_peers.load_chdb(source, self.work / "chdb")

    def queries(self) -> None:
        """Each statement is run once by each engine. The first of a shape only warms up."""
        with ExitStack() as stack:
            db = stack.enter_context(self._connect())
            engines = {name: stack.enter_context(self._peer(name)) for name in self.against}
            engines["rolap"] = lambda sql: db.sql(sql).fetchall()
            self._warm_up(db)
            variants = {name: [sql] * 4 for name, sql in ssb_queries.variants().items()}
            for title, statements in (("Fresh constants", unseen_queries(self.runs + 1)), ("Subtotals", variants)):
                able = {name: run for name, run in engines.items() if title != "Subtotals" or "chDB" not in name}
                _print_table(title, {name: _medians(name, sqls, able) for name, sqls in statements.items()})

    def adhoc(self) -> None:
        """Every statement is new, so each is planned from nothing."""
        with self._connect() as db, _duckdb(self.data) as duck:
            pair, draw = Pair(db, duck), Random(self.seed)
            db.sql(_READ_ALL.format("lineorder"), route="base").fetchall()
            self._warm_up(db)
            statements = [index_adhoc.draw_query(draw, duck) for _ in range(self.runs * 10)]
            for title in ("the first time", "again"):
                timings = [pair.each_once(f"{at}", [sql]) for at, sql in enumerate(statements, 1)]
                report(f"Ad hoc queries, {title}", timings)
                slower = [timing for timing in timings if timing.ours > 1.1 * timing.theirs]
                print(f"\n{len(slower)} of {len(timings)} were more than 10% slower.")
                for timing in slower:
                    lost = (timing.ours - timing.theirs) * 1000
                    print(f"- {timing.name}, by {lost:.1f} ms: `{statements[int(timing.name) - 1]}`")

    def skewed(self) -> None:
        bench = replace(self, data=self.work / "skewed.duckdb")
        if not bench.data.exists():
            index_adhoc.write_skewed(self.data, bench.data)
        bench.adhoc()

    def _connect(self) -> rolap.Warehouse:
        if not self.ours.exists():
            self.build()
        return rolap.connect(self.ours, read_only=True)

    def _warm_up(self, db: rolap.Warehouse) -> None:
        """All engines are timed with their data in memory. This also loads Numba."""
        for file in Path(f"{self.ours}.index").iterdir():
            with file.open("rb") as source:
                while source.read(2**24):
                    pass
        db.sql("SELECT count(*) FROM lineorder", route="index").fetchall()

    @contextmanager
    def _peer(self, name: str) -> Iterator[Peer]:
        translate: Callable[[str], str] = flattened if name.endswith("flat") else str
        if name.startswith("chDB"):
            with index_peers.chdb_peer(self.work / "chdb") as run:
                yield lambda sql: run(translate(sql))
        else:
            with _duckdb(self.work / "copy.duckdb" if name.endswith("flat") else self.data) as duck:
                yield lambda sql: duck.execute(translate(sql)).fetchall()


def _duckdb(path: Path) -> duckdb.DuckDBPyConnection:
    duck = duckdb.connect(path, read_only=True)
    duck.execute("SET enable_progress_bar = false")
    for (table,) in duck.execute("SHOW TABLES").fetchall():
        duck.execute(_READ_ALL.format(table)).fetchall()
    return duck


def _medians(name: str, statements: list[str], engines: dict[str, Peer]) -> dict[str, float]:
    seconds: dict[str, list[float]] = {engine: [] for engine in engines}
    for sql in statements:
        answers = []
        for engine, run in engines.items():
            took, rows = timed(lambda run=run, sql=sql: run(sql))
            seconds[engine].append(took)
            answers.append(rows)
        for rows in answers[:-1]:
            check(name, rows, answers[-1])
    return {engine: statistics.median(times[1:]) for engine, times in seconds.items()}


def _print_table(title: str, medians: dict[str, dict[str, float]]) -> None:
    engines = list(next(iter(medians.values())))
    means = {engine: statistics.geometric_mean(row[engine] for row in medians.values()) for engine in engines}
    print(f"\n### {title}, in ms\n\n| Query | {' | '.join(engines)} |\n|---|{'---:|' * len(engines)}")
    for name, row in {**medians, "**Geometric mean**": means}.items():
        print(f"| {name} | {' | '.join(f'{row[engine] * 1000:,.1f}' for engine in engines)} |")
    print(f"| **Times rolap's** | {' | '.join(f'{means[engine] / means[engines[-1]]:,.1f}' for engine in engines)} |")


def main() -> None:
    peers = ["DuckDB star", "DuckDB flat", *["chDB star", "chDB flat"] * index_peers.has_chdb()]
    parser = ssb_arguments(__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"some of {', '.join(STEPS)}; by default, all")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the index and the peers' copies")
    parser.add_argument("--order", choices=["peano", "sorted", "load"], default="peano", help="of the index's rows")
    parser.add_argument("--runs", type=int, default=7, help="statements of each shape, and tens of ad hoc queries")
    parser.add_argument("--against", nargs="*", choices=peers, default=peers, help="the peers to time")
    parser.add_argument("--seed", type=int, default=1, help="of the ad hoc queries")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)}")
    with TemporaryDirectory() as folder:
        work = arguments.work or Path(folder)
        work.mkdir(exist_ok=True)
        data = arguments.data or work / "ssb.duckdb"
        if not data.exists():
            ssb_data.generate(data, arguments.scale)
        bench = Bench(data, work, arguments.order, arguments.runs, arguments.against, arguments.seed)
        for step in arguments.steps or STEPS:
            getattr(bench, step)()


if __name__ == "__main__":
    main()
