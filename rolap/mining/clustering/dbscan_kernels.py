"""The inner loops of DBSCAN.

A `search` is the points, transposed and in the order of their boxes; the boxes' corners; the rule and the axes, as in
`distance_kernels`; `eps`; and the longest straight line that `eps` allows.
"""

from typing import Any

import numpy as np
from numba import types

from rolap.mining.clustering.boxes import CORNERS, next_block
from rolap.mining.clustering.distance_kernels import AXES, POINTS, RULE, measure_run
from rolap.ptree.bits import inlined, kernel, reads, writes

BLOCK = 128
"""With fewer points in a box, on many axes it takes longer to test the boxes than to measure the distances."""

_SEARCH = types.Tuple([POINTS, CORNERS, CORNERS, RULE, AXES, types.float64, types.float64])  # type: ignore[no-untyped-call]
_NUMBERS, _PLACES = writes("float64"), writes("int64")


@kernel(_SEARCH, reads("float64"), "float64", reads("int64"), _NUMBERS)
def count_neighbours(search: Any, sizes: Any, enough: float, ones: Any, counts: Any) -> None:
    """How many rows are within `eps` of some points. The count stops once they are enough."""
    points, lows, highs, rule, axes, eps, reach = search
    gaps, spare = np.empty(BLOCK), np.empty(BLOCK)
    for one in ones:
        block, total = next_block(lows, highs, points, one, reach, -1), 0.0
        while 0 <= block * BLOCK < len(sizes):
            start = block * BLOCK
            count = min(BLOCK, len(sizes) - start)
            measure_run(points, one, points, start, rule, axes, gaps[:count], spare)
            for at in range(count):
                total += sizes[start + at] * (gaps[at] <= eps)
            if total >= enough:
                break
            block = next_block(lows, highs, points, one, reach, block)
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
    points, lows, highs, rule, axes, eps, reach = search
    gaps, spare = np.empty(BLOCK), np.empty(BLOCK)
    for one in ones:
        block, root = next_block(lows, highs, points, one, reach, -1), one
        while 0 <= block * BLOCK < one:
            start = block * BLOCK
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
            block = next_block(lows, highs, points, one, reach, block)
        parents[one] = root


@kernel(_SEARCH, reads("int64"), reads("int64"), _PLACES)
def least_nearby(search: Any, labels: Any, ones: Any, least: Any) -> None:
    """Lower some points' `least` to the least label within `eps`."""
    points, lows, highs, rule, axes, eps, reach = search
    gaps, spare = np.empty(BLOCK), np.empty(BLOCK)
    for one in ones:
        block = next_block(lows, highs, points, one, reach, -1)
        while 0 <= block * BLOCK < len(labels):
            start = block * BLOCK
            count = min(BLOCK, len(labels) - start)
            measure_run(points, one, points, start, rule, axes, gaps[:count], spare)
            for at in range(count):
                if gaps[at] <= eps:
                    least[one] = min(least[one], labels[start + at])
            block = next_block(lows, highs, points, one, reach, block)
