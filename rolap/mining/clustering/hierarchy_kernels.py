"""The inner loops of AGNES and DIANA. Each call does a bounded share of the work, so that it can be stopped between."""

from typing import Any

import numpy as np

from rolap.mining.clustering.distance_kernels import AXES, POINTS, RULE, measure_run
from rolap.ptree.bits import inlined, kernel, prefetch, reads, u64, writes

LINKAGES = ("single", "complete", "average", "centroid", "ward")
SINGLE, COMPLETE, AVERAGE, CENTROID, WARD = range(len(LINKAGES))
_AHEAD = 16
_NUMBERS, _PLACES = writes("float64"), writes("int64")


@inlined
def _row(one: int, count: int) -> int:
    """Add a later point's number to this, for the place of the pair in a condensed matrix."""
    return one * (2 * count - one - 3) // 2 - 1


@inlined
def _joined(linkage: int, to_a: float, to_b: float, between: float, a: float, b: float, other: float) -> float:
    """Lance and Williams' distance from a cluster to the union of two, given the three sizes."""
    if linkage == SINGLE:
        return min(to_a, to_b)
    if linkage == COMPLETE:
        return max(to_a, to_b)
    mean = to_a + (to_b - to_a) * (b / (a + b))
    if linkage == AVERAGE:
        return mean
    if linkage == CENTROID:
        return max(mean - between * (a * b / (a + b) ** 2), 0.0)
    return max(((a + other) * to_a + (b + other) * to_b - other * between) / (a + b + other), 0.0)


@kernel(_NUMBERS, reads("float64"), "int64", "int64", "int64", allocates=False)
def square_rows(matrix: Any, sizes: Any, linkage: int, first: int, last: int) -> None:
    """Centroid and Ward linkage work on squares, and Ward's counts the rows that a point stands for."""
    for one in range(first, last):
        row = _row(one, len(sizes))
        for other in range(one + 1, len(sizes)):
            share = 2 * sizes[one] * sizes[other] / (sizes[one] + sizes[other]) if linkage == WARD else 1.0
            matrix[row + other] *= matrix[row + other] * share


@kernel(_NUMBERS, "int64", _PLACES, _NUMBERS, _PLACES, _NUMBERS, writes("float64", 2), allocates=False)
def merge_closest(matrix: Any, linkage: int, live: Any, sizes: Any, nearest: Any, bounds: Any, merges: Any) -> None:
    """Fill `merges` with pairs and their distances. The union takes the place of the later, and `live` shrinks.

    This is Müllner's generic algorithm ("Modern hierarchical, agglomerative clustering algorithms"): `bounds` is at
    most each cluster's distance to any later one, and its `nearest` is looked for only when its bound is the least.
    """
    count = len(sizes)
    for merge in merges:
        while True:
            at, least = 0, np.inf
            for place in range(len(live) - 1):
                if bounds[u64(live[place])] < least:
                    at, least = place, bounds[u64(live[place])]
            a = live[at]
            row_a, b = _row(a, count), nearest[a]
            if b > a and sizes[b] > 0 and matrix[row_a + b] <= least:
                break
            b, least = live[at + 1], np.inf
            for other in live[at + 1 :]:
                if matrix[row_a + other] < least:
                    b, least = other, matrix[row_a + other]
            nearest[a], bounds[a] = b, least
        merge[0], merge[1], merge[2] = a, b, least
        for place in range(at, len(live) - 1):
            live[place] = live[place + 1]
        live, row_b, size_a, size_b = live[:-1], _row(b, count), sizes[a], sizes[b]
        sizes[a], sizes[b], bounds[b] = 0, size_a + size_b, np.inf
        for place in range(len(live)):
            other, coming = live[place], live[min(place + _AHEAD, len(live) - 1)]
            if coming < b:  # going down a column, each step misses the cache
                prefetch(matrix, u64(8 * (_row(coming, count) + b)))
                prefetch(matrix, u64(8 * (_row(coming, count) + a if coming < a else row_a + coming)))
            if other != b:
                row = _row(other, count)
                with_a, with_b = row + a if other < a else row_a + other, row + b if other < b else row_b + other
                gap = _joined(linkage, matrix[with_a], matrix[with_b], least, size_a, size_b, sizes[other])
                matrix[with_b] = gap
                earlier = min(other, b)
                if gap < bounds[earlier] or (gap == bounds[earlier] and nearest[earlier] == a):
                    nearest[earlier], bounds[earlier] = max(other, b), gap


@kernel(POINTS, reads("float64"), reads("int64"), RULE, AXES, _NUMBERS, _NUMBERS, _PLACES)
def survey(points: Any, sizes: Any, ones: Any, rule: Any, axes: Any, sums: Any, reach: Any, farthest: Any) -> None:
    """For some points of a cluster: the sum of the distances to its rows, and the last of its farthest points."""
    gaps, spare = np.empty(len(sizes)), np.empty(len(sizes))
    for one in ones:
        measure_run(points, one, points, 0, rule, axes, gaps, spare)
        total, widest, found = 0.0, 0.0, one
        for other in range(len(sizes)):
            total += gaps[other] * sizes[other]
            if gaps[other] >= widest and other != one:
                widest, found = gaps[other], other
        sums[one], reach[one], farthest[one] = total, widest, found


@kernel(POINTS, reads("float64"), reads("float64"), RULE, AXES, "int64", writes("boolean"), _NUMBERS)
def splinter(points: Any, sizes: Any, sums: Any, rule: Any, axes: Any, moves: int, left: Any, to_left: Any) -> bool:
    """Move points to the splinter group while they are nearer to it, on average, than to the rest. True when done."""
    gaps, spare = np.empty(len(sizes)), np.empty(len(sizes))
    gone, staying = 0.0, 0.0
    for one in range(len(sizes)):
        gone, staying = gone + sizes[one] * left[one], staying + sizes[one] * (not left[one])
    for _ in range(moves):
        mover, best = -1, 0.0 if gone else -1.0
        for one in range(len(sizes)):
            if not left[one] and sizes[one] < staying:
                pull = (sums[one] - to_left[one]) / (staying - 1) - to_left[one] / max(gone, 1.0)
                if pull > best:
                    mover, best = one, pull
        if mover < 0:
            return True
        left[mover], gone, staying = True, gone + sizes[mover], staying - sizes[mover]
        measure_run(points, mover, points, 0, rule, axes, gaps, spare)
        for one in range(len(sizes)):
            to_left[one] += gaps[one] * sizes[mover]
    return False
