"""Data that is already in Python: data frames, Arrow tables and streams, and other databases' cursors."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from rolap.errors import LoadError
from rolap.ingest.feed import Feed, Workspace, typed_feed
from rolap.ingest.options import first_line

_BATCH_ROWS = 50_000


def read_frame(source: Any, space: Workspace) -> Feed:
    """A load may read its source more than once, so a stream is gathered first."""
    name = f"the {type(source).__name__}"
    try:
        table = _to_arrow(source)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise LoadError(f"Can't read {name}: {first_line(error)}.") from error
    if not table.num_columns:
        raise LoadError(f"Can't read {name}: it has no columns.")
    if len({column.lower() for column in table.column_names}) < table.num_columns:
        raise LoadError(f"Can't read {name}: two of its columns have the same name.")
    return typed_feed(name, space.hold(table), space.connection)


def _to_arrow(source: Any) -> Any:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        # A pandas index is data if it has a name.
        if unnamed := [at for at, name in enumerate(source.index.names) if name is None]:
            source = source.reset_index(unnamed, drop=True)
        return pa.Table.from_pandas(source, preserve_index=None not in source.index.names)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):
        source = source.collect()
    if hasattr(source, "to_arrow_table"):
        return source.to_arrow_table()
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__"):
        return pa.table(source)
    if hasattr(source, "fetchmany"):
        return _from_cursor(source)
    raise LoadError(
        f"Can't load a {type(source).__name__}. Give a path, an open file, a data frame, Arrow data or a cursor."
    )


def _from_cursor(cursor: Any) -> Any:
    rows = cursor.fetchmany(_BATCH_ROWS)  # a server-side cursor has no description until then
    if not cursor.description:
        raise LoadError("The cursor has no result. Execute a query on it first.")
    names = [column[0] for column in cursor.description]
    chunks: list[list[Any]] = [[] for _ in names]
    while rows:
        tuples = (row.values() if isinstance(row, dict) else row for row in rows)
        for column, values in zip(chunks, zip(*tuples, strict=True), strict=True):
            column.append(_array(values))
        rows = cursor.fetchmany(_BATCH_ROWS)
    return pa.table([_joined(column) for column in chunks], names=names)


def _array(values: Sequence[Any]) -> Any:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # SQLite mixes types in a column
        return pa.array([None if value is None else str(value) for value in values])


def _joined(chunks: Sequence[Any]) -> Any:
    """One column from batches that each took their type from their own values."""
    schemas = [pa.schema({"value": chunk.type}) for chunk in chunks] or [pa.schema({"value": pa.null()})]
    try:
        kind = pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        kind = pa.string()
    if pa.types.is_decimal(kind) and kind.precision < 18:  # leave room for the next load's larger amounts
        kind = pa.decimal128(18, kind.scale)
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
