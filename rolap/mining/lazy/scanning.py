"""The kernel that finds the rows near a point, passing over the nodes and leaves whose bounds lie too far from it."""

from typing import NamedTuple

import numpy as np
from numba import types

from rolap.mining.lazy.space import TIE
from rolap.mining.lazy.vertical import tuple_type
from rolap.ptree.bits import FAN_OUT, ONE, Integers, inlined, kernel, leading_zeros, reads, subroutine, u64, writes

METRICS = ("euclidean", "manhattan", "chebyshev", "exponential_hobbit")
EUCLIDEAN, MANHATTAN, CHEBYSHEV, EXPONENTIAL_HOBBIT = range(4)


class Boxes(NamedTuple):
    """Points in a P-tree's shape. Each level is by parent, axis and child, so that children are measured together."""

    node_lows: np.ndarray
    node_highs: np.ndarray
    leaf_lows: np.ndarray
    leaf_highs: np.ndarray
    points: np.ndarray
    units: np.ndarray  # by axis
    is_number: np.ndarray
    rows: int
    metric: int


_LEVEL = writes("float64", 3)
_BOXES = tuple_type([*[_LEVEL] * 5, writes("float64"), writes("boolean"), types.int64, types.int64], Boxes)


@inlined
def _most(one: float, other: float) -> float:
    """Unlike `max`, it is one vector instruction."""
    return one if one > other else other


@inlined
def _gap(own: float, low: float, high: float, unit: float, widest: float) -> float:
    gap = _most(_most(low - own, own - high), 0.0) * unit
    return gap if gap < widest else widest


@kernel(writes("float64"), "float64", allocates=False)
def _take_least(squares: np.ndarray, reach: float) -> int:
    """The place of the least that is within reach and was not taken before, or -1."""
    least = -1
    for at in range(len(squares)):
        if squares[at] <= reach:
            least, reach = at, squares[at]
    if least >= 0:
        squares[least] = np.nan
    return least


@kernel(writes("float64"), "float64", allocates=False)
def _offer(heap: np.ndarray, value: float) -> None:
    """Put a lesser value in place of the greatest, which is at the top of the heap."""
    at, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]
        if heap[child] <= value:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = value


@subroutine(_BOXES, _LEVEL, _LEVEL, "int64", reads("float64"), writes("float64"))
def _measure(
    boxes: Boxes, lows: np.ndarray, highs: np.ndarray, parent: int, point: np.ndarray, out: np.ndarray
) -> None:
    """The square of the least distance from the point to each child of a parent."""
    children, metric = lows.shape[2], boxes.metric
    for child in range(children):
        out[child] = 0
    for axis in range(len(point)):
        low, high, own, unit = lows[parent, axis], highs[parent, axis], point[axis], boxes.units[axis]
        widest = np.inf if boxes.is_number[axis] else 1.0
        if metric == EXPONENTIAL_HOBBIT and boxes.is_number[axis]:
            for child in range(children):
                differing = u64(min(max(own, low[child]), high[child])) ^ u64(own)
                out[child] += ((ONE << (u64(64) - leading_zeros(differing)) >> ONE) * unit) ** 2
        elif metric == MANHATTAN:
            for child in range(children):
                out[child] += _gap(own, low[child], high[child], unit, widest)
        elif metric == CHEBYSHEV:
            for child in range(children):
                out[child] = _most(out[child], _gap(own, low[child], high[child], unit, widest))
        else:
            for child in range(children):
                out[child] += _gap(own, low[child], high[child], unit, widest) ** 2
    if metric in (MANHATTAN, CHEBYSHEV):
        for child in range(children):
            out[child] *= out[child]


@kernel(_BOXES, reads("float64", 2), "int64", "float64", "float64", writes("int64"), writes("int64"), writes("float64"))
def scan(
    boxes: Boxes,
    queries: np.ndarray,
    k: int,
    floor: float,
    slack: float,
    ends: Integers,
    found: Integers,
    squares: np.ndarray,
) -> int:
    """List the points whose squared distance is at most `floor`, or at most `slack` more than the k-th least.

    Each query's list follows the last one's, up to its place in `ends`. Returns how many queries there was room for.
    """
    nodes, leaves = boxes.node_lows.shape[2], len(boxes.points)
    to_nodes, to_leaves, to_points, nearest = np.empty(nodes), np.empty(FAN_OUT), np.empty(FAN_OUT), np.empty(k)
    start = 0
    for query in range(len(queries)):
        if start + boxes.rows > len(found):
            return query
        point, end, reach = queries[query], start, np.inf
        nearest[:] = np.inf
        _measure(boxes, boxes.node_lows, boxes.node_highs, 0, point, to_nodes)
        for _ in range(nodes):
            node = _take_least(to_nodes, reach)
            if node < 0:
                break
            _measure(boxes, boxes.leaf_lows, boxes.leaf_highs, node, point, to_leaves)
            for _ in range(FAN_OUT):
                child = _take_least(to_leaves[: leaves - node * FAN_OUT], reach)
                if child < 0:
                    break
                leaf = node * FAN_OUT + child
                _measure(boxes, boxes.points, boxes.points, leaf, point, to_points)
                for at in range(min(FAN_OUT, boxes.rows - leaf * FAN_OUT)):
                    found[u64(end)], squares[u64(end)] = leaf * FAN_OUT + at, to_points[at]
                    end += to_points[at] <= reach  # a branch here would often be guessed wrong
                    if to_points[at] < nearest[0]:
                        _offer(nearest, to_points[at])
                        reach = max(floor, nearest[0] + slack) * TIE
        for at in range(u64(start), u64(end)):
            found[u64(start)], squares[u64(start)] = found[at], squares[at]
            start += squares[at] <= reach
        ends[query] = start
    return len(queries)
