"""From a table's rows to numbered baskets and items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.features import as_text
from rolap.mining.tables import collated, plain, sql_type

NO_ITEM = -1


@dataclass(frozen=True)
class Lines:
    """Which item is in which basket. Some numbers of either may go unused."""

    baskets: np.ndarray
    items: np.ndarray  # places in `values`, or NO_ITEM
    values: pa.Array  # in ascending order
    item_type: str | None  # in SQL


def lines_of(data: pa.Table, basket: Sequence[str], item: Sequence[str]) -> Lines:
    baskets = _basket_numbers(data, basket)
    if len(item) == 1:
        return _lines_of_column(data, baskets, item[0])
    parts = [_lines_of_column(data, baskets, name) for name in item]
    labels = [_labels(name, part.values) for name, part in zip(item, parts, strict=True)]
    numbers, values = _in_order(pa.chunked_array(labels, pa.string()))
    renumberings = np.split(numbers, np.cumsum([len(part.values) for part in parts])[:-1])
    items = [_renumbered(part.items, new) for part, new in zip(parts, renumberings, strict=True)]
    return Lines(np.concatenate([part.baskets for part in parts]), np.concatenate(items), values, None)


def _lines_of_column(data: pa.Table, baskets: np.ndarray, name: str) -> Lines:
    column, kind = data[name], sql_type(data.field(name))
    if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        # Each row gets a line without an item too, so that an empty list is still a basket.
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        baskets = np.concatenate([np.repeat(baskets, lengths), baskets])
        inner = pc.list_flatten(column)
        column = pa.chunked_array([*inner.chunks, pa.nulls(len(column), inner.type)])
        kind = kind and kind.rpartition("[")[0]
    try:
        return Lines(baskets, *_in_order(column), kind)
    except pa.ArrowNotImplementedError as error:
        raise MiningError(f"The values of {name} can't be items. Cast them to text.") from error


def _labels(name: str, values: pa.Array) -> pa.Array:
    try:
        return pc.binary_join_element_wise(name, as_text(values), "=")
    except pa.ArrowException as error:
        raise MiningError(f"The values of {name} can't be written after '{name}='. Cast them to text.") from error


def _basket_numbers(data: pa.Table, names: Sequence[str]) -> np.ndarray:
    if not names:
        return np.arange(len(data), dtype=np.int32)
    try:
        (numbers, _), *others = [_numbered(plain(data[name])) for name in names]
    except pa.ArrowNotImplementedError as error:
        raise MiningError("basket takes columns of plain values, not lists or structs.") from error
    for other, values in others:
        numbers, _ = _numbered(pa.chunked_array([numbers.astype(np.int64) * (len(values) + 1) + other + 1]))
    return numbers + 1 if numbers.min(initial=0) == NO_ITEM else numbers  # NULL is a key too, as in GROUP BY


def _in_order(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """`_numbered`, with the values sorted as SQL sorts them."""
    if pa.types.is_dictionary(column.type):  # an ENUM
        whole = column.combine_chunks()
        return whole.indices.cast(pa.int32()).fill_null(NO_ITEM).to_numpy(), whole.dictionary
    numbers, values = _numbered(column)
    order = pc.sort_indices(values).to_numpy()
    if (order[1:] > order[:-1]).all():
        return numbers, values
    return _renumbered(numbers, np.argsort(order)), values.take(order)


def _numbered(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's place in an array of distinct values, or NO_ITEM for NULL."""
    if not len(column):
        return np.zeros(0, np.int32), pa.nulls(0, column.type)
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        whole = column.to_numpy()
        least, most = int(whole.min()), int(whole.max())
        if most - least < len(whole) and whole.itemsize >= 4:  # keys that lie so close need no hashing
            return (whole - least).astype(np.int32, copy=False), pa.array(
                np.arange(most - least + 1) + least, column.type
            )
    coded = pc.dictionary_encode(collated(column, "")).combine_chunks()
    return coded.indices.fill_null(NO_ITEM).to_numpy(), coded.dictionary


def _renumbered(numbers: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.append(new, NO_ITEM).astype(np.int32).take(numbers)
