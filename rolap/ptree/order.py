"""Orders of rows that put like values together, so that their P-trees have large pure regions."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rolap.ptree.bits import Rows, count_nodes, integers

_CHUNK_ROWS = 2**16
_TABLE_BITS = 12


def peano_order(columns: Sequence[ArrayLike]) -> Rows:
    """The rows in generalized Peano order: by the top bit of each column, then the second bit of each, and so on.

    A range of any one column, or of several, then lies in few runs of rows. Bits count from a column's least value.

    >>> peano_order([[0, 1, 2, 3], [3, 0, 0, 0]]).tolist()
    [1, 0, 2, 3]
    """
    arrays = _arrays(columns)
    turns = zip_longest(*(_bits(at, column) for at, column in enumerate(arrays)))
    return _sorted_by(arrays, [bit for turn in turns for bit in turn if bit])


def simple_order(columns: Sequence[ArrayLike]) -> Rows:
    """The rows sorted by the first column, then by the second, and so on."""
    arrays = _arrays(columns)
    return _sorted_by(arrays, [bit for at, column in enumerate(arrays) for bit in _bits(at, column)])


def _arrays(columns: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    arrays = [np.asarray(column) for column in columns]
    if len({array.shape for array in arrays}) != 1:
        raise ValueError("Rows are ordered by one or more columns of the same length.")
    count_nodes(len(arrays[0]))
    return arrays


def _bits(at: int, column: NDArray[Any]) -> list[tuple[int, int]]:
    """A column's number with each of its bits, from the top."""
    width = (int(column.max()) - int(column.min())).bit_length() if len(column) else 0
    return [(at, bit) for bit in reversed(range(width))]


def _sorted_by(columns: list[NDArray[Any]], bits: list[tuple[int, int]]) -> Rows:
    """Sort by as many of the bits as fit in a word beside the row's number, which breaks ties: at least 32."""
    size = len(columns[0])
    row_bits = size.bit_length()
    keys = np.arange(size, dtype=np.uint64)
    entries = np.arange(2**_TABLE_BITS, dtype=np.uint64)
    tables: dict[tuple[int, int], NDArray[np.uint64]] = {}  # each spreads out some bits of one column
    for place, (at, bit) in zip(range(63, row_bits - 1, -1), bits, strict=False):
        table = tables.setdefault((at, bit - bit % _TABLE_BITS), np.zeros_like(entries))
        table |= (entries >> bit % _TABLE_BITS & 1) << place
    leasts = [int(column.min()) if size else 0 for column in columns]
    for start in range(0, size, _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        values = [integers(column[chunk]) - least for column, least in zip(columns, leasts, strict=True)]
        for (at, shift), table in tables.items():
            keys[chunk] |= table.take(values[at] >> shift & len(table) - 1)
    keys.sort()
    keys &= np.uint64(2**row_bits - 1)
    return keys.astype(np.uint32)
