"""The inner loops of DBSCAN.

A `search` is the points in the order of their boxes, by block, axis and place; the boxes' corners; the rule and the
axes, as in `distance_kernels`; `eps`; the longest straight line that `eps` allows; and, if they are to be used in place
of the boxes, bits by point for the blocks that may be near it.
"""

from typing import Any

import numpy as np
from numba import types

from rolap.mining.clustering.boxes import CORNERS, next_block
from rolap.mining.clustering.distance_kernels import AXES, RULE, measure_run
from rolap.ptree.bits import inlined, kernel, lowest_one, reads, writes

_FIELDS = [reads("float64", 3), CORNERS, CORNERS, RULE, AXES, types.float64, types.float64, reads("uint8", 2)]
_SEARCH = types.Tuple(_FIELDS)  # type: ignore[no-untyped-call]
_NUMBERS, _PLACES = writes("float64"), writes("int64")


@inlined
def _next_near(search: Any, own: Any, place: int, one: int, block: int) -> Any:
    _, lows, highs, _, _, _, reach, near = search
    if not len(near):
        return next_block(lows, highs, own, place, reach, block)
    block += 1
    while block >> 3 < near.shape[1]:
        bits = near[one, block >> 3] >> (block & 7)
        if bits:
            return block + np.int64(lowest_one(bits))
        block = (block | 7) + 1
    return -1


@kernel(_SEARCH, reads("float64"), "float64", reads("int64"), _NUMBERS, _PLACES, reads("int64"))
def look_around(search: Any, sizes: Any, enough: float, labels: Any, counts: Any, least: Any, ones: Any) -> None:
    """Count the rows within `eps` of some points, until they are enough. With `labels`, lower `least` to theirs."""
    points, _, _, rule, axes, eps, _, _ = search
    size = points.shape[2]
    gaps, spare = np.empty(size), np.empty(size)
    for one in ones:
        own, place = points[one // size], one % size
        block, total = _next_near(search, own, place, one, -1), 0.0
        while 0 <= block * size < len(sizes):
            start = block * size
            count = min(size, len(sizes) - start)
            measure_run(own, place, points[block], 0, rule, axes, gaps[:count], spare)
            for at in range(count):
                total += sizes[start + at] * (gaps[at] <= eps)
            for at in range(count if len(labels) else 0):
                if gaps[at] <= eps:
                    least[one] = min(least[one], labels[start + at])
            if total >= enough:
                break
            block = _next_near(search, own, place, one, block)
        counts[one] = total


@inlined
def _root(parents: Any, one: int) -> int:
    while parents[one] != one:
        parents[one] = parents[parents[one]]
        one = parents[one]
    return one


@kernel(_SEARCH, reads("boolean"), reads("int64"), _PLACES)
def link_cores(search: Any, is_core: Any, ones: Any, parents: Any) -> None:
    """Put some core points in one tree with each earlier core within `eps`. A parent is before its child."""
    points, _, _, rule, axes, eps, _, _ = search
    size = points.shape[2]
    gaps, spare = np.empty(size), np.empty(size)
    for one in ones:
        own, place = points[one // size], one % size
        block, root = _next_near(search, own, place, one, -1), one
        while 0 <= block * size < one:
            start = block * size
            count, strangers = min(size, one - start), 0
            for at in range(count):
                strangers += is_core[start + at] & (parents[start + at] != root)
            if strangers:  # where points lie thick, most blocks have none
                measure_run(own, place, points[block], 0, rule, axes, gaps[:count], spare)
                for at in range(count):
                    if (gaps[at] <= eps) & is_core[start + at]:
                        other = _root(parents, start + at)
                        parents[max(root, other)] = min(root, other)
                        root = min(root, other)
            block = _next_near(search, own, place, one, block)
        parents[one] = root
