"""What every kind of tree has: nodes that count training rows, and C4.5's way to prune them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolap.mining.odds import weighted_shares

_GAMBLE_LEAVES = 0.6
"""The most that a gamble may leave of the errors. Chance alone does not do so well."""


@dataclass(frozen=True)
class Nodes:
    """The root is node 0. Nodes are in the order of their parents, so a node's children are side by side."""

    parents: np.ndarray  # the root's is -1
    counts: np.ndarray  # of training rows, by node and class
    class_weights: np.ndarray

    @cached_property
    def first_children(self) -> np.ndarray:
        """By node, and one more."""
        return self.parents.searchsorted(np.arange(len(self.parents) + 1))

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return np.asarray(np.diff(self.first_children) == 0)

    @cached_property
    def shares(self) -> np.ndarray:
        return weighted_shares(self.counts, self.class_weights)

    def depth_first(self) -> np.ndarray:
        """The nodes in the order in which one reads a tree."""
        order, waiting, firsts = [], [0], self.first_children.tolist()
        while waiting:
            order.append(node := waiting.pop())
            waiting += reversed(range(firsts[node], firsts[node + 1]))
        return np.array(order)

    def pruned(self, confidence: float, is_gamble: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Whether each node is still in the tree, and whether it still splits.

        A subtree becomes a leaf unless it beats the leaf on a pessimistic estimate of their errors.
        """
        from scipy.special import betaincinv

        weights = self.counts * self.class_weights
        sizes, right = weights.sum(axis=1), weights.max(axis=1)
        # The error rate at which so few errors would still be seen with a chance of `confidence`.
        as_leaf = sizes * betaincinv(sizes - right + 1, right, 1 - confidence)
        to_beat = np.where(is_gamble, _GAMBLE_LEAVES, 1) * as_leaf

        levels = [slice(0, 1)]
        while (start := levels[-1].stop) < len(sizes):
            levels.append(slice(start, self.first_children[start]))
        as_subtree, splits = np.zeros(len(sizes)), ~self.is_leaf
        for level in reversed(levels):
            splits[level] &= as_subtree[level] < to_beat[level]
            np.add.at(as_subtree, self.parents[level], np.where(splits[level], as_subtree[level], as_leaf[level]))
        for level in levels[1:]:
            splits[level] &= splits[self.parents[level]]
        return np.append(True, splits[self.parents[1:]]), splits
