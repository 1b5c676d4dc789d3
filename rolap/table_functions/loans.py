"""An operator's result as SQL, which refers to tables and functions that are lent to DuckDB."""

from contextlib import suppress
from uuid import uuid4

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyRelation
from duckdb.func import FunctionNullHandling, PythonUDFType

from rolap.mining.tables import Rowwise, collation, sql_type
from rolap.quoting import quote
from rolap.store.session import Session
from rolap.table_functions.inputs import in_usual_types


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
        columns = enumerate(zip(rows.schema, relation.types, strict=True), 1)
        outputs = [self._restored(f"#{at}", field, str(kind)) for at, (field, kind) in columns]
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
                return step.apply(in_usual_types(pa.Table.from_struct_array(rows))).to_struct_array()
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
        self._session.added_functions.add(name)
        row = f"CAST(row({', '.join(map(quote, step.reads))}) AS {takes})"
        outputs = ", ".join(self._restored(f"({name}).{quote(field.name)}", field) for field in added.schema)
        return f"SELECT * EXCLUDE ({name}), {outputs} FROM (SELECT *, {name}({row}) AS {name} FROM {source})"

    def _restored(self, sql: str, field: pa.Field, has_type: str = "") -> str:
        if (kind := sql_type(field)) and kind not in ('"NULL"', has_type):
            sql = f"CAST({sql} AS {self._session.connection.sqltype(kind)})"  # parsed, since a stored model may name it
        if collation(field):
            sql += f" COLLATE {collation(field)}"
        return f"{sql} AS {quote(field.name)}"


def _remove_unused_functions(session: Session) -> None:
    while session.unused_functions and not session.in_transaction:
        session.added_functions.discard(name := session.unused_functions.pop())
        with suppress(duckdb.Error):  # a rollback has removed it
            session.connection.remove_function(name)
