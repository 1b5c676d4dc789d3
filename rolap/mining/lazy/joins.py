"""The kernel of semi-naive Bayes: join the attributes that are correlated at a row."""

import numpy as np

from rolap.mining.lazy.counting import LANES, SCRATCH, VERTICAL, Scratch, choose, count_passing, mark
from rolap.mining.lazy.vertical import Vertical
from rolap.ptree.bits import Integers, kernel, reads, subroutine, writes


@subroutine(SCRATCH, "int64", reads("boolean"), "boolean", writes("float64", 2), allocates=True)
def _correlate(scratch: Scratch, rows: int, live: np.ndarray, anticorrelation: bool, found: np.ndarray) -> None:
    """For each two live attributes, N * |A and B| / (|A| * |B|) - 1."""
    sizes = np.zeros(len(live))
    found[:] = -np.inf
    for one in range(len(live)):
        if live[one]:
            choose(scratch, scratch.everything, one)
            count_passing(scratch, scratch.chosen)
            for other in range(one, -1, -1):
                both = 0
                for label in range(len(scratch.counts)):
                    both += scratch.counts[label, other]
                if other == one:
                    sizes[one] = both
                elif sizes[one] and sizes[other]:
                    correlation = both / sizes[one] * rows / sizes[other] - 1
                    found[one, other] = found[other, one] = abs(correlation) if anticorrelation else correlation


@subroutine(reads("float64", 2), "int64", reads("boolean"), "float64")
def _best_partner(correlations: np.ndarray, one: int, free: np.ndarray, threshold: float) -> int:
    best = -1
    for other in range(len(free)):
        if free[other] and correlations[one, other] > threshold:
            best, threshold = other, correlations[one, other]
    return best


@subroutine(reads("float64", 2), "int64", reads("boolean"), "float64")
def _mutual_partners(correlations: np.ndarray, one: int, free: np.ndarray, threshold: float) -> tuple[int, int]:
    """Go from partner to best partner. Two that are each other's best are joined whatever becomes of the rest."""
    other = _best_partner(correlations, one, free, threshold)
    while _best_partner(correlations, other, free, threshold) != one:
        one, other = other, _best_partner(correlations, other, free, threshold)
    return one, other


@subroutine(SCRATCH, "int64", "int64", reads("int64"), "float64", writes("float64", 2))
def _join(scratch: Scratch, one: int, other: int, sizes: Integers, smoothing: float, evidence: np.ndarray) -> None:
    """The product of two step kernels is an AND. Where it leaves few rows, the naive estimate prevails."""
    passing, counts = scratch.passing, scratch.counts
    for leaf in range(passing.shape[1]):
        passing[one // LANES, leaf, one % LANES] &= passing[other // LANES, leaf, other % LANES]
    scratch.ranges[one, 0] = -1
    choose(scratch, scratch.everything, one)
    count_passing(scratch, scratch.chosen)
    naive_total, joined_total, rows = 0.0, smoothing, 0
    for label in range(len(sizes)):
        evidence[one, label] *= evidence[other, label] * sizes[label]
        naive_total += evidence[one, label]
        joined_total += counts[label, one]
        rows += sizes[label]
    for label in range(len(sizes)):
        share = (counts[label, one] + smoothing * evidence[one, label] / naive_total) / joined_total
        evidence[one, label], evidence[other, label] = share * rows / sizes[label], 1


@kernel(
    VERTICAL, SCRATCH, reads("int64"), reads("int64", 3), "float64", "int64", "boolean", "float64", writes("float64", 3)
)
def join_correlated(
    table: Vertical,
    scratch: Scratch,
    sizes: Integers,
    windows: Integers,
    threshold: float,
    rounds: int,
    anticorrelation: bool,
    smoothing: float,
    evidence: np.ndarray,
) -> None:
    """Revise the evidence, by row, feature and class. `windows` has each feature's low and high level, by row.

    A round joins the most correlated pair, then the most correlated of the others, and so on.
    """
    features = windows.shape[1]
    correlations = np.empty((features, features))
    live, free = np.empty(features, np.bool_), np.empty(features, np.bool_)
    for row in range(len(windows)):
        for feature in range(features):
            mark(table, scratch, feature, feature, windows[row, feature, 0], windows[row, feature, 1])
        live[:] = True
        for _ in range(min(rounds, features)):
            _correlate(scratch, sizes.sum(), live, anticorrelation, correlations)
            for feature in range(features):
                free[feature] = live[feature]
            joined = False
            for start in range(features):
                while free[start] and _best_partner(correlations, start, free, threshold) >= 0:
                    one, other = _mutual_partners(correlations, start, free, threshold)
                    _join(scratch, one, other, sizes, smoothing, evidence[row])
                    free[one] = free[other] = live[other] = False
                    joined = True
            if not joined:
                break
