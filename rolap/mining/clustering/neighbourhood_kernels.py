"""The inner loops of DBSCAN and OPTICS. Points are transposed, and measured as in `distance_kernels`.

DBSCAN's take the points in the order of their boxes. `reach` is the longest straight line that `eps` allows.
"""

from typing import Any

import numpy as np

from rolap.mining.clustering.boxes import BLOCK, CORNERS, next_block
from rolap.mining.clustering.distance_kernels import AXES, POINTS, RULE, measure_run
from rolap.ptree.bits import inlined, kernel, reads, writes

_SEARCH = (POINTS, CORNERS, CORNERS, RULE, AXES, "float64", "float64")
_NUMBERS, _PLACES = writes("float64"), writes("int64")


@kernel(*_SEARCH, reads("float64"), "float64", reads("int64"), _NUMBERS)
def count_neighbours(
    points: Any,
    lows: Any,
    highs: Any,
    rule: Any,
    axes: Any,
    eps: float,
    reach: float,
    sizes: Any,
    enough: float,
    ones: Any,
    counts: Any,
) -> None:
    """How many rows are within `eps` of some points. The count stops once they are enough."""
    gaps, spare = np.empty(BLOCK), np.empty(BLOCK)
    for one in ones:
        start, total = next_block(lows, highs, points, one, reach, -1), 0.0
        while 0 <= start < len(sizes):
            count = min(BLOCK, len(sizes) - start)
            measure_run(points, one, points, start, rule, axes, gaps[:count], spare)
            for at in range(count):
                total += sizes[start + at] * (gaps[at] <= eps)
            if total >= enough:
                break
            start = next_block(lows, highs, points, one, reach, start)
        counts[one] = total


@inlined
def _root(parents: Any, one: int) -> int:
    while parents[one] != one:
        parents[one] = parents[parents[one]]
        one = parents[one]
    return one


@kernel(*_SEARCH, reads("boolean"), reads("int64"), _PLACES)
def link_cores(
    points: Any,
    lows: Any,
    highs: Any,
    rule: Any,
    axes: Any,
    eps: float,
    reach: float,
    is_core: Any,
    ones: Any,
    parents: Any,
) -> None:
    """Put some core points in one tree with each earlier core within `eps`. A parent is before its child."""
    gaps, spare = np.empty(BLOCK), np.empty(BLOCK)
    for one in ones:
        start, root = next_block(lows, highs, points, one, reach, -1), one
        while 0 <= start < one:
            count, strangers = min(BLOCK, one - start), 0
            for at in range(count):
                strangers += is_core[start + at] & (parents[start + at] != root)
            if strangers:  # where points lie thick, most blocks have none
                measure_run(points, one, points, start, rule, axes, gaps[:count], spare)
                for at in range(count):
                    if (gaps[at] <= eps) & is_core[start + at]:
                        other = _root(parents, start + at)
                        parents[max(root, other)] = min(root, other)
                        root = min(root, other)
            start = next_block(lows, highs, points, one, reach, start)
        parents[one] = root


@kernel(*_SEARCH, reads("int64"), reads("int64"), _PLACES)
def least_nearby(
    points: Any,
    lows: Any,
    highs: Any,
    rule: Any,
    axes: Any,
    eps: float,
    reach: float,
    labels: Any,
    ones: Any,
    least: Any,
) -> None:
    """Lower some points' `least` to the least label within `eps`."""
    gaps, spare = np.empty(BLOCK), np.empty(BLOCK)
    for one in ones:
        start = next_block(lows, highs, points, one, reach, -1)
        while 0 <= start < len(labels):
            count = min(BLOCK, len(labels) - start)
            measure_run(points, one, points, start, rule, axes, gaps[:count], spare)
            for at in range(count):
                if gaps[at] <= eps:
                    least[one] = min(least[one], labels[start + at])
            start = next_block(lows, highs, points, one, reach, start)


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
