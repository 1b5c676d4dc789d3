"""One step of hill climbing on a Gaussian kernel density, with the bandwidth for the unit of length."""

from typing import Any

import numpy as np

from rolap.ptree.bits import kernel, reads, writes

REACH = 4.0
"""Cells farther away than this add nothing."""
BLOCK = 32

_MATRIX = reads("float64", 2)


@kernel(_MATRIX, reads("float64"), _MATRIX, _MATRIX, writes("float64", 2), writes("float64"))
def shift_to_means(cells: Any, sizes: Any, lows: Any, highs: Any, climbers: Any, densities: Any) -> None:
    """Note the density at each climber, and move it to the mean of the cells, weighted by the kernel.

    `cells` is transposed. `lows` and `highs` are a binary tree of boxes, with its root at 1 and blocks for its leaves.
    """
    first_block, squares, moved = len(lows) // 2, np.empty(BLOCK), np.empty(len(cells))
    for one in range(len(climbers)):
        at, box, total = climbers[one], 1, 0.0
        moved[:] = 0
        while box:
            outside = 0.0
            for axis in range(len(at)):
                outside += max(lows[box, axis] - at[axis], at[axis] - highs[box, axis], 0.0) ** 2
            if outside < REACH**2 and box < first_block:
                box *= 2
                continue
            if outside < REACH**2:
                start = (box - first_block) * BLOCK
                count = min(BLOCK, len(sizes) - start)
                squares[:] = 0
                for axis in range(len(at)):
                    x, ys = at[axis], cells[axis, start : start + count]
                    for cell in range(count):
                        squares[cell] += (ys[cell] - x) ** 2
                for cell in range(count):
                    if squares[cell] < REACH**2:
                        weight = sizes[start + cell] * np.exp(-0.5 * squares[cell])
                        total += weight
                        for axis in range(len(at)):
                            moved[axis] += weight * (cells[axis, start + cell] - at[axis])
            while box & 1:  # up from a second child, and on to the next box
                box >>= 1
            box += box > 0
        densities[one] = total
        for axis in range(len(at) if total > 0 else 0):
            at[axis] += moved[axis] / total
