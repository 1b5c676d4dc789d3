"""A tree that mines the rows of each node and splits on the best pattern (Fan et al., KDD 2008).

The root is node 0. A node that splits has two children side by side: first the rows that match, then the others.
"""

from collections import deque
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from rolap.mining import conditions
from rolap.mining.features import Encoded
from rolap.mining.lazy.levels import Levels
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.patterns.pattern import Pattern, condition, matches, of_state, to_state
from rolap.mining.rule_tables import rule_table, tree_table
from rolap.mining.training import Examples
from rolap.progress import Progress

_SPLITS = 16
_CONFIDENCE = 0.25


def train(
    examples: Examples, min_support: float, max_size: int, max_depth: int | None, progress: Progress
) -> dict[str, np.ndarray]:
    from rolap.mining.patterns.candidates import Sample, candidates

    levels = Levels.fit(examples.encoder.features, examples.columns)
    codes, weights = levels.encode(examples.columns), examples.relative_weights

    def best_pattern(rows: np.ndarray, labels: np.ndarray) -> Pattern:
        sample = Sample.of(codes, rows, labels, weights[labels])
        found = candidates(sample, levels, _SPLITS, min_support, max_size, slice(None))
        return found.pattern(int(found.worths.argmax())) if found.worths.max(initial=0) > 0 else ()

    patterns: list[Pattern] = []
    parents, counts, settled = [], [], 0
    waiting = deque([(np.arange(codes.shape[1]), -1, 0)])
    while waiting:
        progress(f"Node {len(patterns) + 1:,}", settled / codes.shape[1])
        rows, parent, depth = waiting.popleft()
        labels = examples.labels[rows]
        pattern = best_pattern(rows, labels) if depth != max_depth and (labels != labels[0]).any() else ()
        if pattern:
            is_match = matches(pattern, levels, codes, rows)
            waiting += [(side, len(patterns), depth + 1) for side in (rows[is_match], rows[~is_match])]
        else:
            settled += len(rows)
        patterns.append(pattern)
        parents.append(parent)
        counts.append(np.bincount(labels, minlength=examples.classes))
    return levels.state | {"class_weights": weights} | _pruned(patterns, np.array(parents), np.array(counts), weights)


def _pruned(
    patterns: list[Pattern], parents: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    from rolap.mining.trees.growing import Growth
    from rolap.mining.trees.pruning import surviving_splits
    from rolap.mining.trees.tree import LEAF

    features, nothing = np.array([0 if pattern else LEAF for pattern in patterns]), np.zeros(0)
    splits = surviving_splits(
        Growth(parents, counts, features, np.zeros(len(parents), bool), nothing, nothing), weights, _CONFIDENCE
    )
    kept = np.flatnonzero(np.append(True, splits[parents[1:]]))
    return to_state([patterns[node] if splits[node] else () for node in kept]) | {"counts": counts[kept]}


class _Tree:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.levels, self.patterns = Levels.of_state(model.encoder.features, model.state), of_state(model.state)
        self.splitters = np.flatnonzero(model.state["pattern_sizes"]).tolist()
        self.first_children = {node: 2 * at + 1 for at, node in enumerate(self.splitters)}
        masses = model.state["counts"] * model.state["class_weights"]
        self.shares = masses / masses.sum(axis=1, keepdims=True)

    def parent(self, node: int) -> int:
        return int(self.splitters[(node - 1) // 2])

    def branch(self, node: int) -> str:
        """The condition that leads to a node from its parent. NULL matches no pattern that does not ask for it."""
        if not node:
            return "true"
        text = condition(self.patterns[self.parent(node)], self.levels)
        return text if node % 2 else f"({text}) IS NOT TRUE"

    def path(self, node: int) -> str:
        matched: Pattern = ()
        missed: list[str] = []
        while node:
            if node % 2:
                matched += self.patterns[self.parent(node)]
            else:
                missed.append(self.branch(node))
            node = self.parent(node)
        return conditions.all_of([condition(matched, self.levels), *reversed(missed)])

    def depth_first(self) -> list[int]:
        nodes, waiting = [], [0]
        while waiting:
            nodes.append(node := waiting.pop())
            if self.patterns[node]:
                waiting += [self.first_children[node] + 1, self.first_children[node]]
        return nodes

    def as_rules(self, nodes: list[int], wording: Callable[[int], str]) -> pa.Table:
        counts, classes = self.model.state["counts"], self.shares[nodes].argmax(axis=1)
        return rule_table(self.model, list(map(wording, nodes)), classes, counts[nodes], counts[0].sum())


def predictor(model: Model) -> Predictor:
    trained = _Tree(model)
    reason = cache(trained.path)

    def predict(columns: Encoded) -> Guess:
        codes = trained.levels.encode(columns)
        leaves, waiting = np.zeros(codes.shape[1], np.int32), [(0, np.arange(codes.shape[1]))]
        while waiting:
            node, rows = waiting.pop()
            if trained.patterns[node] and len(rows):
                is_match, child = (
                    matches(trained.patterns[node], trained.levels, codes, rows),
                    trained.first_children[node],
                )
                waiting += [(child, rows[is_match]), (child + 1, rows[~is_match])]
            else:
                leaves[rows] = node
        reached, places = np.unique(leaves, return_inverse=True)
        return Guess(trained.shares[leaves], pa.array(map(reason, reached.tolist()), pa.string()).take(places))

    return predict


def rules(model: Model) -> pa.Table:
    trained = _Tree(model)
    return trained.as_rules([node for node in trained.depth_first() if not trained.patterns[node]], trained.path)


def tree(model: Model) -> pa.Table:
    trained = _Tree(model)
    nodes = trained.depth_first()
    parents = [node and trained.parent(node) for node in nodes]
    return tree_table(trained.as_rules(nodes, trained.branch), np.array(nodes), np.array(parents))
