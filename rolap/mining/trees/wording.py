"""A tree's paths as SQL conditions.

They speak only of what training met: no NULL where a feature had none, and no unknown category. Those follow a node's
fallback, and the `complete` form of a condition includes them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rolap.mining import conditions
from rolap.mining.features import Feature
from rolap.mining.trees.tree import Tree


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    has_null: bool

    def __and__(self, other: "_Range") -> "_Range":
        return _Range(max(self.low, other.low), min(self.high, other.high), self.has_null and other.has_null)

    def sql(self, feature: Feature, with_null: bool, complete: bool) -> str:
        if self.low >= self.high:
            return conditions.is_null(feature)
        low, high = (end if math.isfinite(end) else None for end in (self.low, self.high))
        return conditions.between(feature, low, high, self.has_null and with_null)


@dataclass(frozen=True)
class _Codes:
    listed: frozenset[int]
    is_all_but: bool

    def __and__(self, other: "_Codes") -> "_Codes":
        if self.is_all_but and other.is_all_but:
            return _Codes(self.listed | other.listed, True)
        if self.is_all_but:
            return other & self
        return _Codes(self.listed - other.listed if other.is_all_but else self.listed & other.listed, False)

    def sql(self, feature: Feature, with_null: bool, complete: bool) -> str:
        codes = set(range(feature.codes)) - self.listed if self.is_all_but else set(self.listed)
        if not with_null:
            codes.discard(feature.null_code)
        if not complete and len(codes) <= len(self.listed) + 2:  # IN reads better than NOT IN, unless it is longer
            codes.discard(feature.null_code + 1)
        return conditions.among(feature, codes)


class Wording:
    def __init__(self, tree: Tree, features: tuple[Feature, ...], complete: bool = False) -> None:
        self._tree, self._features, self._complete = tree, features, complete
        self._paths: dict[int, dict[int, tuple[Any, str]]] = {0: {}}

    def branch(self, node: int) -> str:
        """The test that leads to a node from its parent."""
        return self._sql(*self._test(node)) if node else "true"

    def path(self, node: int) -> str:
        """The tests that lead to a node from the root, with those of one feature made one."""
        pending = []
        while node not in self._paths:
            pending.append(node)
            node = int(self._tree.parents[node])
        tests = self._paths[node]
        for node in reversed(pending):
            feature, test = self._test(node)
            test = tests[feature][0] & test if feature in tests else test
            self._paths[node] = tests = tests | {feature: (test, self._sql(feature, test))}
        return conditions.all_of(sql for _, sql in tests.values())

    def _sql(self, feature: int, test: _Range | _Codes) -> str:
        return test.sql(self._features[feature], self._complete or self._tree.had_nulls[feature], self._complete)

    def _test(self, node: int) -> tuple[int, _Range | _Codes]:
        tree = self._tree
        parent = tree.parents[node]
        feature, threshold = int(tree.features[parent]), float(tree.thresholds[parent])
        is_fallback = bool(tree.fallbacks[parent] == node)
        if not np.isnan(threshold):
            ends = (-math.inf, threshold) if node == tree.first_children[parent] else (threshold, math.inf)
            return feature, _Range(*ends, is_fallback)
        _, codes, children = tree.routes[tree.first_routes[parent] : tree.first_routes[parent + 1]].T
        return feature, _Codes(frozenset(codes[(children == node) != is_fallback].tolist()), is_fallback)
