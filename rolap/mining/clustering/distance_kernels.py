"""Distances from one point to a run of others. Points come transposed, so that the inner loops use vector units.

A `rule` is the order, whether it is Gower's mean, the distance of points with nothing to compare, and whether they
are plain: numbers with no gaps. `axes` has a row of roles and a row of weights.
"""

from typing import Any

import numpy as np

from rolap.mining.clustering.measure import Role
from rolap.ptree.bits import inlined, kernel, reads, subroutine, writes

RUN = 512
"""As many distances as stay in the nearest cache while the columns go by."""

_NOMINAL, _ASYMMETRIC = int(Role.NOMINAL), int(Role.ASYMMETRIC)
POINTS, RULE, AXES = reads("float64", 2), reads("float64"), reads("float64", 2)
_MEASURING = (POINTS, "int64", POINTS, "int64", RULE, AXES, writes("float64"), writes("float64"))


@inlined
def _gap(x: float, y: float, is_nominal: bool, weight: float) -> float:
    """What a column adds before it is raised to the order. Nothing if either is NULL."""
    gap = abs(x - y)
    return (weight if is_nominal else gap) if gap > 0 else 0.0


@inlined
def _add_squares(ones: Any, one: int, others: Any, start: int, out: Any) -> None:
    """The common case. Four axes at a time spare loads and stores, and the sum is in the same order."""
    stop, fours = start + len(out), len(ones) // 4 * 4
    for axis in range(0, fours, 4):
        w, x, y, z = ones[axis, one], ones[axis + 1, one], ones[axis + 2, one], ones[axis + 3, one]
        ws, xs = others[axis, start:stop], others[axis + 1, start:stop]
        ys, zs = others[axis + 2, start:stop], others[axis + 3, start:stop]
        for at in range(len(out)):
            out[at] = out[at] + (w - ws[at]) ** 2 + (x - xs[at]) ** 2 + (y - ys[at]) ** 2 + (z - zs[at]) ** 2
    for axis in range(fours, len(ones)):
        x, xs = ones[axis, one], others[axis, start:stop]
        for at in range(len(out)):
            out[at] += (x - xs[at]) ** 2


@inlined
def _add_gaps(ones: Any, one: int, others: Any, start: int, order: float, axes: Any, out: Any, spare: Any) -> None:
    count, is_power = len(out), 1 < order < np.inf and order != 2
    for axis in range(len(ones)):
        x, ys = ones[axis, one], others[axis, start : start + count]
        is_nominal, weight = axes[0, axis] >= _NOMINAL, axes[1, axis]
        if order == 1:
            for at in range(count):
                out[at] += _gap(x, ys[at], is_nominal, weight)
        elif order == 2:
            for at in range(count):
                gap = _gap(x, ys[at], is_nominal, 1.0)
                out[at] += gap * (weight if is_nominal else gap)
        else:
            weight = weight ** (1 / order) if is_power else weight
            for at in range(count):
                out[at] = max(out[at], _gap(x, ys[at], is_nominal, weight))
    if is_power:  # as shares of the widest gap, so that high powers don't overflow
        spare[:count] = 0
        for axis in range(len(ones)):
            x, ys = ones[axis, one], others[axis, start : start + count]
            is_nominal, weight = axes[0, axis] >= _NOMINAL, axes[1, axis] ** (1 / order)
            for at in range(count):
                if out[at] > 0:
                    spare[at] += (_gap(x, ys[at], is_nominal, weight) / out[at]) ** order
        for at in range(count):
            out[at] *= spare[at] ** (1 / order)


@inlined
def _allow_for_gaps(ones: Any, one: int, others: Any, start: int, rule: Any, axes: Any, out: Any, shared: Any) -> None:
    """Scale by the weight of the axes that could be compared, which stays below zero until one has both values."""
    count, order, is_gower, farthest, whole = len(out), rule[0], rule[1] != 0, rule[2], 0.0
    shared[:count] = -1
    for axis in range(len(ones)):
        x, ys, weight = ones[axis, one], others[axis, start : start + count], axes[1, axis]
        whole += weight
        skips_zero = is_gower and axes[0, axis] == _ASYMMETRIC and x == 0
        if not np.isnan(x):
            for at in range(count):
                more = max(shared[at], 0.0) + (0.0 if skips_zero and ys[at] == 0 else weight)
                shared[at] = shared[at] if np.isnan(ys[at]) else more
    if is_gower:
        for at in range(count):
            out[at] = farthest if shared[at] < 0 else np.divide(out[at], max(shared[at], 1e-300))
    else:
        farthest, root = (farthest**2, 1.0) if order == 2 else (farthest, 1 / order)
        for at in range(count):
            if shared[at] != whole:
                out[at] = farthest if shared[at] <= 0 else out[at] * (whole / shared[at]) ** root


@inlined
def _take_roots(rule: Any, out: Any) -> None:
    if rule[0] == 2:
        for at in range(len(out)):
            out[at] = np.sqrt(out[at])


@subroutine(*_MEASURING)
def _unrooted_run(ones: Any, one: int, others: Any, start: int, rule: Any, axes: Any, out: Any, spare: Any) -> None:
    """`measure_run`, but Euclidean distances are left squared."""
    order, is_plain = rule[0], rule[3]
    out[:] = 0
    if is_plain and order == 2:
        _add_squares(ones, one, others, start, out)
    else:
        _add_gaps(ones, one, others, start, order, axes, out, spare)
    if not is_plain:
        _allow_for_gaps(ones, one, others, start, rule, axes, out, spare)


@subroutine(*_MEASURING)
def measure_run(ones: Any, one: int, others: Any, start: int, rule: Any, axes: Any, out: Any, spare: Any) -> None:
    """Fill `out` with the distances from one point to the others from `start` on. `spare` is at least as long."""
    _unrooted_run(ones, one, others, start, rule, axes, out, spare)
    _take_roots(rule, out)


@kernel(POINTS, POINTS, "int64", "int64", "boolean", RULE, AXES, writes("float64"))
def measure_rows(ones: Any, others: Any, first: int, last: int, is_upper: bool, rule: Any, axes: Any, out: Any) -> None:
    """Some rows of the matrix of distances, end to end: whole, or only what lies right of the diagonal."""
    spare, count = np.empty(RUN), others.shape[1]
    for start in range(0, count, RUN):
        stop, row = min(start + RUN, count), 0
        for one in range(first, last):
            skipped = one + 1 if is_upper else 0
            begin = max(start, skipped)
            if begin < stop:
                measure_run(
                    ones, one, others, begin, rule, axes, out[row + begin - skipped : row + stop - skipped], spare
                )
            row += count - skipped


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
            _unrooted_run(centres, centre, points, start, rule, axes, run[: stop - start], spare)
            for at in range(stop - start):
                nearest[at] = centre if run[at] < best[at] else nearest[at]
                best[at] = min(best[at], run[at])
        _take_roots(rule, best)
