"""Rows between DuckDB and an operator, with the types that they had."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from uuid import uuid4

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyRelation
from duckdb.func import FunctionNullHandling, PythonUDFType

from rolap.catalog import Catalog
from rolap.mining.tables import Rowwise, collation, sql_type, with_collations, with_sql_types
from rolap.quoting import fold, quote
from rolap.store.session import Session

_LOST_IN_ARROW = re.compile(r"\b(BIT|TIME WITH TIME ZONE|UHUGEINT)\b")


def to_arrow(relation: DuckDBPyRelation, names: Sequence[str], catalog: Catalog) -> pa.Table:
    types = dict(zip(relation.columns, map(str, relation.types), strict=True))
    wanted = ", ".join(f"{_carried(quote(name), types[name])} AS {quote(name)}" for name in names)
    texts = [name for name in names if types[name] == "VARCHAR"]
    collations = _collations(relation, texts) if texts and _may_collate(relation, catalog) else {}
    return with_collations(with_sql_types(relation.project(wanted).to_arrow_table(), **types), collations)


class Loans:
    """What a statement's SQL refers to. It can run for as long as this lives."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._relations: list[DuckDBPyRelation] = []
        self._functions: list[str] = []
        self.errors: list[BaseException] = []  # DuckDB passes on only the text of what a function raises

    def __del__(self) -> None:
        self._session.unused_functions += self._functions

    def keep(self, relation: DuckDBPyRelation) -> str:
        self._relations.append(relation)
        return relation.sql_query()

    def table(self, rows: pa.Table) -> str:
        """A query that gives these rows."""
        relation = self._session.connection.from_arrow(rows)
        outputs = [self._restored(f"#{at}", field) for at, field in enumerate(rows.schema, 1)]
        return f"SELECT {', '.join(outputs)} FROM ({self.keep(relation)})"

    def stream(self, step: Rowwise, source: str, no_rows: pa.Table) -> str:
        """A query that gives the rows of `source` with the step's columns, which a scalar function computes."""
        connection, name = self._session.connection, f"_rolap_{uuid4().hex}"
        reads = no_rows.select(step.reads)
        added = step.apply(reads)
        takes, gives = (
            connection.from_arrow(pa.table([t.to_struct_array()], ["row"])).types[0] for t in (reads, added)
        )

        errors = self.errors  # DuckDB keeps the function, which must not keep this alive

        def compute(rows: pa.ChunkedArray) -> pa.ChunkedArray:
            try:
                return step.apply(pa.Table.from_struct_array(rows)).to_struct_array()
            except BaseException as error:
                errors.append(error)
                raise

        _remove_unused_functions(self._session)
        connection.create_function(
            name,
            compute,
            [takes],
            gives,
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )
        self._functions.append(name)
        row = f"CAST(row({', '.join(map(quote, step.reads))}) AS {takes})"
        outputs = ", ".join(self._restored(f"({name}).{quote(field.name)}", field) for field in added.schema)
        return f"SELECT * EXCLUDE ({name}), {outputs} FROM (SELECT *, {name}({row}) AS {name} FROM {source})"

    def _restored(self, sql: str, field: pa.Field) -> str:
        if (kind := sql_type(field)) and kind != '"NULL"':
            sql = f"CAST({sql} AS {self._session.connection.sqltype(kind)})"  # parsed, since a stored model may name it
        if collation(field):
            sql += f" COLLATE {collation(field)}"
        return f"{sql} AS {quote(field.name)}"


def _may_collate(relation: DuckDBPyRelation, catalog: Catalog) -> bool:
    return bool(
        catalog.has_collations or catalog.settings["default_collation"] or "collate" in fold(relation.sql_query())
    )


def _collations(relation: DuckDBPyRelation, names: Sequence[str]) -> dict[str, str]:
    """DuckDB does not tell a query's collations, but it shows which texts they take for equal."""
    twins = {"nocase": "A", "noaccent": "\xe1"}
    tests = (", ".join(f"coalesce(first({quote(name)}), 'a') = '{twin}'" for twin in twins.values()) for name in names)
    (found,) = relation.limit(0).aggregate(", ".join(f"[{test}]" for test in tests)).fetchall()
    return {name: ".".join(compress(twins, ignores)) for name, ignores in zip(names, found, strict=True)}


def _carried(sql: str, kind: str) -> str:
    return f"{sql}::VARCHAR" if _LOST_IN_ARROW.search(kind) else sql


def _remove_unused_functions(session: Session) -> None:
    while session.unused_functions and not session.in_transaction:
        with suppress(duckdb.Error):  # a rollback has removed it
            session.connection.remove_function(session.unused_functions.pop())
