"""Growing a tree from the root, a level at a time. Every threshold is tried, so no split is an approximation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rolap.errors import MiningError
from rolap.mining.threads import in_parallel
from rolap.mining.training import Examples
from rolap.mining.trees import kernels
from rolap.mining.trees.kernels import RANK_SHIFT, ROW_BITS, TIE
from rolap.mining.trees.tree import LEAF
from rolap.progress import Progress

MOST_ROWS = 1 << ROW_BITS
MOST_COUNTS = 100_000_000
"""Nodes times classes."""

_WORTH_THREADS = 20_000  # rows
_CHEAP = 0.05  # bits a row
_GAMBLING_DEPTH = 32  # without a limit, a pattern as fine as odd and even would be peeled off row by row


@dataclass(frozen=True)
class Limits:
    criterion: str
    min_leaf_size: int
    max_branches: int
    max_depth: int | None
    charges: bool  # whether a split has to gain more bits than it takes to describe it


class Growth(NamedTuple):
    """Nodes, in the order of their parents."""

    parents: np.ndarray
    counts: np.ndarray  # by node and class
    features: np.ndarray
    is_gamble: np.ndarray  # a split that does not pay for itself, though those below it may, as in an exclusive or
    # Pairs of a node and a value that leads to it: every category's code, but of numbers only NULL and the cut's two.
    ends: np.ndarray
    values: np.ndarray


@dataclass
class _Column:
    is_number: bool
    values: np.ndarray  # by rank. A number's last is NULL
    entries: np.ndarray
    branches: np.ndarray  # that the entries take in this feature's best split of their nodes


def grow(examples: Examples, class_weights: np.ndarray, limits: Limits, progress: Progress) -> Growth:
    if len(examples.labels) > MOST_ROWS:
        raise MiningError(f"A tree learns from at most {MOST_ROWS:,} rows. Take some with USING SAMPLE.")
    levels = _Grower(examples, class_weights, limits, progress).levels()
    return Growth(*map(np.concatenate, zip(*levels, strict=True)))


class _Grower:
    def __init__(self, examples: Examples, class_weights: np.ndarray, limits: Limits, progress: Progress) -> None:
        self.class_weights, self.limits, self.progress = class_weights, limits, progress
        self.rows, self.root = len(examples.labels), np.bincount(examples.labels)
        wholes = np.arange(self.rows + 1.0)
        self.x_log_x = wholes * np.log2(np.maximum(wholes, 1))
        self.child_of = np.zeros(self.rows, np.int32)  # each row's node, counted from the first of the level
        tails = examples.labels.astype(np.int64) << ROW_BITS | np.arange(self.rows)
        self.columns: list[_Column] = []
        for column in _mapper(self.rows)(partial(_sorted_column, tails=tails), examples.columns):
            self.columns.append(column)
            progress("Sorting", 0)

    def levels(self) -> Iterator[Growth]:
        parents, counts, first, depth = np.array([-1]), self.root[None], 0, 0
        while len(counts):
            sizes = counts.sum(axis=1)
            is_open = (counts.max(axis=1) < sizes) & (sizes >= 2 * self.limits.min_leaf_size)
            (nodes,) = np.nonzero(is_open & (depth != self.limits.max_depth))
            starts, places = np.append(0, sizes[nodes].cumsum()), np.full(len(counts) + 1, -1)
            places[nodes] = starts[:-1]

            features, is_gamble = np.full(len(counts), LEAF), np.zeros(len(counts), bool)
            branches, *scores = self._best_splits(places, starts, counts[nodes])
            features[nodes], is_gamble[nodes] = self._choose(branches > 0, counts[nodes], depth, *scores)
            widths = np.where(features[nodes] == LEAF, 0, branches[features[nodes], range(len(nodes))]).astype(int)
            after = first + len(counts)
            if (after + widths.sum()) * len(self.root) > MOST_COUNTS:
                raise MiningError("The tree is growing too large. Limit it with min_leaf_size or max_depth.")

            child_counts, children, values = self._split(starts, features[nodes], widths)
            yield Growth(parents, counts, features, is_gamble, after + children, values)
            parents, counts, first, depth = first + nodes.repeat(widths), child_counts, after, depth + 1

    def _best_splits(self, places: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The kernel's four scores, each by feature and node."""
        rules = self.limits.criterion == "gini", self.limits.min_leaf_size, self.limits.max_branches

        def search(column: _Column) -> np.ndarray:
            column.entries = kernels.deal(column.entries, self.child_of, places, starts[-1])
            kind = len(column.values) - 1, column.is_number
            column.branches, scores = kernels.best_splits(
                column.entries, starts, counts, self.class_weights, self.x_log_x, *rules, *kind
            )
            return np.asarray(scores)

        found = []
        for scores in _mapper(starts[-1])(search, self.columns):
            found.append(scores)
            self.progress("Growing the tree", 1 - starts[-1] / self.rows)
        return np.stack(found, axis=1)

    def _choose(
        self,
        can_split: np.ndarray,
        counts: np.ndarray,
        depth: int,
        gains: np.ndarray,
        split_entropies: np.ndarray,
        costs: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each node's feature, or LEAF, and whether the split is a gamble."""
        # Many categories can be grouped to fit any rows. So a grouping is charged double, competes with what it has
        # left, and is never a gamble unless it is cheap.
        is_grouping = np.array([[not column.is_number] for column in self.columns])
        costs = costs * self.limits.charges * (1 + is_grouping)
        may_gamble = can_split & (depth < _GAMBLING_DEPTH) & ~(is_grouping & (costs > _CHEAP))
        if self.limits.criterion == "gini":  # from bits, as both gains come near to Pearson's chi-square
            weights = counts * self.class_weights
            costs *= 2 * math.log(2) * (1 - np.square(weights).sum(axis=1) / np.square(weights.sum(axis=1)))
            costs /= np.count_nonzero(counts, axis=1) - 1
        pays = can_split & (gains >= costs)
        is_gamble = ~pays.any(axis=0)
        allowed = np.where(is_gamble, may_gamble, pays)
        scores = gains - costs * is_grouping
        if self.limits.criterion == "gain_ratio":
            # Setting a few rows apart has a high ratio however little it gains, so the gain must be the mean at least.
            allowed &= scores >= (scores * allowed).sum(axis=0) / np.maximum(allowed.sum(axis=0), 1) - TIE
            scores = np.where(is_gamble, scores, scores / np.maximum(split_entropies, TIE))
        scores = np.where(allowed, scores, -np.inf)
        return np.where(allowed.any(axis=0), (scores >= scores.max(axis=0) - TIE).argmax(axis=0), LEAF), is_gamble

    def _split(self, starts: np.ndarray, features: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, ...]:
        """The children's counts, and the pairs of a child and a value that leads to it."""
        counts, first_children = np.zeros((widths.sum(), len(self.root)), np.int64), widths.cumsum() - widths
        self.child_of.fill(len(counts))  # the rows of a leaf go to a child past the last, which has no place
        children, values = [np.zeros(0, np.int64)], [np.zeros(0)]
        for feature in np.unique(features[features != LEAF]):
            column, nodes = self.columns[feature], np.flatnonzero(features == feature)
            kind = len(column.values) - 1, column.is_number
            pairs = kernels.send_down(
                column.entries, column.branches, starts, nodes, first_children, self.child_of, counts, *kind
            )
            children.append(pairs[:, 0])
            values.append(column.values[pairs[:, 1]])
        return counts, np.concatenate(children), np.concatenate(values)


def _mapper(rows: int) -> Callable[..., Iterator[Any]]:
    return in_parallel if rows > _WORTH_THREADS else map


def _sorted_column(column: np.ndarray, tails: np.ndarray) -> _Column:
    if column.dtype != np.float64:
        entries = np.sort(column.astype(np.int64) << RANK_SHIFT | tails)
        return _Column(False, np.arange(column.max() + 1.0), entries, np.zeros(0))
    numbers = np.where(np.isnan(column), np.inf, column)
    order = numbers.argsort()
    numbers = numbers[order]
    is_new = np.append(True, numbers[1:] != numbers[:-1])
    entries = np.sort((is_new.cumsum() - 1) << RANK_SHIFT | tails[order])
    return _Column(True, np.append(numbers[is_new & (numbers < np.inf)], np.nan), entries, np.zeros(0))
