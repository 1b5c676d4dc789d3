"""The aggregates as one connection sees them between two commits: which are fresh, and what is pending for them."""

from dataclasses import dataclass
from functools import cached_property

import duckdb

from rolap.aggregates.aggregate import Aggregate, read_aggregates
from rolap.aggregates.build import measure
from rolap.aggregates.definition import Designer
from rolap.aggregates.delta import Delta, losses, may_move_facts, netted, tally, touched_rows
from rolap.aggregates.design import table_name
from rolap.errors import is_interrupt
from rolap.model import Model, Role, parse_model
from rolap.names import TableName
from rolap.query.binder import Binder
from rolap.query.meaning import can_fail, check_builtins, check_meaning
from rolap.query.partials import Partial
from rolap.query.refusal import Refusal
from rolap.query.star import Table
from rolap.store import schema
from rolap.store.indexes import Index, read_indexes
from rolap.store.seals import Changes, Seal, find_changes, fits, read_seals
from rolap.store.session import Session

_MOST_PENDING_SHARE = 0.3
_FEW_ROWS = 100_000


class Damage(Refusal):
    """An aggregate's table, or a part of an index, is not as rolap left it."""


@dataclass(frozen=True)
class Rows:
    """An aggregate's rows as of now."""

    sql: str
    pending: int = 0  # signed rows that are merged in
    lost: frozenset[Partial] = frozenset()  # partials that can't be trusted until a refresh
    held: duckdb.DuckDBPyRelation | None = None  # keeps the signed rows in memory


