"""The one transaction that changes aggregates and indexes: catch up, build, and seal the tables again.

All of them share the tables' seals, so whenever one is built or refreshed, every other one is either caught up
too or marked stale.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count

import duckdb

from rolap.aggregates.aggregate import Aggregate, drop_tables, write_aggregates
from rolap.aggregates.build import RollUp, build, roll_ups
from rolap.aggregates.definition import Definition
from rolap.aggregates.design import Design, table_name
from rolap.aggregates.refresh import SharedJoins, apply
from rolap.aggregates.state import Damage, State, is_risky
from rolap.errors import MaterializeError, is_interrupt
from rolap.index import upkeep
from rolap.names import TableName
from rolap.progress import Progress, silent
from rolap.query.binder import Binder
from rolap.query.meaning import check_meaning
from rolap.query.refusal import Refusal
from rolap.store import schema
from rolap.store.database import Effects
from rolap.store.indexes import Index, Order, erase_index, subject_of, write_index
from rolap.store.sealing import Use, reseal
from rolap.store.session import Session

_STALE = "it is stale; refresh it"
_UNMERGED = "it is stale, because its pending changes could not be merged; refresh it"


@dataclass(frozen=True)
class Work:
    """What to do besides catching up. Aggregates are given by name, and indexes by their `subject`."""

    new: Sequence[Definition] = ()  # in the order to build them, larger ones first
    rebuild: Collection[str] = ()
    repair: Collection[str] = ()  # to rebuild if they can't be caught up
    drop: Collection[str] = ()
    indexes: Mapping[str, Order] = field(default_factory=dict)  # the cubes to index
    budgets: Mapping[TableName, int] = field(default_factory=dict)  # the rows that a fact's advised aggregates may have


@dataclass
class Outcome:
    built: list[Aggregate] = field(default_factory=list)
    merged: list[Aggregate] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the rebuilds that were not possible, and why
    built_indexes: list[Index] = field(default_factory=list)
    merged_indexes: list[Index] = field(default_factory=list)


class _Setback(Exception):
    """A step failed, and DuckDB has given up the transaction."""

    def __init__(self, step: str, name: str, reason: str) -> None:
        self.step, self.name, self.reason = step, name, reason


def maintain(session: Session, work: Work, progress: Progress = silent) -> Outcome:
    """All of it happens or none. One existing aggregate that fails is left stale, and does not hold up the rest."""
    can_retry = not session.in_transaction
    setbacks: dict[tuple[str, str], str] = {}
    while True:
        try:
            with upkeep.tidy_files(session), schema.maintenance(session), session.pinning_files():
                return _Round(session, work, setbacks, can_retry).run(progress)
        except _Setback as setback:
            if setback.step in ("materialize", "build") or not can_retry:
                raise MaterializeError(f"Can't {setback.step} {setback.name}: {setback.reason}.") from setback.__cause__
            setbacks[setback.step, setback.name] = setback.reason


def drop(session: Session, aggregates: Sequence[Aggregate], indexes: Sequence[Index] = ()) -> None:
    """Remove aggregates, their views and indexes. With the last of them and no model, rolap's schema goes too."""
    with upkeep.tidy_files(session), schema.maintenance(session):
        for aggregate in aggregates:
            _erase(session, aggregate)
        write_aggregates(session, aggregates, [])
        for index in indexes:
            erase_index(session, index)
        left = State(session)
        if not left.aggregates and not left.indexes:
            reseal(session, {}, {})
            schema.drop_if_unused(session)


