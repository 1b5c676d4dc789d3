"""Finding the training rows near some points, under each metric."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rolap.mining.features import shuffle
from rolap.mining.lazy.space import NUMBER, Space
from rolap.mining.lazy.vertical import Vertical
from rolap.ptree import peano_order
from rolap.ptree.bits import FAN_OUT

ON_GRID = ("hobbit", "exponential_hobbit", "interval")

_LIST_ROWS = 2**15
_RANKS = 2**16


@dataclass(frozen=True)
class Reach:
    """The rows whose squared distance is at most `floor`, or at most `slack` more than that of the k-th nearest."""

    k: int = 1
    floor: float = 0.0
    slack: float = 0.0


class Neighbours(NamedTuple):
    """Groups of training rows of one class at one distance from a point, for each of a run of points in turn."""

    points: slice
    ends: np.ndarray  # of each point's groups
    squares: np.ndarray  # of the distances
    labels: np.ndarray
    counts: np.ndarray


Finder = Callable[[np.ndarray, Reach], Iterator[Neighbours]]
"""Gives at least the rows within reach, for some of the points at a time."""


def distinct_points(space: Space, points: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The training rows for a model's state, in Peano order, with a count for those that are repeated."""
    order = shuffle([*points.T, labels])
    columns = [column[order] for column in (*points.T, labels)]
    is_new = np.append(True, np.any([column[1:] != column[:-1] for column in columns], axis=0))
    firsts = np.flatnonzero(is_new)
    # The top bit of a rank halves the rows, where that of a value may only set an outlier apart.
    keys = [
        _ranks(column[firsts]) if kind == NUMBER else column[firsts].astype(np.int64)
        for column, kind in zip(columns, space.kinds, strict=False)
    ]
    by_place = peano_order(keys)
    kept = order[firsts[by_place]]
    counts = np.diff(firsts, append=len(order))[by_place]
    return {"points": points[kept], "labels": labels[kept].astype(np.int16), "counts": counts.astype(np.uint32)}


def finder(space: Space, state: Mapping[str, np.ndarray], metric: str) -> Finder:
    return (_ball_counter if metric in ("hobbit", "interval") else _scanner)(space, state, metric)


def _ranks(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(((counts.cumsum() - counts // 2 - 1) * _RANKS // len(values))[places])


def _scanner(space: Space, state: Mapping[str, np.ndarray], metric: str) -> Finder:
    from rolap.mining.lazy import scanning

    labels, counts, rows = state["labels"].astype(np.int64), state["counts"].astype(np.int64), len(state["points"])
    leaves = _grouped(state["points"])
    lows, highs = _grouped(leaves.min(axis=2)), _grouped(leaves.max(axis=2))
    root = lows.min(axis=2).T[None].copy(), highs.max(axis=2).T[None].copy()
    kind = scanning.METRICS.index(metric)
    boxes = scanning.Boxes(*root, lows, highs, leaves, space.units, space.kinds == NUMBER, rows, kind)

    def find(points: np.ndarray, reach: Reach) -> Iterator[Neighbours]:
        points, first, k = np.ascontiguousarray(points), 0, max(1, min(reach.k, rows))
        ends, found = np.empty(len(points), np.int64), np.empty(rows + _LIST_ROWS, np.int64)
        squares = np.empty(len(found))
        while first < len(points):
            done = scanning.scan(boxes, points[first:], k, reach.floor, reach.slack, ends, found, squares)
            listed, near = found[: ends[done - 1]], np.minimum(squares[: ends[done - 1]], 1e300)
            yield Neighbours(slice(first, first + done), ends[:done].copy(), near, labels[listed], counts[listed])
            first += done

    return find


def _grouped(points: np.ndarray) -> np.ndarray:
    """By parent, axis and child. The last parent is filled up with copies of its last child."""
    filled = np.pad(points, ((0, -len(points) % FAN_OUT), (0, 0)), "edge")
    return np.ascontiguousarray(filled.reshape(-1, FAN_OUT, points.shape[1]).transpose(0, 2, 1))


def _ball_counter(space: Space, state: Mapping[str, np.ndarray], metric: str) -> Finder:
    """The ball of radius d holds the rows whose XOR with the point, or whose difference from it, has at most d bits.

    Those that it adds to the last ball are at the distance of 2^(d-1) steps.
    """
    from rolap.mining.lazy.balls import count_balls
    from rolap.mining.lazy.counting import Scratch

    rows = np.arange(len(state["counts"])).repeat(state["counts"])
    table = Vertical.of(state["points"].T.astype(np.uint32)[:, rows], state["labels"][rows], len(state["weights"]))
    step, bits = space.grid
    distances = np.append(0, step * 2.0 ** np.arange(bits))
    low_bits = 2 ** np.arange(len(distances))[:, None] - 1
    if distances[-1] < 1:  # one more ball, for the other categories
        distances, low_bits = np.append(distances, 1), np.vstack([low_bits, low_bits[-1]])
    low_bits = np.where(space.kinds == NUMBER, low_bits, np.where(distances[:, None] < 1, 0, 2**32 - 1))

    def find(points: np.ndarray, reach: Reach) -> Iterator[Neighbours]:
        own = points.astype(np.int64, order="C")[:, None]
        if metric == "hobbit":
            ends = own & ~low_bits, own | low_bits
        else:
            ends = np.maximum(own - low_bits, 0), own + low_bits
        balls = np.zeros((len(points), len(distances), len(state["weights"])), np.int64)
        enough = len(rows) if reach.floor or reach.slack else min(reach.k, len(rows))
        count_balls(table, Scratch.of(table, len(space.kinds)), np.stack(ends, axis=3), enough, balls)
        rings = np.diff(balls, axis=1, prepend=0)
        owners, radii, labels = places = np.nonzero(rings > 0)
        lasts, squares = owners.searchsorted(np.arange(len(points)), "right"), np.minimum(distances[radii], 1e150) ** 2
        yield Neighbours(slice(0, len(points)), lasts, squares, labels.copy(), rings[places])

    return find
