"""Distances from one point to a run of others. Points come transposed, so that the inner loops use vector units.

A `rule` is the order, whether it is Gower's mean, the distance of points with nothing to compare, and whether they
are plain: numbers with no gaps. `axes` has a row of roles and a row of weights.
"""

from typing import Any

import numpy as np

from rolap.mining.clustering.measure import Role
from rolap.ptree.bits import inlined, kernel, reads, writes

RUN = 512
"""As many distances as stay in the nearest cache while the columns go by."""

_NOMINAL, _ASYMMETRIC = int(Role.NOMINAL), int(Role.ASYMMETRIC)
POINTS, RULE, AXES = reads("float64", 2), reads("float64"), reads("float64", 2)


@inlined
def _gap(x: float, y: float, is_nominal: bool, weight: float) -> float:
    """What a column adds before it is raised to the order. Nothing if either is NULL."""
    gap = abs(x - y)
    return (weight if is_nominal else gap) if gap > 0 else 0.0


@kernel(POINTS, "int64", POINTS, "int64", RULE, AXES, writes("float64"), writes("float64"), allocates=False)
def measure_run(ones: Any, one: int, others: Any, start: int, rule: Any, axes: Any, out: Any, spare: Any) -> None:
    """Fill `out` with the distances from one point to the others from `start` on. `spare` is at least as long."""
    order, is_gower, farthest, is_plain = rule[0], rule[1], rule[2], rule[3]
    count, is_power = len(out), order != 1 and order != 2 and order != np.inf
    out[:] = 0
    for axis in range(len(ones)):
        x, ys = ones[axis, one], others[axis, start : start + count]
        is_nominal, weight = axes[0, axis] >= _NOMINAL, axes[1, axis]
        if is_plain and order == 2:
            for at in range(count):
                out[at] += (x - ys[at]) * (x - ys[at])
        elif order == 2:
            for at in range(count):
                gap = _gap(x, ys[at], is_nominal, 1.0)
                out[at] += gap * (weight if is_nominal else gap)
        elif order == 1:
            for at in range(count):
                out[at] += _gap(x, ys[at], is_nominal, weight)
        else:
            weight = weight ** (1 / order) if is_power else weight
            for at in range(count):
                out[at] = max(out[at], _gap(x, ys[at], is_nominal, weight))
    if is_power:  # as shares of the widest gap, so that high powers don't overflow
        spare[:count] = 0
        for axis in range(len(ones)):
            is_nominal, weight = axes[0, axis] >= _NOMINAL, axes[1, axis] ** (1 / order)
            for at in range(count):
                if out[at] > 0:
                    spare[at] += (
                        _gap(ones[axis, one], others[axis, start + at], is_nominal, weight) / out[at]
                    ) ** order
        for at in range(count):
            out[at] *= spare[at] ** (1 / order)
    elif order == 2:
        for at in range(count):
            out[at] = np.sqrt(out[at])
    if is_plain:
        return

    # The weight of the columns that could be compared. It stays below zero until one has both values.
    spare[:count] = -1
    whole = 0.0
    for axis in range(len(ones)):
        x, ys = ones[axis, one], others[axis, start : start + count]
        weight = axes[1, axis]
        whole += weight
        skips_zero = is_gower != 0 and axes[0, axis] == _ASYMMETRIC and x == 0
        if not np.isnan(x):
            for at in range(count):
                more = max(spare[at], 0.0) + (0.0 if skips_zero and ys[at] == 0 else weight)
                spare[at] = spare[at] if np.isnan(ys[at]) else more
    if is_gower:
        for at in range(count):
            out[at] = farthest if spare[at] < 0 else np.divide(out[at], max(spare[at], 1e-300))
    else:
        for at in range(count):
            if spare[at] != whole:
                out[at] = farthest if spare[at] <= 0 else out[at] * (whole / spare[at]) ** (1 / order)


@kernel(POINTS, POINTS, "int64", "int64", "boolean", RULE, AXES, writes("float64"))
def measure_rows(ones: Any, others: Any, first: int, last: int, is_upper: bool, rule: Any, axes: Any, out: Any) -> None:
    """Some rows of the matrix of distances, end to end: whole, or only what lies right of the diagonal."""
    spare, done, count = np.empty(RUN), 0, others.shape[1]
    for one in range(first, last):
        for start in range(one + 1 if is_upper else 0, count, RUN):
            size = min(RUN, count - start)
            measure_run(ones, one, others, start, rule, axes, out[done : done + size], spare)
            done += size


@kernel(POINTS, POINTS, "int64", "int64", RULE, AXES, writes("int32"), writes("float64"))
def find_nearest(
    points: Any, centres: Any, first: int, last: int, rule: Any, axes: Any, found: Any, least: Any
) -> None:
    """The first of the nearest centres, and its distance, for some of the points."""
    spare, run = np.empty(RUN), np.empty(RUN)
    for start in range(first, last, RUN):
        stop = min(start + RUN, last)
        best, nearest = least[start:stop], found[start:stop]
        best[:], nearest[:] = np.inf, -1
        for centre in range(centres.shape[1]):
            measure_run(centres, centre, points, start, rule, axes, run[: stop - start], spare)
            for at in range(stop - start):
                nearest[at] = centre if run[at] < best[at] else nearest[at]
                best[at] = min(best[at], run[at])