class _Round:
    """One attempt at the work."""

    def __init__(self, session: Session, work: Work, setbacks: dict[tuple[str, str], str], can_retry: bool) -> None:
        self.session, self.work, self.setbacks, self.can_retry = session, work, setbacks, can_retry
        self.state = State(session)
        self.outcome = Outcome()
        self.fresh: list[Aggregate] = []
        self.stale: list[Aggregate] = []
        self.parents: list[Aggregate] = []
        self.fresh_indexes: list[Index] = []
        self._shared = SharedJoins(self.state)
        self._numbers = count(max((aggregate.number for aggregate in self.state.aggregates), default=0) + 1)

    def run(self, progress: Progress) -> Outcome:
        work, rebuilds = self.work, list[Aggregate]()
        for aggregate in self.state.aggregates:
            progress(f"Checking {aggregate.name}", 0)
            if aggregate.name in work.drop:
                _erase(self.session, aggregate)
            elif reason := self._catch_up(aggregate):
                is_asked = aggregate.name in work.rebuild or aggregate.name in work.repair
                (rebuilds if is_asked else self.stale).append(replace(aggregate, stale=reason))
        steps = len(rebuilds) + len(work.new) + 1
        for done, old in enumerate(sorted(rebuilds, key=lambda old: -old.contents.rows)):
            progress(f"Rebuilding {old.name}", done / steps)
            self._rebuild(old)
        for done, definition in enumerate(work.new, len(rebuilds)):
            progress(f"Building {definition.name}", done / steps)
            with _step("materialize", definition.name):
                self._build(definition, self.state.designer.design(definition))
        for scaffold in self.parents:
            if scaffold.definition.is_scaffold:
                drop_tables(self.session, scaffold)
        for fact, budget in work.budgets.items():
            self._keep_within(fact, budget)
        write_aggregates(self.session, self.state.aggregates, [*self.fresh, *self.stale])
        for index in self.state.indexes:
            if index.name not in work.indexes:
                self._keep_up(index, progress)
        for cube, order in work.indexes.items():
            self._index("build", cube, order, progress)
        progress("Sealing", 1 - 1 / steps if steps > 1 else 0.95)
        self._reseal()
        progress("Done", 1)
        return self.outcome

    def _catch_up(self, aggregate: Aggregate) -> str | None:
        """Bring an aggregate up to date, or say why it takes a rebuild."""
        name, catalog = aggregate.name, self.session.catalog
        if self._can_wait_for_files(aggregate):
            return None
        if name in self.work.rebuild and ("rebuild", name) not in self.setbacks:
            return _STALE
        try:
            delta = self.state.delta(aggregate)
            if delta or name in self.work.repair:  # any other is checked by whoever reads it
                self.state.check_intact(aggregate)
        except Refusal as refusal:
            return str(refusal)
        try:
            check_meaning(aggregate.meaning, catalog)
        except Refusal as refusal:
            if delta or name in self.work.repair:
                return f"it is stale, because {refusal}"
            self.fresh.append(aggregate)  # it is right again once the setting is
            return None
        if delta.changed and self.session.spark and name in self.work.repair and catalog.files(aggregate.fact):
            return _STALE  # finding the facts that moved takes a whole scan, which is Spark's work
        if delta:
            if ("refresh", name) in self.setbacks or (not self.can_retry and is_risky(aggregate, Binder(catalog))):
                return _UNMERGED
            with _step("refresh", name):
                aggregate = apply(self.session, self._shared.lend(delta))
            self.outcome.merged.append(aggregate)
        self.fresh.append(aggregate)
        self.parents.append(aggregate)
        return None

    def _can_wait_for_files(self, aggregate: Aggregate) -> bool:
        """Keep an aggregate whose files can't be read, with their seal, unless its other tables move on without it."""
        if aggregate.stale or not (reason := self.state.why_unreadable(aggregate)):
            return False
        for table in map(table_name, aggregate.design.tables):
            changes, files = self.state.changes(table), self.session.catalog.files(table)
            if changes.count if changes else not (files and files.rows is None and table in self.state.seals):
                return False
        if aggregate.name in (*self.work.repair, *self.work.rebuild):
            self.outcome.failed[aggregate.name] = reason
        self.fresh.append(aggregate)
        return True

    def _rebuild(self, old: Aggregate) -> None:
        try:
            if reason := self.setbacks.get(("rebuild", old.name)):
                raise Refusal(reason)
            design = self.state.designer.design(old.definition)
        except Refusal as refusal:
            self.outcome.failed[old.name] = str(refusal)
            self.stale.append(replace(old, stale=f"it is stale, and can't be rebuilt: {refusal}"))
            return
        with _step("rebuild", old.name):
            drop_tables(self.session, old)
            self._build(old.definition, design, old.view_ddl)

    def _build(self, definition: Definition, design: Design, view_ddl: str | None = None) -> None:
        if definition.view and not view_ddl:
            view_ddl = self._create_view(definition.view, definition.sql)
        aggregate = build(self.session, next(self._numbers), definition, design, self._rolled_up(design))
        aggregate = replace(aggregate, view_ddl=view_ddl)
        self.parents.append(aggregate)
        if not definition.is_scaffold:
            self.fresh.append(aggregate)
            self.outcome.built.append(aggregate)

    def _rolled_up(self, design: Design) -> RollUp | None:
        """The design's rows from the smallest aggregate that can give them."""
        catalog, facts = self.session.catalog, self.state.size(table_name(design.fact))
        parents = [parent for parent in self.parents if parent.contents.rows < facts]
        for roll_up in roll_ups(design, parents, lambda parent: catalog.sql(parent.table), Binder(catalog)):
            with suppress(Damage):
                if roll_up.parent in self.state.aggregates:  # and so not written in this round
                    self.state.check_intact(roll_up.parent)
                return roll_up
        return None

    def _keep_within(self, fact: TableName, budget: int) -> None:
        """The advisor chose by estimates. Of the new aggregates, keep those that truly fit, in its order."""
        advised = [a for a in self.fresh if a.fact == fact and a.definition.is_advised]
        new = [a for a in advised if a.definition in self.work.new]
        budget -= sum(a.contents.rows for a in advised if a not in new)
        for aggregate in sorted(new, key=lambda a: a.definition.rank):
            if aggregate.contents.rows <= budget:
                budget -= aggregate.contents.rows
            else:
                drop_tables(self.session, aggregate)
                self.fresh.remove(aggregate)
                self.outcome.built.remove(aggregate)

    def _keep_up(self, index: Index, progress: Progress) -> None:
        """Catch an index up. Failing that it is stale, unless it is to be built again."""
        name, failure = index.subject, self.setbacks.get(("rebuild", index.subject))
        reason = None
        with _step("refresh", name):
            try:
                if ("refresh", name) in self.setbacks:
                    raise Refusal(_UNMERGED)
                if name in self.work.rebuild and not failure:
                    raise Refusal(_STALE)
                fresh = upkeep.caught_up(index, self.state)
            except Refusal as refusal:
                reason = str(refusal)
            else:
                self.fresh_indexes.append(fresh)
                if fresh is not index:
                    self.outcome.merged_indexes.append(fresh)
        if failure:
            self.outcome.failed[name] = failure
        if reason and not failure and name in (*self.work.rebuild, *self.work.repair):
            self._index("rebuild", index.name, index.order, progress)
        elif reason:
            stale = f"it is stale, and can't be rebuilt: {failure}" if failure else reason
            write_index(self.session, replace(index, stale=stale))

    def _index(self, step: str, cube: str, order: Order, progress: Progress) -> None:
        with _step(step, subject_of(cube)):
            index = upkeep.built(cube, order, self.state, lambda doing, done: progress(doing, 0.95 * done))
        self.fresh_indexes.append(index)
        self.outcome.built_indexes.append(index)

    def _create_view(self, view: TableName, sql: str) -> str:
        self.session.rows(f"CREATE VIEW {self.session.catalog.sql(view)} AS {sql}")
        self.session.changed(Effects(reshapes=True))
        entry = self.session.catalog.entry(view)
        assert entry
        return entry.definition

    def _reseal(self) -> None:
        uses: dict[TableName, Use] = {}
        designs = [aggregate.design for aggregate in self.fresh]
        attributes = {attribute for design in designs for attribute in design.attributes}
        for table in dict.fromkeys(table for design in designs for table in design.tables):
            columns = frozenset(a.column for a in attributes if a.table == table and a.column)
            use = Use(columns, as_fact=not table.parent, as_dimension=bool(table.parent))
            uses[table_name(table)] = uses.get(table_name(table), Use()) | use
        for index in self.fresh_indexes:
            uses[index.fact] = uses.get(index.fact, Use()) | Use(frozenset(index.columns), as_fact=True)
        reseal(self.session, uses, self.state.known_changes)


def _erase(session: Session, aggregate: Aggregate) -> None:
    drop_tables(session, aggregate)
    view = aggregate.definition.view
    entry = session.catalog.entry(view) if view else None
    if entry and entry.definition == aggregate.view_ddl:  # else the name is now the user's own
        session.rows(f"DROP VIEW {entry.sql}")


@contextmanager
def _step(step: str, name: str) -> Iterator[None]:
    try:
        yield
    except (Refusal, duckdb.Error) as error:
        # Running out of room is no fault of one aggregate: stop, and leave everything as it was.
        stops = duckdb.OutOfMemoryException | duckdb.IOException | duckdb.FatalException | duckdb.TransactionException
        if is_interrupt(error) or isinstance(error, stops):
            raise
        raise _Setback(step, name, str(error).splitlines()[0].rstrip(".")) from error
