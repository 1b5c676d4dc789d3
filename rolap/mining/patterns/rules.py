"""The table of rules that both pattern learners show."""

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
