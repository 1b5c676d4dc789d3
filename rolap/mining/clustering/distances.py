"""Distances between points under a measure, on all cores. Callers see to it that the result fits in memory."""

import numpy as np

from rolap.mining.clustering.distance_kernels import RUN, find_nearest, measure_rows
from rolap.mining.clustering.measure import Measure
from rolap.mining.ranks import places_among
from rolap.mining.threads import in_pieces
from rolap.progress import Progress, silent

_PIECE = 4_000_000  # coordinates compared in one call of a kernel
_STEP = "Measuring distances"


def pairwise(measure: Measure, points: np.ndarray, others: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """A row for each point, with a column for each of the others."""
    out, arguments = np.empty((len(points), len(others))), rule_and_axes(measure, points, others)
    ones, rest = transposed(points), transposed(others)

    def fill(first: int, last: int) -> None:
        measure_rows(ones, rest, first, last, False, *arguments, out[first:last].reshape(-1))

    in_pieces(fill, len(points), _rows_at_once(others), progress, _STEP)
    return out


def condensed(measure: Measure, points: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """Each pair once, in the order of SciPy's `pdist`."""
    count, ones, arguments = len(points), transposed(points), rule_and_axes(measure, points)
    out = np.empty(count * (count - 1) // 2)

    def fill(first: int, last: int) -> None:
        measure_rows(ones, ones, first, last, True, *arguments, out[first * (2 * count - first - 1) // 2 :])

    in_pieces(fill, count, _rows_at_once(points), progress, _STEP)
    return out


def nearest(
    measure: Measure, points: np.ndarray, centres: np.ndarray, progress: Progress = silent
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, and the distance to it. -1 if all are infinitely far.

    Of centres equally near it takes the first. But NULLs can put unequal points at distance 0, and then its equal wins.
    """
    found, least = np.empty(len(points), np.int32), np.empty(len(points))
    ones, targets = transposed(points), transposed(centres)

    def fill(first: int, last: int) -> None:
        find_nearest(ones, targets, first, last, *rule_and_axes(measure, points[first:last], centres), found, least)

    in_pieces(fill, len(points), max(_PIECE // max(centres.size, 1), RUN), progress, _STEP)
    if has_gaps(centres) or has_gaps(points):
        tied = np.flatnonzero(least == 0)
        equals = places_among(ones[:, tied], targets)
        found[tied[equals >= 0]] = equals[equals >= 0]
    return found, least


def rule_and_axes(measure: Measure, *points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The measure as the kernels take it, for these sets of points."""
    is_plain = measure.is_minkowski and not any(map(has_gaps, points))
    rule = np.array([measure.order, measure.is_gower, measure.farthest, is_plain], float)
    return rule, np.array([[axis.role for axis in measure.axes], [axis.weight for axis in measure.axes]], float)


def has_gaps(points: np.ndarray) -> bool:
    return bool(np.isnan(points.min(initial=0)))


def transposed(points: np.ndarray) -> np.ndarray:
    """Costs nothing for points in Fortran order, as a cloud's are."""
    return np.ascontiguousarray(points.T, np.float64)


def _rows_at_once(others: np.ndarray) -> int:
    """Enough to be worth bringing the others into the cache."""
    return max(_PIECE // max(others.size, 1), 16)
