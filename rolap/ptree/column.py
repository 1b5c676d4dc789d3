"""A column of integers with NULLs, whose predicates give P-trees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rolap.ptree.bits import integers
from rolap.ptree.slices import BitSlices, Ranges
from rolap.ptree.tree import PTree


@dataclass(frozen=True, eq=False)
class Column:
    """As in SQL, a NULL passes no predicate and adds nothing to a sum. Each predicate can look only `within` a tree.

    >>> paid = Column.of([5, 0, 12], nulls=[False, True, False])
    >>> paid.between(None, 10).rows().tolist(), paid.sum()
    ([0], 17)
    """

    slices: BitSlices
    known: PTree  # the rows that are not NULL

    @staticmethod
    def of(values: ArrayLike, nulls: ArrayLike | None = None) -> Column:
        """Unless a value is negative, the slices are the values' own bits."""
        column = integers(values)
        missing = np.zeros(len(column), bool) if nulls is None else np.asarray(nulls, bool)
        if missing.shape != column.shape:
            raise ValueError(f"There are {len(column):,} values, and {missing.size:,} flags for NULLs.")
        column = np.where(missing, 0, column)
        return Column(BitSlices.of(column, base=int(column.min(initial=0))), PTree.of(~missing))

    @cached_property
    def bits(self) -> tuple[PTree, ...]:
        """The basic P-trees, lowest bit first. A NULL is in none of them."""
        return tuple(self.slices.slice(bit) & self.known for bit in range(self.slices.width))

    def equal(self, value: int, within: PTree | None = None) -> PTree:
        return self.between(value, value, within)

    def between(self, low: int | None, high: int | None, within: PTree | None = None) -> PTree:
        """Both ends count, and None leaves one open."""
        return self.slices.select(Ranges.between(low, high), self._known(within))

    def isin(self, values: ArrayLike, within: PTree | None = None) -> PTree:
        return self.slices.select(Ranges.of(values), self._known(within))

    def ball(self, centre: int, radius: int, within: PTree | None = None) -> PTree:
        """The rows within a HOBbit distance: those that differ from `centre` in no more than the low `radius` bits."""
        low = int(centre) >> radius << radius
        return self.between(low, low + (1 << radius) - 1, within)

    def is_null(self) -> PTree:
        return ~self.known

    def sum(self, within: PTree | None = None) -> int:
        """The exact sum, from one root count a slice."""
        rows = self._known(within)
        return self.slices.base * rows.count() + sum(tree.count(rows) << bit for bit, tree in enumerate(self.bits))

    def _known(self, within: PTree | None) -> PTree:
        return self.known if within is None else self.known & within
