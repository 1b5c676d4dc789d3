"""One load, from its sources to its commit.

Most files are clean, so a load first plans from their top rows and writes in one pass, with SQL that fails on any
row that doesn't fit. Only then does it read everything, to plan again or to say what is wrong. In the user's own
transaction a failed statement can't be undone alone, so there it reads everything first.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import duckdb

from rolap.errors import LoadError, is_interrupt, suggestion
from rolap.ingest import faults, history, repeats
from rolap.ingest.batch import Batch, Plan, plan_load
from rolap.ingest.feed import Feed, Workspace
from rolap.ingest.history import Identity, Load
from rolap.ingest.matching import match_feeds
from rolap.ingest.names import find_name
from rolap.ingest.options import Options, enclosed, first_line
from rolap.ingest.sources import Source, expand, open_source
from rolap.ingest.target import Target, find_target
from rolap.ingest.writing import Run, clear, reporting, write
from rolap.progress import Progress
from rolap.quoting import fold
from rolap.reports import plural
from rolap.store.session import Session
from rolap.tokens import dotted_name, tokenize

_SAMPLE_ROWS = 2_000
_BAD_DATA = (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.ConstraintException)


@dataclass(frozen=True)
class Loaded:
    """What a load did."""

    table: str
    rows: int = 0
    replaced: int = 0  # the rows that were there before and are gone
    rejected: int = 0
    created: bool = False
    sources: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # the sources that had been loaded before
    notes: list[str] = field(default_factory=list)  # how the sources were read, and what became of the aggregates
    findings: tuple[str, ...] = ()  # orphans and duplicate keys

    @property
    def summary(self) -> str:
        if self.skipped and not self.sources:
            return f"Nothing new for {self.table}."
        origin = f" from {len(self.sources):,} sources" if len(self.sources) > 1 else ""
        place = f"{'the new table ' * self.created}{self.table}"
        instead = f", in place of {self.replaced:,}" if self.replaced else ""
        return f"Loaded {plural(self.rows, 'row')}{origin} into {place}{instead}."

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.notes, *self.findings])


class Loader:
    """`run` is the way to write to the user's tables. `usual_key` is the table's key in the model, if it has one."""

    def __init__(
        self,
        session: Session,
        run: Run,
        target: Target,
        usual_key: Sequence[str],
        options: Options,
        space: Workspace,
        progress: Progress,
    ) -> None:
        self._session, self._run, self._target, self._usual_key = session, run, target, usual_key
        self._options, self._space, self._progress = options, space, progress
        self._is_shared = session.in_transaction
        self._has_rows = bool(target.columns and session.rows(f"SELECT 1 FROM {target.sql} LIMIT 1"))
        self._rejects = None if options.rejects is None else self._find_rejects(options.rejects)
        self._identities: list[Identity] = []
        self._skipped: list[str] = []
        self._notes: list[str] = []

    def load(self, sources: Sequence[Any]) -> Loaded:
        self._check_lookups()
        feeds = self._open(expand(sources))
        if not feeds:
            return Loaded(str(self._target.name), skipped=self._skipped, notes=self._notes)
        # Wrong names are wrong however much is read, so they are reported at once.
        match_feeds(feeds, self._target, self._options, self._session.connection)
        is_hopeful = not (self._is_shared or self._rejects)
        first_plan = None
        if is_hopeful:
            with suppress(LoadError, *_BAD_DATA):
                first_plan, key = self._plan(feeds, _SAMPLE_ROWS)
                for batch in first_plan.batches if key else ():
                    faults.check_upsert(self._session, batch, False, self._target, key, self._options)
                return self._write(first_plan, key, rejected=[0] * len(feeds))
        self._progress("Checking every row", 0.1)
        checked = [feed.recheck() if feed.recheck else feed for feed in feeds]
        try:
            if first_plan and [feed.rows for feed in checked] == [feed.rows for feed in feeds]:
                with suppress(*_BAD_DATA):
                    faults.check_words(self._session, first_plan, is_new=not self._target.columns)
            return self._write(*self._checked_plan(checked, tries_sample=not is_hopeful))
        except duckdb.Error as error:
            if is_interrupt(error):
                raise
            ending = "The transaction must be rolled back." if self._is_shared else "Nothing was loaded."
            raise LoadError(f"Can't load {self._target.name}: {first_line(error)}. {ending}") from error

    def _check_lookups(self) -> None:
        """Expressions are computed as rows are inserted, when those that they replace are gone."""
        for column, sql in self._options.set.items() if self._options.action != "append" else ():
            tokens = tokenize(sql)
            starts = (at for at, token in enumerate(tokens, 1) if token.word in ("from", "join"))
            if any(dotted_name(tokens[at:])[-1:] == [fold(self._target.name.name)] for at in starts):
                raise LoadError(
                    f"--set {column} reads {self._target.name}, whose rows this load replaces. "
                    "Copy what it needs to another table first."
                )

    def _open(self, sources: Sequence[Any]) -> list[Feed]:
        """The feeds of the sources that are not to be skipped."""
        if not sources:
            raise LoadError(f"Name something to load into {self._target.name}.")
        options, opened, feeds = self._options, [], []
        known = [column.name for column in self._target.columns]
        known += [] if options.header == 0 else [*options.rename, *options.ignore]
        for done, item in enumerate(sources):
            self._progress("Opening the sources", 0.1 * done / len(sources))
            source = open_source(item, known, options, self._space)
            opened.append((source.feed, self._identify(source)))
        is_append = options.action == "append" and self._has_rows and not options.force
        earlier = history.earlier_loads(self._session, self._target.name) if is_append else []
        reasons = repeats.reasons_to_skip(opened, earlier, partial(self._fate, earlier))
        for at, (feed, identity) in enumerate(opened):
            twin = next((other for other in self._identities if identity.has_rows_of(other)), None)
            if twin and not options.force and options.mode != "upsert":  # it may undo the files in between
                reasons[at] = f"Skipped {feed.name}: it is the same as {twin.source}. --force loads both."
            if at in reasons:
                self._skipped.append(feed.name)
                self._notes.append(reasons[at])
            else:
                feeds.append(feed)
                self._identities.append(identity)
        return feeds

    def _fate(self, earlier: Sequence[Load], feed: Feed) -> repeats.Fate:
        """A source that no longer fits its table can't be looked for there, so the history decides."""
        feed = replace(feed.recheck() if feed.recheck else feed, search=lambda patterns: ())  # totals matter no more
        for sample in _SAMPLE_ROWS, None:
            with suppress(LoadError, *_BAD_DATA):
                plan, _ = self._plan([feed], sample)
                return repeats.find_rows(self._session, self._target, plan.batches[0], self._options, earlier)
        return "kept"

    def _identify(self, source: Source) -> Identity:
        expressions = json.dumps(dict(self._options.set), sort_keys=True)
        return Identity(
            source.path or source.feed.name, bool(source.path), source.feed.part, source.checksum, expressions
        )

    def _find_rejects(self, name: str) -> Target:
        rejects = find_target(self._session, name)
        names = [column.name for column in rejects.columns]
        if rejects.sql.lower() == self._target.sql.lower() or names not in (
            [],
            [c.name for c in faults.REJECT_COLUMNS],
        ):
            raise LoadError(f"--rejects: {name} is a table of something else. Name a new one.")
        return rejects

    def _plan(self, feeds: Sequence[Feed], sample: int | None) -> tuple[Plan, list[str]]:
        connection, options = self._session.connection, self._options
        matches = match_feeds(feeds, self._target, options, connection)
        key = self._key([name for name in matches[0].fields if all(name in match.fields for match in matches)])
        plan = plan_load(matches, self._target, key, options, connection, sample)
        if options.replace_where is not None:
            try:
                for batch in plan.batches:
                    connection.sql(f"FROM {batch.rows} WHERE {enclosed(options.replace_where)}")
            except duckdb.Error as error:
                raise LoadError(f"--replace-where: {first_line(error)}.") from error
        return plan, key

    def _checked_plan(self, feeds: Sequence[Feed], tries_sample: bool) -> tuple[Plan, list[str], list[int]]:
        """Planning from all rows is slow, and needless if they all fit the plan from the first."""
        if tries_sample:
            with suppress(LoadError):
                plan, key = self._plan(feeds, _SAMPLE_ROWS)
                if not any(rejected := self._check(plan, key)):
                    return plan, key, rejected
        plan, key = self._plan(feeds, None)
        return plan, key, self._check(plan, key)

    def _key(self, columns: Sequence[str]) -> list[str]:
        if self._options.mode != "upsert":
            return []
        names = self._options.key or self._target.primary_key or self._usual_key
        if not names:
            raise LoadError(
                f"--mode upsert needs a --key: the columns that tell the rows of {self._target.name} apart."
            )
        for name in names:
            if not find_name(name, columns):
                raise LoadError(f"--key: the source has no column {name!r}.{suggestion(name, columns)}")
        return [find_name(name, columns) or name for name in names]

    def _check(self, plan: Plan, key: Sequence[str]) -> list[int]:
        """Find what would go wrong, before anything is written. Returns each batch's number of bad rows."""
        session, target, options = self._session, self._target, self._options
        counts = []
        for done, batch in enumerate(plan.batches):
            with self._reporting("Checking", batch, done, plan):
                good, bad = faults.count_rows(session, batch)
            counts.append((good, bad))
            if bad and not self._rejects:
                raise LoadError(faults.describe_bad_rows(session, batch, is_new=not target.columns))
            if key:
                faults.check_upsert(session, batch, bad > 0, target, key, options)
            elif target.primary_key and set(target.primary_key) <= set(batch.columns):
                faults.check_unique(session, batch, bad > 0, target, target.primary_key)
                if options.action == "append":
                    faults.check_keys_are_new(session, batch, bad > 0, target)
        self._check_not_emptied(sum(good for good, _ in counts))
        return [bad for _, bad in counts]

    def _check_not_emptied(self, rows: int) -> None:
        """A failed export often leaves just a header."""
        if not rows and self._has_rows and self._options.action.startswith("replace") and not self._options.force:
            raise LoadError(
                f"There are no good rows to replace those of {self._target.name} with. --force deletes them anyway."
            )

    def _write(self, plan: Plan, key: Sequence[str], rejected: Sequence[int]) -> Loaded:
        target, options, run = self._target, self._options, self._run
        notes, written = [*self._notes, *plan.notes], []
        with self._session.transaction(fails_outer=True):
            if not target.columns:
                run(target.create_sql(plan.columns))
            cleared = clear(run, target, options)
            for done, batch in enumerate(plan.batches):
                with self._reporting("Loading", batch, done, plan):
                    written.append(write(run, target, batch, key, skip_bad=bool(rejected[done])))
            rows = sum(part.rows for part in written)
            self._check_not_emptied(rows)
            if self._rejects and any(rejected):
                self._keep_rejects(self._rejects, [b for b, bad in zip(plan.batches, rejected, strict=True) if bad])
                notes.append(f"Rejected {plural(sum(rejected), 'row')}: see the table {self._rejects.name}.")
            loads = list(zip(self._identities, (part.rows for part in written), rejected, strict=True))
            starts_over = options.action == "replace" or not self._has_rows
            history.record(self._session, target.name, options.action, loads, starts_over)
            self._progress("Committing", 0.9)
        return Loaded(
            str(target.name),
            rows,
            cleared + sum(part.replaced for part in written),
            sum(rejected),
            not target.columns,
            [batch.feed.name for batch in plan.batches],
            self._skipped,
            notes,
        )

    def _keep_rejects(self, rejects: Target, batches: Sequence[Batch]) -> None:
        if not rejects.columns:
            self._run(rejects.create_sql(faults.REJECT_COLUMNS))
        for batch in batches:
            self._run(f"INSERT INTO {rejects.sql} {faults.rejects_sql(batch)}")

    def _reporting(self, verb: str, batch: Batch, done: int, plan: Plan) -> AbstractContextManager[None]:
        start, end = (0.1 + 0.8 * part / len(plan.batches) for part in (done, done + 1))
        return reporting(self._session.connection, self._progress, f"{verb} {batch.feed.name}", start, end)
