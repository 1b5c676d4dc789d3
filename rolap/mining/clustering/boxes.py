"""Points in small blocks, under a binary tree of boxes, so that a kernel can pass over those that are out of reach."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rolap.ptree.bits import inlined, reads, subroutine

CORNERS = reads("float64", 2)


class Boxes(NamedTuple):
    """The root is box 1, the halves of box b are 2b and 2b + 1, and the later half of all boxes are the blocks."""

    order: np.ndarray  # of the points: a k-d tree's, so that a block's box is small
    lows: np.ndarray
    highs: np.ndarray

    @staticmethod
    def around(points: np.ndarray, size: int) -> "Boxes":
        """Blocks of `size` points. With no axes, every block is within reach."""
        order = KDTree(points, size // 2, compact_nodes=False).indices if points.size else np.arange(len(points))
        points, starts = points[order], np.arange(0, len(points), size)
        level = 1 << (len(starts) - 1).bit_length()
        lows, highs = (np.full((2 * level, points.shape[1]), nowhere) for nowhere in (np.inf, -np.inf))
        for corners, extreme in ((lows, np.minimum), (highs, np.maximum)):
            corners[level : level + len(starts)] = extreme.reduceat(points, starts)
            for width in (level >> up for up in range(1, level.bit_length())):
                halves = corners[2 * width : 4 * width]
                corners[width : 2 * width] = extreme(halves[::2], halves[1::2])
        return Boxes(order, lows, highs)


@inlined
def _after(box: int) -> int:
    while box & 1:  # up from a second half
        box >>= 1
    return box + (box > 0)


@subroutine(CORNERS, CORNERS, reads("float64", 2), "int64", "float64", "int64")
def next_block(lows: Any, highs: Any, points: Any, one: int, reach: float, block: int) -> int:
    """The number of the next block within a straight `reach` of a point.

    -1 stands for both before the first and past the last. The points are transposed.
    """
    blocks = len(lows) // 2
    box = 1 if block < 0 else _after(blocks + block)
    while box:
        outside = 0.0
        for axis in range(lows.shape[1]):
            outside += max(lows[box, axis] - points[axis, one], points[axis, one] - highs[box, axis], 0.0) ** 2
        if outside > reach * reach:
            box = _after(box)
        elif box < blocks:
            box *= 2
        else:
            break
    return box - blocks if box else -1
