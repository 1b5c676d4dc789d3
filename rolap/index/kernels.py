"""The compiled loops that turn selected rows into groups. They are the same for every query."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rolap.ptree.bits import Integers, Rows, Words, kernel, reads, u64, unpack_at, writes

_GROUPS = reads("uint32")


@kernel(reads("uint64"), "uint64", "int64", reads("uint32"), reads("uint32"), reads("uint32"), writes("uint32"))
def add_places(packed: Words, width: Any, base: int, rows: Rows, entries: Rows, places: Rows, groups: Rows) -> None:
    """Move each row's group along one axis: its code gives an entry of the level, and that entry a distance."""
    last = u64(len(entries) - 1)  # even a damaged file can't lead astray
    for at in range(len(rows)):
        groups[at] += places[entries[min(unpack_at(packed, width, rows, at) + u64(base), last)]]


@kernel(_GROUPS, reads("int64"), "int64", "uint32")
def set_aside(groups: Rows, values: Integers, null: int, other: int) -> Rows:
    """The groups, with another for the rows whose value is `null`. NumPy's `where` takes ten times as long."""
    moved = np.empty(len(groups), np.uint32)
    for at in range(len(groups)):
        moved[at] = other if values[at] == null else groups[at]
    return moved


@kernel(_GROUPS, writes("int64"))
def count(groups: Rows, totals: Integers) -> None:
    for group in groups:
        totals[group] += 1


@kernel(_GROUPS, reads("int64"), writes("int64"))
def add(groups: Rows, values: Integers, totals: Integers) -> None:
    for at in range(len(groups)):
        totals[groups[at]] += values[at]


@kernel(_GROUPS, reads("float64"), writes("float64"))
def add_floats(groups: Rows, values: NDArray[np.float64], totals: NDArray[np.float64]) -> None:
    for at in range(len(groups)):
        totals[groups[at]] += values[at]


@kernel(_GROUPS, reads("int64"), writes("int64"))
def least(groups: Rows, values: Integers, totals: Integers) -> None:
    for at in range(len(groups)):
        totals[groups[at]] = min(totals[groups[at]], values[at])


@kernel(_GROUPS, reads("int64"), writes("int64"))
def greatest(groups: Rows, values: Integers, totals: Integers) -> None:
    for at in range(len(groups)):
        totals[groups[at]] = max(totals[groups[at]], values[at])


@kernel(_GROUPS, reads("float64"), writes("float64", 2))
def add_moments(groups: Rows, values: NDArray[np.float64], totals: NDArray[np.float64]) -> None:
    """Welford's update of each group's count, mean and sum of squared distances from the mean."""
    for at in range(len(groups)):
        group, value = groups[at], values[at]
        rows, distance = totals[group, 0] + 1, value - totals[group, 1]
        mean = totals[group, 1] + distance * (1 / max(rows, 1))
        totals[group, 0], totals[group, 1] = rows, mean
        totals[group, 2] += distance * (value - mean)


@kernel(reads("int32"), reads("int64"), reads("int64"), writes("uint32"))
def label(items: NDArray[np.int32], lengths: Integers, labels: Integers, by_item: Rows) -> int:
    """Give each list's items its label, and count them. The lists lie end to end, and a negative item is none."""
    start = labelled = 0
    for at in range(len(lengths)):
        for item in items[start : start + lengths[at]]:
            if item >= 0:
                by_item[item] = labels[at]
                labelled += 1
        start += lengths[at]
    return labelled


@kernel(reads("int32"), "int64", reads("int32"))
def look_up(keys: NDArray[np.int32], least: int, table: NDArray[np.int32]) -> NDArray[np.int32]:
    """Unlike NumPy's indexing, this makes no 64-bit copy of the keys."""
    found = np.empty(len(keys), np.int32)
    for at in range(len(keys)):
        found[at] = table[keys[at] - least]
    return found


@kernel(reads("uint32"), reads("uint32"))
def changes(entries: Rows, values: Rows) -> Rows:
    """The places at which the entry's value is not that of the one before. Before the first and after the last is 0."""
    places, used, last = np.empty(len(entries) + 1, np.uint32), u64(0), np.uint32(0)
    for at in range(len(entries)):
        value = values[entries[at]]
        places[used] = at
        used, last = used + u64(value != last), value
    places[used] = len(entries)
    return places[: used + u64(last != 0)]
