"""A column of integers as bit slices, and the search for the rows whose values lie in some ranges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rolap.ptree import kernels, search
from rolap.ptree.bits import WIDEST_UNALIGNED, Integers, Words, count_nodes, integers
from rolap.ptree.tree import PTree, check_size, checked_rows

LEAST, MOST = -(2**63), 2**63 - 1

_FEW_RANGES = 3
_LONGEST_TABLE = 2**27  # bits


@dataclass(frozen=True, eq=False)
class Ranges:
    """A set of integers, as sorted ranges that don't overlap. Both ends belong to a range."""

    lows: Integers
    highs: Integers

    @staticmethod
    def between(low: int | None, high: int | None) -> Ranges:
        """None leaves an end open."""
        low, high = LEAST if low is None else max(low, LEAST), MOST if high is None else min(high, MOST)
        ends = np.array([[low], [high]] if low <= high else [[], []], np.int64)
        return Ranges(*ends)

    @staticmethod
    def of(values: ArrayLike) -> Ranges:
        """Just these values."""
        distinct = np.unique(integers(values))
        breaks = np.flatnonzero(distinct[1:] - 1 != distinct[:-1])
        return Ranges(np.append(distinct[:1], distinct[breaks + 1]), np.append(distinct[breaks], distinct[-1:]))

    @staticmethod
    def of_runs(starts: Integers, chosen: NDArray[np.bool_]) -> Ranges:
        """The chosen ones of some adjoining runs. `starts` has one more entry, where a further run would start."""
        padded = np.zeros(len(chosen) + 2, bool)
        padded[1:-1] = chosen
        edges = starts[(padded[1:] != padded[:-1]).nonzero()[0]]
        return Ranges(edges[::2], edges[1::2] - 1)

    def holds(self, values: Integers) -> NDArray[np.bool_]:
        """For each value, whether it is in the set."""
        return self.lows.searchsorted(values, "right") > self.highs.searchsorted(values)


@dataclass(frozen=True, eq=False)
class BitSlices:
    """Integers, stored as their distance from `base` in `width` bits each.

    They are kept twice: packed end to end, to read a row's value, and as a P-tree for each of the top bits, to search.
    The trees of one node lie together, beside the least and the greatest value under it.
    """

    size: int
    base: int
    width: int
    packed: Words
    bounds: Words  # by node
    nodes: Words  # by node, then by slice from the top
    leaves: Words

    @staticmethod
    def of(values: ArrayLike, *, base: int | None = None, depth: int = 64) -> BitSlices:
        """`base` is by default the least value. Only the top `depth` bits are sliced, and searches are still exact."""
        column = integers(values)
        count_nodes(len(column))
        least, most = (int(column.min()), int(column.max())) if len(column) else (base or 0, base or 0)
        if base is not None and base > least:
            raise ValueError(f"The base {base} is above the least value, {least}.")
        base = least if base is None else base
        width = max(1, (most - base).bit_length())
        width = width if width <= WIDEST_UNALIGNED else 64
        return BitSlices(len(column), base, width, *kernels.cut(column, base, width, max(0, min(depth, width))))

    @property
    def depth(self) -> int:
        return int(self.nodes.shape[1])

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes + self.bounds.nbytes + self.nodes.nbytes + self.leaves.nbytes

    def slice(self, bit: int) -> PTree:
        """The rows in which a bit of `value - base` is set. Bit 0 is the lowest."""
        if not self.width - self.depth <= bit < self.width:
            raise IndexError(f"There are slices of bits {self.width - self.depth} to {self.width - 1}, not of {bit}.")
        shared = PTree(self.size, np.ascontiguousarray(self.nodes[:, self.width - 1 - bit]), self.leaves)
        return shared & shared  # with leaves of its own

    def take(self, rows: ArrayLike) -> Integers:
        values: Integers = kernels.gather(self.packed, self.width, self.base, checked_rows(rows, self.size))
        return values

    def select(self, ranges: Ranges, within: PTree | None = None) -> PTree:
        """The rows, of all or of those `within` a tree, whose values lie in the ranges."""
        within = PTree.ones(self.size) if within is None else within
        check_size(within, self.size)
        condition = Condition(self, ranges)
        numbers = condition.candidates(within.occupied())
        words = within.words(numbers)
        condition.narrow(numbers, words)
        return PTree.of_words(self.size, numbers, words)


class Condition:
    """`BitSlices.select` in steps, for a caller that applies several conditions, or shares nodes among threads."""

    def __init__(self, slices: BitSlices, ranges: Ranges) -> None:
        self._slices = slices
        first = ranges.highs.searchsorted(slices.base)
        self._lows = (np.maximum(ranges.lows[first:], slices.base) - slices.base).view(np.uint64)
        self._highs = (ranges.highs[first:] - slices.base).view(np.uint64)
        is_tabulated = len(self._lows) > _FEW_RANGES and self._highs[-1] < _LONGEST_TABLE
        self._table = search.tabulate(self._lows, self._highs) if is_tabulated else self._lows[:0]

    def candidates(self, numbers: Integers) -> Integers:
        """Those of the nodes that may have a row that passes."""
        kept: Integers = search.overlapping(self._slices.bounds, self._lows, self._highs, numbers)
        return kept

    def narrow(self, numbers: Integers, words: Words) -> None:
        """Clear the rows that fail in these nodes' plain words."""
        slices, ranges = self._slices, (self._lows, self._highs, self._table)
        search.narrow(slices.packed, slices.width, slices.bounds, slices.nodes, slices.leaves, *ranges, numbers, words)
