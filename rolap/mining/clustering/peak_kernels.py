"""Hill climbing on a Gaussian kernel density, with the bandwidth for the unit of length."""

from typing import Any

import numpy as np

from rolap.mining.clustering.boxes import CORNERS, next_block
from rolap.ptree.bits import inlined, kernel, reads, subroutine, writes

BLOCK = 32
REACH = 4.0
"""Cells farther away than this add nothing."""
SETTLED = 1e-3
"""A climber stops after a step as short as this."""

_MATRIX = reads("float64", 2)


@inlined
def _bell(square: float) -> float:
    """exp(-square / 2) within reach, to five digits. Unlike the library's, vector units can compute it."""
    x = min(square, REACH**2) / -32
    root = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))))))
    return root**16 if square < REACH**2 else 0.0


@subroutine(_MATRIX, reads("float64"), "int64", _MATRIX, "int64", writes("float64"), writes("float64", 2))
def _add_block(cells: Any, sizes: Any, start: int, climbers: Any, one: int, weights: Any, sums: Any) -> None:
    """Add to the last row of `sums` the cells' weights, and to the others their weighted offsets from a climber."""
    own = sizes[start : start + BLOCK]
    weights[:] = 0
    for axis in range(len(cells)):
        x, ys = climbers[axis, one], cells[axis, start : start + BLOCK]
        for cell in range(len(own)):
            weights[cell] += (ys[cell] - x) ** 2
    for cell in range(len(own)):
        weights[cell] = own[cell] * _bell(weights[cell])
        sums[len(cells), cell] += weights[cell]
    for axis in range(len(cells)):
        x, ys = climbers[axis, one], cells[axis, start : start + BLOCK]
        for cell in range(len(own)):
            sums[axis, cell] += weights[cell] * (ys[cell] - x)


@kernel(
    _MATRIX,
    reads("float64"),
    CORNERS,
    CORNERS,
    writes("float64", 2),
    writes("float64"),
    writes("boolean"),
    reads("int64"),
    "int64",
)
def shift_to_means(
    cells: Any, sizes: Any, lows: Any, highs: Any, climbers: Any, densities: Any, is_moving: Any, ones: Any, steps: int
) -> None:
    """Move some climbers, so many times, to the mean of the cells weighted by the kernel. Both are transposed."""
    weights, sums = np.empty(BLOCK), np.empty((len(cells) + 1, BLOCK))  # a sum for each place in a block
    for one in ones:
        for _ in range(steps):
            sums[:] = 0
            block = next_block(lows, highs, climbers, one, REACH, -1)
            while block >= 0:
                _add_block(cells, sizes, block * BLOCK, climbers, one, weights, sums)
                block = next_block(lows, highs, climbers, one, REACH, block)
            total, length = sums[-1].sum(), 0.0
            for axis in range(len(cells) if total > 0 else 0):
                move = sums[axis].sum() / total
                climbers[axis, one] += move
                length += move * move
            densities[one], is_moving[one] = total, length > SETTLED**2
            if not is_moving[one]:
                break
