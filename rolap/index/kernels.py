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
