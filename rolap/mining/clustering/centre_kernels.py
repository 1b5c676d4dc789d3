"""The inner loops of k-means and k-medoids."""

from typing import Any

import numpy as np

from rolap.mining.clustering.distance_kernels import AXES, POINTS, RULE, RUN, measure_run
from rolap.ptree.bits import kernel, reads, writes

_LABELS, _NUMBERS, _TABLE = reads("int32"), reads("float64"), reads("float64", 2)


@kernel(POINTS, _NUMBERS, "int64", _LABELS, _LABELS, _TABLE, writes("float64", 3))
def move_points(points: Any, weights: Any, first: int, old: Any, new: Any, rounders: Any, sums: Any) -> float:
    """Take the points from `first` on out of their old clusters' sums and into the new. Returns the weight moved.

    Adding and subtracting a rounder cuts a number to a grid on which sums are exact. What is cut off goes to a finer
    grid. `sums` has both for each axis and cluster, and the count. Its last cluster is for the points in none.
    """
    moved, count, total = np.empty(len(new), np.int64), 0, 0.0
    for at in range(len(new)):
        moved[count] = at
        count += old[at] != new[at]
    for axis in range(len(points)):
        coarse, fine, total = rounders[0, axis], rounders[1, axis], 0.0
        for at in moved[:count]:
            x, weight = points[axis, first + at], weights[first + at] if len(weights) else 1.0
            total += weight
            if not np.isnan(x):
                high = (x + coarse) - coarse
                low = ((x - high) + fine) - fine
                for cluster, signed in ((old[at], -weight), (new[at], weight)):
                    sums[axis, cluster, 0] += signed * high
                    sums[axis, cluster, 1] += signed * low
                    sums[axis, cluster, 2] += signed
    return total


@kernel(POINTS, POINTS, _TABLE, RULE, AXES, reads("int64"), _TABLE, _TABLE, writes("float64", 2), "int64", "int64")
def reprice_swaps(
    points: Any,
    candidates: Any,
    matrix: Any,
    rule: Any,
    axes: Any,
    changed: Any,
    old: Any,
    new: Any,
    costs: Any,
    first: int,
    last: int,
) -> None:
    """Change what some points add to the costs of some candidates, now that their nearest medoids are others.

    `old` and `new` hold for each point its medoid, the distance to it, and the distance to the second nearest. The
    last row of `costs` is the total distance with a candidate added. Row m is what dropping medoid m then adds to it.
    Distances are measured anew unless `matrix` has them.
    """
    spare, run = np.empty(RUN), np.empty(RUN)
    for start in range(first, last, RUN):
        stop = min(start + RUN, last)
        gaps, added = run[: stop - start], costs[-1, start:stop]
        for point in changed:
            if len(matrix):
                for at, gap in enumerate(matrix[point, start:stop]):
                    gaps[at] = gap
            else:
                measure_run(points, point, candidates, start, rule, axes, gaps, spare)
            for ranks, sign in ((old, -1.0), (new, 1.0)):
                dropped = costs[int(ranks[point, 0]), start:stop]
                least, second = ranks[point, 1], ranks[point, 2]
                for at in range(len(gaps)):
                    added[at] += sign * min(gaps[at], least)
                for at in range(len(gaps)):
                    dropped[at] += sign * (min(gaps[at], second) - min(gaps[at], least))
