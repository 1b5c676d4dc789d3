"""One call of an operator: on each cell of `partition_by`, with its added columns put beside the input."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.options import column_named, spelled
from rolap.mining.registry import Operator
from rolap.mining.tables import Added, Rowwise, collated, collation, plain, side_by_side
from rolap.mining.training import ready_to_cut
from rolap.progress import Progress
from rolap.quoting import fold

MOST_CELLS = 100_000
MOST_ROWS_MADE = 100_000_000

Key = tuple[Any, ...]
Keys = dict[str, str]
"""The columns of partition_by, each with the collation that it has in any of the inputs."""


def run(
    operator: Operator, inputs: Sequence[pa.Table], options: Mapping[str, Any], progress: Progress
) -> pa.Table | Rowwise:
    """The whole result, given checked options."""
    options, data = dict(options), inputs[-1] if inputs else None
    names, prefix = options.pop("partition_by", ()), options.pop("prefix", "")
    collations = {fold(field.name): collation(field) for table in inputs for field in table.schema if collation(field)}
    keys = {name: collations.get(fold(name), "") for name in names}
    inputs = [_spelled_alike(table) for table in inputs]
    if not keys:
        made = operator.apply(inputs, options, progress)
    elif operator.streams:
        made = _stream_cells(operator, inputs, keys, options, progress)
    else:
        made = _mine_cells(operator, inputs, keys, options, progress)

    def named(added: pa.Table) -> pa.Table:
        fields = [field.with_name(prefix + field.name) for field in added.schema]
        _check_distinct(data, fields, "Give prefix := 'my_' to name the new columns apart.")
        return pa.Table.from_arrays(added.columns, schema=pa.schema(fields))

    if isinstance(made, Rowwise):
        return Rowwise(made.reads, lambda batch: named(made.apply(batch)))
    return side_by_side(data, named(made.columns)) if isinstance(made, Added) else made


def _spelled_alike(table: pa.Table) -> pa.Table:
    """Texts that their collation takes for equal become one value, in the spelling that sorts first."""
    for at, field in enumerate(table.schema):
        if rule := collation(field):
            spellings = pc.unique(table[at]).sort()
            firsts = spellings.take(pc.index_in(collated(spellings, rule), collated(spellings, rule)))
            table = table.set_column(at, field, firsts.take(pc.index_in(table[at], spellings)))
    return table


def _mine_cells(
    operator: Operator, inputs: Sequence[pa.Table], keys: Keys, options: Mapping[str, Any], progress: Progress
) -> pa.Table | Added:
    *others, data = inputs
    _check_not_named(operator, keys, options)
    cells, rest = _cells(data, keys), ready_to_cut(data.drop_columns(list(keys)), options)
    companions = [_split(table, keys) for table in others]
    results, made = [], 0
    for done, (key, rows) in enumerate(cells.items() if cells else [((), np.zeros(0, int))]):

        def tell(step: str, share: float, done: int = done) -> None:
            progress(step, (done + share) / max(len(cells), 1))

        tell(f"Cell {done + 1:,} of {len(cells):,}", 0)
        try:
            tables = [
                table if parts is None else parts.get(key) for table, parts in zip(others, companions, strict=True)
            ]
            if None in tables:
                raise MiningError(f"The {operator.inputs[tables.index(None)]} has no rows for this cell.")
            results.append(operator.apply([*tables, rest.take(rows)], options, tell))
        except MiningError as error:
            place = " and ".join(f"{name} = {spelled(value)}" for name, value in zip(keys, key, strict=False))
            raise MiningError(f"Where {place}: {error}" if place else str(error)) from error
        made += 0 if operator.adds_columns else len(results[-1])
        if made > MOST_ROWS_MADE:
            raise MiningError(f"The cells make more than {MOST_ROWS_MADE:,} rows in all. Mine fewer of them at a time.")
    if not cells:
        return results[0] if operator.adds_columns else side_by_side(data.select(list(keys)), results[0][:0])
    if operator.adds_columns:
        return Added(_in_input_order([result.columns for result in results], list(cells.values())))
    together = pa.concat_tables(results, promote_options="permissive")
    firsts = np.repeat([rows[0] for rows in cells.values()], [len(result) for result in results])
    _check_distinct(data.select(list(keys)), together.schema, "Rename it in the input.")
    return side_by_side(data.select(list(keys)).take(firsts), together)


def _stream_cells(
    operator: Operator, inputs: Sequence[pa.Table], keys: Keys, options: Mapping[str, Any], progress: Progress
) -> Rowwise:
    """Each row meets the model of its own cell. One whose cell has none gets NULLs."""
    models, data = inputs
    for key in keys:
        column_named(key, models.column_names, of=f"The {operator.inputs[0]}")
    steps = {key: operator.apply([part, data], options, progress) for key, part in (_split(models, keys) or {}).items()}
    if not steps:
        raise MiningError(f"The {operator.inputs[0]} has no rows.")
    try:
        nothing = pa.concat_tables([step.apply(data) for step in steps.values()], promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise MiningError("Some cells' models predict numbers, others classes. Train with regression :=.") from error

    def apply(batch: pa.Table) -> pa.Table:
        cells = _cells(batch, keys)
        parts = [
            steps[key].apply(batch.take(rows)) if key in steps else nothing.take(pa.nulls(len(rows), pa.int32()))
            for key, rows in cells.items()
        ]
        return _in_input_order([nothing, *parts], [np.zeros(0, int), *cells.values()])

    return Rowwise(list(dict.fromkeys([*keys, *(name for step in steps.values() for name in step.reads)])), apply)


def _cells(table: pa.Table, keys: Keys) -> dict[Key, np.ndarray]:
    """The numbers of each cell's rows, with the cells in order."""
    names = [str(number) for number in range(len(keys))]
    columns = [collated(plain(table[column_named(key, table.column_names)]), rule) for key, rule in keys.items()]
    numbered = pa.table([*columns, np.arange(len(table))], [*names, "row"])
    try:
        groups = numbered.group_by(names, use_threads=False).aggregate([("row", "list")])
        groups = groups.sort_by([(name, "ascending") for name in names])
        # NaN equals nothing, but as a key, one object finds itself.
        values = [[math.nan if value != value else value for value in groups[name].to_pylist()] for name in names]
    except (pa.ArrowException, OverflowError) as error:
        raise MiningError("partition_by takes no lists, structs, intervals or infinite dates. Cast them.") from error
    if len(groups) > MOST_CELLS:
        raise MiningError(f"partition_by makes {len(groups):,} cells, and the limit is {MOST_CELLS:,}.")
    sizes = pc.list_value_length(groups["row_list"]).to_numpy()
    rows = np.split(pc.list_flatten(groups["row_list"]).to_numpy(), np.cumsum(sizes)[:-1])
    return dict(zip(zip(*values, strict=True), rows, strict=False))


def _split(table: pa.Table, keys: Keys) -> dict[Key, pa.Table] | None:
    """Another input's share of each cell. None if it lacks the keys, and so serves all cells alike."""
    if not set(map(fold, keys)) <= set(map(fold, table.column_names)):
        return None
    own = [column_named(key, table.column_names) for key in keys]
    return {key: table.drop_columns(own).take(rows) for key, rows in _cells(table, keys).items()}


def _in_input_order(parts: Sequence[pa.Table], rows: Sequence[np.ndarray]) -> pa.Table:
    return pa.concat_tables(parts, promote_options="permissive").take(np.argsort(np.concatenate(rows)))


def _check_not_named(operator: Operator, keys: Keys, options: Mapping[str, Any]) -> None:
    for column in set(keys) & operator.named_columns({**options, "exclude": None}):
        raise MiningError(f"{column} is the same throughout each cell of partition_by, so no other option can name it.")


def _check_distinct(table: pa.Table, added: Sequence[pa.Field], remedy: str) -> None:
    taken = set(map(fold, table.column_names))
    for field in added:
        if fold(field.name) in taken:
            raise MiningError(f"The input has a column {field.name!r} already. {remedy}")
