"""The tables that `model_rules` and `model_tree` return."""

import numpy as np
import pyarrow as pa

from rolap.mining.model import Model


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


def tree_table(branches: pa.Table, nodes: np.ndarray, parents: np.ndarray) -> pa.Table:
    """From a rule for each of all the `nodes`, which are numbered anew in the order given. The root is node 0."""
    return pa.table(
        {
            "node": np.arange(len(nodes), dtype=np.int32),
            "parent": pa.array(nodes.argsort()[parents], pa.int32(), mask=nodes == 0),
            "condition": branches["condition"],
            "prediction": branches["prediction"],
            "size": branches["count"],
            "confidence": branches["confidence"],
        }
    )
