"""Putting a pattern tree to use.

The root is node 0. A node that splits has two children side by side: first the rows that match, then the others.
"""

from functools import cache

import numpy as np
import pyarrow as pa

from rolap.mining import conditions
from rolap.mining.features import Encoded
from rolap.mining.levels import Levels
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.nodes import Nodes
from rolap.mining.patterns.pattern import Pattern, condition, matches, of_state
from rolap.mining.shown import leaf_rules, tree_table


class _Tree:
    def __init__(self, model: Model) -> None:
        self.levels, self.patterns = Levels.of_state(model.encoder.features, model.state), of_state(model.state)
        parents = np.append(-1, np.flatnonzero(model.state["pattern_sizes"]).repeat(2))
        self.nodes = Nodes(parents, model.state["counts"], model.state["class_weights"])

    def branch(self, node: int) -> str:
        """The condition that leads to a node from its parent. NULL matches no pattern that does not ask for it."""
        if not node:
            return "true"
        text = condition(self.patterns[self.nodes.parents[node]], self.levels)
        return text if node % 2 else f"({text}) IS NOT TRUE"

    def path(self, node: int) -> str:
        matched: Pattern = ()
        missed: list[str] = []
        while node:
            if node % 2:
                matched += self.patterns[self.nodes.parents[node]]
            else:
                missed.append(self.branch(node))
            node = int(self.nodes.parents[node])
        return conditions.all_of([condition(matched, self.levels), *reversed(missed)])


def predictor(model: Model) -> Predictor:
    trained = _Tree(model)
    reason = cache(trained.path)

    def predict(columns: Encoded) -> Guess:
        codes = trained.levels.encode(columns)
        leaves, waiting = np.zeros(codes.shape[1], np.int32), [(0, np.arange(codes.shape[1]))]
        while waiting:
            node, rows = waiting.pop()
            if trained.patterns[node] and len(rows):
                is_match = matches(trained.patterns[node], trained.levels, codes, rows)
                child = trained.nodes.first_children[node]
                waiting += [(child, rows[is_match]), (child + 1, rows[~is_match])]
            else:
                leaves[rows] = node
        reached, places = np.unique(leaves, return_inverse=True)
        return Guess(trained.nodes.shares[leaves], pa.array(map(reason, reached.tolist()), pa.string()).take(places))

    return predict


def rules(model: Model) -> pa.Table:
    trained = _Tree(model)
    return leaf_rules(model, trained.nodes, trained.path)


def tree(model: Model) -> pa.Table:
    trained = _Tree(model)
    return tree_table(model, trained.nodes, trained.branch)
