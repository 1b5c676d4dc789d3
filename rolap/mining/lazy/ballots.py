"""The kernel that adds up the votes of the rows near each point."""

import math

import numpy as np

from rolap.mining.lazy.space import TIE
from rolap.ptree.bits import inlined, kernel, reads, u64, writes

_STRIDE = 2_654_435_761  # a prime, so that its multiples visit every place, out of order


@inlined
def _radius(squares: np.ndarray, counts: np.ndarray, k: int) -> float:
    """The least square within which there are k rows, or infinity."""
    low, high, place, stride = -1.0, np.inf, 0, _STRIDE % max(len(squares), 1)
    for _ in range(len(squares)):
        pivot, within = squares[place], 0
        if low < pivot < high:
            for at in range(len(squares)):
                within += counts[at] * (squares[at] <= pivot)
            low, high = (low, pivot) if within >= k else (pivot, high)
        place += stride - len(squares) * (place + stride >= len(squares))
    return high


@kernel(reads("int64"), reads("float64"), *[reads("int64")] * 2, "int64", *["float64"] * 2, writes("float64", 2))
def cast_votes(
    ends: np.ndarray,
    squares: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    k: int,
    floor: float,
    fading: float,
    votes: np.ndarray,
) -> None:
    """Each row as near as the k-th, or within the `floor`, has one vote. With `fading`, those beyond have part of one.

    So a Gaussian is measured against the nearest row, and a point far from all still gets votes.
    """
    start = 0
    for point, end in enumerate(ends):
        own, theirs, sizes = squares[start:end], labels[start:end], counts[start:end]
        radius = max(_radius(own, sizes, k), floor)
        for at in range(len(own)):
            share = math.exp(min(radius - own[at], 0) / fading) if fading else 1.0 * (own[at] <= radius * TIE)
            votes[point, u64(theirs[at])] += sizes[at] * share
        start = end
