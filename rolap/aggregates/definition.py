"""From the SQL that defines an aggregate to its design, with every join checked on the data."""

from dataclasses import dataclass

from rolap.aggregates.design import Design, design_for, table_name
from rolap.catalog import Catalog
from rolap.names import Column, TableName
from rolap.query.binder import Binder
from rolap.query.block import Block
from rolap.query.meaning import check_builtins
from rolap.query.pivot import group_before_pivots
from rolap.query.refusal import Refusal
from rolap.query.scope import Scope
from rolap.query.selects import is_aggregating, tables_read
from rolap.query.star import StarQuery, Table, attributes_of
from rolap.query.statement import Statement
from rolap.quoting import quote
from rolap.store.session import Session
from rolap.tokens import tokenize


@dataclass(frozen=True)
class Definition:
    """An aggregate that is to be built. A rebuild reads `sql` afresh, so it follows the tables as they change."""

    name: str
    sql: str
    view: TableName | None = None  # the ordinary view that stands for a materialized one
    is_scaffold: bool = False  # built only so that others can be rolled up from it
    is_advised: bool = False  # chosen by the advisor, and so a part of its budget
    rank: int = 0  # if the budget turns out too small, the higher ranks go first
    query: StarQuery | None = None  # what `sql` says of the tables as they are now, where that is already known


class Designer:
    """Reads definitions, and remembers which joins it has checked."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._duplicates: dict[object, str | None] = {}

    def design(self, definition: Definition) -> Design:
        """Raises Refusal for what can't be materialized."""
        check_builtins(self._session.catalog)
        query = definition.query or self._query(definition.sql)
        self._check_joins(query)
        return design_for(query, Binder(self._session.catalog))

    def _check_joins(self, query: StarQuery) -> None:
        for join in query.joins:
            if isinstance(join.source, TableName):
                self.check_unique(join)

    def _query(self, sql: str) -> StarQuery:
        """The star query of a definition's one aggregating block."""
        catalog = self._session.catalog
        statement = Statement(sql, tokenize(sql), Binder(catalog), facts=None)
        group_before_pivots(statement)
        blocks = [s for s in statement.selects() if is_aggregating(statement, s) and tables_read(statement, s)]
        if len(blocks) > 1:
            raise Refusal("it aggregates tables in more than one block; make a view of each")
        if not blocks:
            _check_views(statement)
            raise Refusal("it does not aggregate a table of this database; add GROUP BY, or make an ordinary view")
        return self._around_the_fact(Scope(statement, blocks[0]))

    def check_unique(self, join: Table) -> None:
        """With two rows for a key, the join would count facts twice for every query that does not make it."""
        # A table may be joined in many roles. Only the foreign key's type and collation matter.
        comparison = join.source, tuple((theirs._replace(name=""), ours) for theirs, ours in join.on)
        if comparison not in self._duplicates:
            self._duplicates[comparison] = _duplicate_key(self._session, join)
        if (example := self._duplicates[comparison]) is not None:
            key = ", ".join(ours.name for _, ours in join.on)
            raise Refusal(
                f"the join key ({key}) of {table_name(join)} is not unique: {example} is there more than once; "
                "remove the duplicates"
            )

    def _around_the_fact(self, scope: Scope) -> StarQuery:
        """The fact table is the one from which every join leads to a unique key."""
        queries, refusals = [], []
        for instance in scope.instances:
            try:
                queries += [Block(scope, instance).query] if isinstance(instance.source, TableName) else []
            except Refusal as refusal:
                refusals.append(refusal)
        duplicates = []
        for query in sorted(queries, key=self._likeness_to_a_fact, reverse=True):
            try:
                self._check_joins(query)
            except Refusal as refusal:
                duplicates.append(refusal)
            else:
                return query
        raise scope.unmerged or next(iter(duplicates + refusals), Refusal("it reads no table of this database"))

    def _likeness_to_a_fact(self, query: StarQuery) -> tuple[bool, int]:
        """In small or empty tables every column is unique, so this decides: being summed, and then size."""
        summed = attributes_of(term for call in query.calls if call.function in ("sum", "avg") for term in call.terms)
        rows = self._session.value(f"SELECT count(*) FROM {self._session.catalog.sql(table_name(query.fact))}")
        return any(attribute.table == query.fact for attribute in summed), rows


def _check_views(statement: Statement) -> None:
    """Say what keeps Parquet files from being taken for a table."""
    catalog = statement.catalog
    for entry in (entry for word in sorted(statement.reach.words) for entry in catalog.named(word) if entry.is_view):
        statement.check_followed(entry)
    if any("parquet" in word for word in statement.reach.words) and not any(map(catalog.named, statement.reach.words)):
        raise Refusal("it reads Parquet files itself; create a view over them, and aggregate that")


def _duplicate_key(session: Session, join: Table) -> str | None:
    """A key that two rows share, as the join compares keys: '1' and '01' are one integer."""
    keys = [_as_compared(theirs, ours, session.catalog) for theirs, ours in join.on]
    repeated = (
        f"FROM {session.catalog.sql(table_name(join))} WHERE {' AND '.join(f'{key} IS NOT NULL' for key in keys)}"
        f" GROUP BY {', '.join(keys)} HAVING count(*) > 1"
    )
    if not session.rows(f"SELECT 1 {repeated} LIMIT 1"):
        return None
    spelled = f"CAST(({', '.join(quote(ours.name) for _, ours in join.on)}) AS VARCHAR)"
    return str(session.value(f"SELECT min({spelled}) {repeated} ORDER BY 1 LIMIT 1"))


def _as_compared(theirs: Column, ours: Column, catalog: Catalog) -> str:
    key = quote(ours.name)
    if theirs.type == ours.type == "VARCHAR":
        collation = ours.collation or theirs.collation
        return f"({key} COLLATE {quote(*collation.split('.'))})" if collation else key
    if ("TIME ZONE" in theirs.type) != ("TIME ZONE" in ours.type):
        raise Refusal(f"the join on {ours.name} depends on the time zone; give both columns one type")
    if theirs.type == ours.type or theirs.type == "VARCHAR":
        return key
    if ours.type == "VARCHAR":
        return f"TRY_CAST({key} AS {theirs.type})"
    (common,) = Binder(catalog).describe(f"SELECT coalesce(NULL::{theirs.type}, NULL::{ours.type})")
    return f"CAST({key} AS {common.type})"
