"""Nested clusters, and the ways to cut them into flat ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolap.errors import MiningError

ROOT = -1
MOST_BY_DEFAULT = 20
"""The most clusters that a cut makes when it is told neither a count nor a height."""


@dataclass(frozen=True)
class Hierarchy:
    """Leaves come first, and every node before its parent. There may be several roots."""

    parents: np.ndarray
    heights: np.ndarray
    leaves: int

    @staticmethod
    def of_merges(merges: np.ndarray, leaves: int) -> "Hierarchy":
        """Each merge is two leaves and a height. From then on, the second stands for the union."""
        parents, tops = np.full(leaves + len(merges), ROOT), list(range(leaves))
        for node, (a, b) in enumerate(merges[:, :2].astype(int).tolist(), leaves):
            parents[tops[a]] = parents[tops[b]] = tops[b] = node
        return Hierarchy(parents, np.append(np.zeros(leaves), merges[:, 2]), leaves)

    def sizes(self) -> np.ndarray:
        return self._gathered(np.add, (np.arange(len(self.parents)) < self.leaves).astype(np.int64), int.__add__)

    def cut(self, k: int | None = None, height: float | None = None) -> np.ndarray:
        """The node that each leaf falls under. With neither a count nor a height, cut where the heights leap."""
        is_split = self._ceilings > height if height is not None else self._highest(k or self._natural_count())
        is_split[: self.leaves] = False
        return self.under(~is_split & np.append(is_split, True)[self.parents])[: self.leaves]

    def under(self, is_chosen: np.ndarray) -> np.ndarray:
        """For each node, the nearest chosen one at or above it, or else its root."""
        return tops_of(np.where(is_chosen | (self.parents == ROOT), np.arange(len(self.parents)), self.parents))

    @cached_property
    def _ceilings(self) -> np.ndarray:
        """The greatest height at or under each node, since centroid linkage may put a node below its child."""
        return self._gathered(np.maximum, self.heights.copy(), max)

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The inner nodes from the top down, and how many clusters there are when none, one, ... have been split."""
        order = np.argsort(self._ceilings[self.leaves :], kind="stable")[::-1] + self.leaves
        children = np.bincount(self.parents + 1, minlength=len(self.parents) + 1)
        return order, np.cumsum(np.append(children[0], children[order + 1] - 1))

    def _highest(self, k: int) -> np.ndarray:
        order, counts = self._counts
        splits = int(np.searchsorted(counts, k))
        if counts[min(splits, len(order))] != k and self.leaves:
            nearest = " or ".join(f"{count:,}" for count in counts[max(splits - 1, 0) : splits + 1])
            raise MiningError(f"No cut of this tree makes {k:,} clusters. The nearest makes {nearest}.")
        is_split = np.zeros(len(self.parents), bool)
        is_split[order[:splits]] = True
        return is_split

    def _natural_count(self) -> int:
        """Where a height is the greatest multiple of the next. Near the leaves, such leaps are only chance."""
        order, counts = self._counts
        heights = self._ceilings[order]
        heights = heights[heights > 0]
        most = min(MOST_BY_DEFAULT, max(counts[len(heights)] // 3, 2))
        splits = min(int(np.searchsorted(counts, most, "right")) - 1, len(heights))
        leaps = (heights[:-1] / heights[1:])[: max(splits, 0)]
        return int(counts[1 + np.argmax(leaps) if len(leaps) else max(splits, 0)])

    def _gathered(self, ufunc: np.ufunc, values: np.ndarray, combine: Callable[..., object]) -> np.ndarray:
        """Each node's value combined with all those under it. The leaves, which may be millions, go at once."""
        attached = np.flatnonzero(self.parents[: self.leaves] != ROOT)
        ufunc.at(values, self.parents[attached], values[attached])
        inner = values[self.leaves :].tolist()
        for node, parent in enumerate((self.parents[self.leaves :] - self.leaves).tolist()):
            if parent >= 0:
                inner[parent] = combine(inner[parent], inner[node])
        values[self.leaves :] = inner
        return values


def tops_of(above: np.ndarray) -> np.ndarray:
    """Where each chain of places ends: at one that is above itself."""
    while ((higher := above[above]) != above).any():
        above = higher
    return above
