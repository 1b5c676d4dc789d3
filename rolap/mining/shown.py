"""The tables that `model_rules`, `model_tree` and `model_weights` return."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from rolap.mining.model import Model
from rolap.mining.nodes import Nodes


def rule_table(model: Model, conditions: list[str], classes: np.ndarray, counts: np.ndarray, rows: int) -> pa.Table:
    """`counts` has the training rows by rule and class, of so many `rows` in all."""
    covered = counts.sum(axis=1)
    return pa.table(
        {
            "rule": np.arange(1, len(conditions) + 1, dtype=np.int32),
            "condition": pa.array(conditions, pa.string()),
            "prediction": pa.array(model.target.categories).take(classes),
            "count": covered,
            "support": covered / rows,
            "confidence": counts[np.arange(len(counts)), classes] / covered,
        }
    )


def leaf_rules(model: Model, tree: Nodes, path: Callable[[int], str]) -> pa.Table:
    """`path` words the way from the root to a node."""
    nodes = tree.depth_first()
    return _node_rules(model, tree, nodes[tree.is_leaf[nodes]], path)


def tree_table(model: Model, tree: Nodes, branch: Callable[[int], str]) -> pa.Table:
    """`branch` words the way to a node from its parent. The nodes are numbered anew, as they are read."""
    nodes = tree.depth_first()
    branches = _node_rules(model, tree, nodes, branch)
    return pa.table(
        {
            "node": np.arange(len(nodes), dtype=np.int32),
            "parent": pa.array(nodes.argsort()[tree.parents[nodes]], pa.int32(), mask=nodes == 0),
            "condition": branches["condition"],
            "prediction": branches["prediction"],
            "size": branches["count"],
            "confidence": branches["confidence"],
        }
    )


def weight_table(inputs: Sequence[str], classes: Sequence[str | None], own: np.ndarray, scaled: np.ndarray) -> pa.Table:
    """The weights are by input and class, with the biases last."""
    return pa.table(
        {
            "feature": [*inputs, "(bias)"] * len(classes),
            "class": pa.array(classes, pa.string()).take(np.arange(len(classes)).repeat(len(own))),
            "weight": own.T.ravel(),
            "scaled_weight": scaled.T.ravel(),
        }
    )


def _node_rules(model: Model, tree: Nodes, nodes: np.ndarray, worded: Callable[[int], str]) -> pa.Table:
    conditions, classes = list(map(worded, nodes.tolist())), tree.shares[nodes].argmax(axis=1)
    return rule_table(model, conditions, classes, tree.counts[nodes], tree.counts[0].sum())
