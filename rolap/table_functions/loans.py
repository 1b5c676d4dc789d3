"""An operator's result as SQL, which refers to tables and functions that are lent to DuckDB."""

from contextlib import suppress
from uuid import uuid4
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyRelation
from duckdb.func import FunctionNullHandling, PythonUDFType

from rolap.mining.tables import Rowwise, collation, sql_type
from rolap.quoting import quote
from rolap.store.session import Session
from rolap.table_functions.inputs import in_usual_types


class _Functions:
    """Those of Python that a connection has added. They would outlive it, and no other can remove them."""

    def __init__(self, session: Session) -> None:
        self.added: set[str] = set()
        self.unused: list[str] = []  # to remove when the connection is free
        self._connection = session.connection
        session.on_close.callback(self._close)

    def remove(self, names: list[str]) -> None:
        while names:
            self.added.discard(name := names.pop())
            with suppress(duckdb.Error):  # a rollback has removed it
                self._connection.remove_function(name)

    def _close(self) -> None:
        if self.added:
            with suppress(duckdb.Error):
                self._connection.rollback()
            self.remove(list(self.added))


_functions = WeakKeyDictionary[Session, _Functions]()


class Loans:
    """What a statement's SQL refers to. It can run for as long as this lives."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._relations: list[DuckDBPyRelation] = []
        self._names: list[str] = []
        self._functions = _functions[session] = _functions.get(session) or _Functions(session)
        self.errors: list[BaseException] = []  # DuckDB passes on only the text of what a function raises

    def __del__(self) -> None:
        self._functions.unused += self._names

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

        if not self._session.in_transaction:
            self._functions.remove(self._functions.unused)
        connection.create_function(
            name,
            compute,
            [takes],
            gives,
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )
        self._names.append(name)
        self._functions.added.add(name)
        row = f"CAST(row({', '.join(map(quote, step.reads))}) AS {takes})"
        outputs = ", ".join(self._restored(f"({name}).{quote(field.name)}", field) for field in added.schema)
        return f"SELECT * EXCLUDE ({name}), {outputs} FROM (SELECT *, {name}({row}) AS {name} FROM {source})"

    def _restored(self, sql: str, field: pa.Field, has_type: str = "") -> str:
        if (kind := sql_type(field)) and kind not in ('"NULL"', has_type):
            sql = f"CAST({sql} AS {self._session.connection.sqltype(kind)})"  # parsed, since a stored model may name it
        if collation(field):
            sql += f" COLLATE {collation(field)}"
        return f"{sql} AS {quote(field.name)}"
