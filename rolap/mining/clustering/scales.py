"""Choosing a radius or a bandwidth: real clusters last over a range of scales, and those of chance come and go."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

LEAST_SHARE = 0.01
"""A cluster with fewer of the rows is taken for chance."""


def count_large(sizes: np.ndarray, rows: float) -> int:
    """How many clusters are too large for chance, or 0 if they leave out many of the rows."""
    large = sizes[sizes >= max(LEAST_SHARE * rows, 0.6 * rows**0.5, 2)]
    return len(large) if large.sum() >= 0.8 * rows else 0


def steady_runs(scales: Sequence[float], counts: Sequence[int]) -> list[list[float]]:
    """The runs of rising scales that give the same count of two clusters or more."""
    runs = groupby(zip(counts, scales, strict=True), key=lambda rung: rung[0])
    return [[scale for _, scale in run] for count, run in runs if count > 1]


def lasting(runs: Sequence[list[float]], factor: float) -> float | None:
    """The middle of the longest run, if its scales grow by this factor."""
    longest = max(runs, key=len, default=None)
    return longest[len(longest) // 2] if longest and longest[-1] > longest[0] * factor else None
