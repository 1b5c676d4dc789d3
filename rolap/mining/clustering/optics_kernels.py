"""The inner loop of OPTICS. Points are transposed, and measured as in `distance_kernels`."""

from typing import Any

import numpy as np

from rolap.mining.clustering.distance_kernels import AXES, POINTS, RULE, measure_run
from rolap.ptree.bits import inlined, kernel, writes

_NUMBERS, _PLACES = writes("float64"), writes("int64")


@inlined
def _keep_least(least: Any, gap: float) -> None:
    place = len(least) - 1
    if gap < least[place]:
        while place and least[place - 1] > gap:
            least[place] = least[place - 1]
            place -= 1
        least[place] = gap


@kernel(POINTS, RULE, AXES, "int64", "float64", _PLACES, _NUMBERS, _NUMBERS, _PLACES, "int64", "int64")
def walk(
    points: Any,
    rule: Any,
    axes: Any,
    min_points: int,
    max_eps: float,
    order: Any,
    cores: Any,
    reaches: Any,
    predecessors: Any,
    first: int,
    last: int,
) -> None:
    """Some steps of OPTICS. Each moves the next point to its place in `order`, ahead of those that wait in order."""
    gaps, spare, least = np.empty(len(order)), np.empty(len(order)), np.empty(min_points)
    for step in range(first, last):
        one = order[step]
        measure_run(points, one, points, 0, rule, axes, gaps, spare)
        least[:] = np.inf
        for gap in gaps[one:]:  # outwards, since the points are sorted, and few then get among the least
            _keep_least(least, gap)
        for gap in gaps[:one][::-1]:
            _keep_least(least, gap)
        cores[one] = core = least[-1] if least[-1] <= max_eps else np.inf
        waiting, best, nearest = order[step + 1 :], 0, np.inf
        for at, other in enumerate(waiting):
            reach = max(gaps[other], core)
            if reach < reaches[other] and reach <= max_eps:
                reaches[other], predecessors[other] = reach, one
            if reaches[other] < nearest:
                best, nearest = at, reaches[other]
        for at in range(best, 0, -1):
            waiting[at - 1], waiting[at] = waiting[at], waiting[at - 1]
