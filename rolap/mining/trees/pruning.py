"""C4.5's pruning: a subtree becomes a leaf unless it beats the leaf on a pessimistic estimate of their errors."""

import numpy as np
from scipy.special import betaincinv

from rolap.mining.trees.growing import Growth
from rolap.mining.trees.tree import LEAF

_GAMBLE_LEAVES = 0.6
"""The most that a gamble may leave of the errors. Chance alone does not do so well."""


def surviving_splits(growth: Growth, class_weights: np.ndarray, confidence: float) -> np.ndarray:
    """Whether each node is still in the tree, and still splits."""
    weights = growth.counts * class_weights
    sizes, right = weights.sum(axis=1), weights.max(axis=1)
    # The error rate at which so few errors would still be seen with a chance of `confidence`.
    as_leaf = sizes * betaincinv(sizes - right + 1, right, 1 - confidence)
    to_beat = np.where(growth.is_gamble, _GAMBLE_LEAVES, 1) * as_leaf

    levels = [slice(0, 1)]
    while (start := levels[-1].stop) < len(sizes):
        levels.append(slice(start, int(growth.parents.searchsorted(start))))
    as_subtree, splits = np.zeros(len(sizes)), growth.features != LEAF
    for level in reversed(levels):
        splits[level] &= as_subtree[level] < to_beat[level]
        np.add.at(as_subtree, growth.parents[level], np.where(splits[level], as_subtree[level], as_leaf[level]))
    for level in levels[1:]:
        splits[level] &= splits[growth.parents[level]]
    return np.asarray(splits)