class Stored:
    """What rolap's own tables say. Only a commit that starts a new catalog changes them."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        return read_aggregates(self._session)

    @cached_property
    def indexes(self) -> list[Index]:
        return read_indexes(self._session)

    @cached_property
    def model(self) -> Model | None:
        return next((parse_model(toml) for (toml,) in schema.stored(self._session, "model", "toml")), None)

    @cached_property
    def seals(self) -> dict[TableName, Seal]:
        return read_seals(self._session)


class State:
    """Everything is read when first asked for, and holds while the session's `version` does."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.stored = Stored(session)
        self.version = session.version
        self.designer = Designer(session)
        self.known_changes: dict[TableName, Changes | None] = {}
        self.roles: dict[Table, dict[Table, Role | None]] = {}  # what the model calls the tables of each fact
        self._rows: dict[Aggregate, Rows | Refusal] = {}
        self._sizes: dict[TableName, int] = {}

    @property
    def aggregates(self) -> list[Aggregate]:
        return self.stored.aggregates

    @property
    def indexes(self) -> list[Index]:
        return self.stored.indexes

    @property
    def model(self) -> Model | None:
        return self.stored.model

    @property
    def seals(self) -> dict[TableName, Seal]:
        return self.stored.seals

    def size(self, table: TableName) -> int:
        if table not in self._sizes:
            self._sizes[table] = self._count(table)
        return self._sizes[table]

    def _count(self, table: TableName) -> int:
        catalog = self.session.catalog
        if files := catalog.files(table):
            changes = self.changes(table)  # which spares reading the footers of the sealed files
            return changes.rows if changes else files.rows or 0
        if changes := self.known_changes.get(table):
            return changes.rows
        return int(self.session.value(f"SELECT count(*) FROM {catalog.sql(table)}"))

    def why_unknown(self, fact: TableName) -> str:
        """Why only a rebuild will do, for a fact table whose `changes` can't be told."""
        if self.session.catalog.files(fact):
            return f"it is stale, because {fact} has changed by more than new files that add rows; refresh it"
        return f"it is stale, because rows of {fact} were changed without a log; refresh it"

    def changes(self, table: TableName) -> Changes | None:
        if table not in self.known_changes:
            seal = self.seals.get(table)
            self.known_changes[table] = find_changes(self.session, seal, self._sizes.get(table)) if seal else None
        return self.known_changes[table]

    def known_to_be_stale(self, aggregate: Aggregate) -> str | None:
        """Why the aggregate is stale, where that shows without reading any rows."""
        if aggregate.stale:
            return aggregate.stale
        for table in map(table_name, aggregate.design.tables):
            if table not in self._fitting_seals:
                return f"it is stale, because {table} is gone or its columns have changed; refresh it"
        return None

    @cached_property
    def _fitting_seals(self) -> set[TableName]:
        return {table for table, seal in self.seals.items() if fits(seal, self.session.catalog)}

    def delta(self, aggregate: Aggregate) -> Delta:
        """What is pending for an aggregate. Raises Refusal if only a rebuild will bring it up to date."""
        catalog = self.session.catalog
        check_builtins(catalog)
        if reason := self.why_unreadable(aggregate) or self.known_to_be_stale(aggregate):
            raise Refusal(reason)
        facts = self.changes(aggregate.fact)
        if facts is None:
            raise Refusal(self.why_unknown(aggregate.fact))
        changed = {}
        for join in aggregate.design.joins:
            changes = self.changes(table_name(join))
            if changes is None or changes.count:
                self.designer.check_unique(join)
                changed[join] = self.seals[table_name(join)]
        if catalog.files(aggregate.fact):  # whose old files are worth some trouble not to read again
            changed = {join: seal for join, seal in changed.items() if self._may_move_facts(aggregate, join, seal)}
        elif facts.count > max(_FEW_ROWS, _MOST_PENDING_SHARE * facts.rows):
            raise Refusal(f"it is stale, because too much of {aggregate.fact} has changed to merge; refresh it")
        return Delta(aggregate, facts, changed, catalog)

    def why_unreadable(self, aggregate: Aggregate) -> str | None:
        """Why the aggregate can't be used or refreshed for now: its files are out of reach, or one is half written."""
        for table in map(table_name, aggregate.design.tables):
            if (files := self.session.catalog.files(table)) and not self.changes(table) and files.rows is None:
                return f"the files of {table} are missing, or one can't be read"
        return None

    def _may_move_facts(self, aggregate: Aggregate, join: Table, seal: Seal) -> bool:
        return bool(self.session.value(may_move_facts(aggregate, join, seal, self.session.catalog)))

    def rows(self, aggregate: Aggregate) -> Rows:
        """The aggregate with its pending changes merged in. Raises Refusal if that can't be exact."""
        if aggregate not in self._rows:
            try:
                self._rows[aggregate] = self._merge(aggregate)
            except Refusal as refusal:
                self._rows[aggregate] = refusal
        rows = self._rows[aggregate]
        if isinstance(rows, Refusal):
            raise type(rows)(*rows.args)
        return rows

    def _merge(self, aggregate: Aggregate) -> Rows:
        session, design = self.session, aggregate.design
        check_meaning(aggregate.meaning, session.catalog)
        table, delta = session.catalog.sql(aggregate.table), self.delta(aggregate)
        self.check_intact(aggregate)
        if not delta:
            return Rows(table)
        if session.in_transaction and (delta.facts.new_files or is_risky(aggregate, Binder(session.catalog))):
            raise Refusal("merging its pending changes could fail, which would end the transaction; commit first")
        try:
            held = session.connection.sql(delta.sql).materialize()
        except duckdb.Error as error:
            if is_interrupt(error):
                raise
            raise Refusal(f"its pending changes can't be merged ({str(error).splitlines()[0]}); refresh it") from error
        signed = f"({held.sql_query()})"
        ((pending, retracts),) = session.rows(tally(design, signed))
        if not retracts:
            return Rows(f"(FROM {table} UNION ALL FROM {signed})" if pending else table, pending, held=held)
        lost: frozenset[Partial] = frozenset()
        if tests := losses(design):
            flags = [f"{test} AS lost_{at}" for at, test in enumerate(tests.values())]
            groups = netted(design, f"(FROM {touched_rows(design, table, signed)})", signed, flags)
            (found,) = session.rows(f"SELECT bool_or(COLUMNS('^lost_\\d+$')) FROM ({groups})")
            lost = frozenset(partial for partial, is_lost in zip(tests, found, strict=True) if is_lost)
        return Rows(f"({netted(design, table, signed)})", pending, lost, held)

    def check_intact(self, aggregate: Aggregate) -> None:
        if not self._is_intact(aggregate):
            raise Damage("its own table was dropped or changed; refresh it")

    def _is_intact(self, aggregate: Aggregate) -> bool:
        catalog = self.session.catalog
        if not all(catalog.entry(table) for table in (aggregate.table, *aggregate.dictionaries.values())):
            return False
        names = [column.name for column in catalog.columns(aggregate.table)]
        if names != list(aggregate.design.names.values()) or self.size(aggregate.table) != aggregate.contents.rows:
            return False
        return self.session.seal_holds(
            aggregate.table, lambda: measure(self.session, aggregate).hash == aggregate.contents.hash
        )


def is_risky(aggregate: Aggregate, binder: Binder) -> bool:
    """Whether new rows could make the aggregate's own SQL fail, by an expression, a join or a full bitmap."""
    design = aggregate.design
    casts_keys = any(join.casts_text for join in design.joins)
    return bool(aggregate.bits) or casts_keys or any(can_fail(term, binder) for term in design.terms)
