"""Closed k nearest neighbours and the kernel density classifier: the training rows near a row vote on its class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rolap.mining.features import Encoded
from rolap.mining.lazy.nearby import ON_GRID, Finder, Neighbours, Reach, distinct_points, finder
from rolap.mining.lazy.space import TIE, Space
from rolap.mining.lazy.vertical import in_pieces
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.options import SEED
from rolap.mining.threads import in_parallel, spans
from rolap.mining.training import Examples
from rolap.progress import Progress

_NEGLIGIBLE = 1e-5  # of a Gaussian kernel, beside the nearest row's
_KS = (1, 3, 5, 9, 15, 25, 41, 67, 111)
_TRIAL_VALUES = 2 * 10**9  # the most that a trial may have to read, unless that leaves it under 200 rows


@dataclass(frozen=True)
class Voting:
    kernel: str  # 'nearest', 'step' or 'gaussian'
    width: float  # k, or the bandwidth

    @property
    def square(self) -> float:
        return min(max(self.width, 1e-100), 1e100) ** 2

    def reach(self, spare: int) -> Reach:
        if self.kernel == "nearest":
            return Reach(int(self.width) + spare)
        if self.kernel == "step":
            return Reach(1 + spare, floor=self.square)
        return Reach(1 + spare, slack=-2 * self.square * math.log(_NEGLIGIBLE))

    def votes(self, near: Neighbours) -> np.ndarray:
        """Each group's. Kernels are measured against the nearest row, so a point far from all still gets votes."""
        starts = np.flatnonzero(np.diff(near.points, prepend=-1))
        lengths = np.diff(starts, append=len(near.points))
        if self.kernel == "nearest":
            order = np.lexsort((near.squares, near.points))
            before = np.append(0, near.counts[order].cumsum(dtype=np.int64))
            kth = np.minimum(before.searchsorted(before[starts] + int(self.width)), starts + lengths) - 1
            radii = near.squares[order[kth]]
        else:
            radii = np.minimum.reduceat(near.squares, starts)
        if self.kernel == "gaussian":
            with np.errstate(over="ignore"):
                return np.asarray(near.counts * np.exp((radii.repeat(lengths) - near.squares) / (2 * self.square)))
        radii = np.maximum(radii, self.square if self.kernel == "step" else 0)
        return np.asarray(near.counts * (near.squares <= radii.repeat(lengths) * TIE))


def train(
    examples: Examples, metric: str, standardize: bool, kernel: str, width: float | None, progress: Progress
) -> tuple[Any, dict[str, np.ndarray]]:
    """The width, chosen here if none is given, and the state of a model."""
    examples = examples.shuffled(SEED)
    space = Space.fit(examples.encoder.features, examples.columns, standardize, metric in ON_GRID)
    progress("Ordering the rows", 0)
    state = distinct_points(space, space.points(examples.columns), examples.labels)
    state |= space.state | {"weights": examples.class_weights}
    return width or _best_width(finder(space, state, metric), state, kernel, progress), state


def predictor(model: Model) -> Predictor:
    space, weights, options = Space.of_state(model.state), model.state["weights"], model.options
    find = finder(space, model.state, options["metric"])
    voting = Voting("nearest", options["k"]) if "k" in options else Voting(options["kernel"], options["bandwidth"])

    def predict(columns: Encoded) -> Guess:
        points = space.points(columns)
        return Guess(np.concatenate(in_pieces(lambda at: _shares(find, voting, points[at], weights), len(points))))

    return predict


def _shares(
    find: Finder, voting: Voting, points: np.ndarray, weights: np.ndarray, own_labels: np.ndarray | None = None
) -> np.ndarray:
    """Of the votes, by point and class. With `own_labels` they are training rows, and don't vote for themselves."""
    votes = np.zeros(len(points) * len(weights))
    for near in find(points, voting.reach(spare=own_labels is not None)):
        if own_labels is not None:
            counts = near.counts - ((near.squares == 0) & (near.labels == own_labels[near.points]))
            near = Neighbours(*(column[counts > 0] for column in near._replace(counts=counts)))
        votes += np.bincount(near.points * len(weights) + near.labels, voting.votes(near), len(votes))
    weighted = votes.reshape(-1, len(weights)) * weights
    return np.asarray(weighted / weighted.sum(axis=1, keepdims=True).clip(min=1e-300))


def _best_width(find: Finder, state: Mapping[str, np.ndarray], kernel: str, progress: Progress) -> float:
    """Widen the vote while that lowers the squared error of some training rows, each classified by all the others."""
    ends, equal_weights = state["counts"].cumsum(dtype=np.int64), np.ones(len(state["weights"]))
    rows = int(ends[-1])
    trials = min(rows, 1000, max(200, _TRIAL_VALUES // state["points"].size))
    tried = ends.searchsorted(np.arange(trials) * rows // trials, "right")
    points, labels = state["points"][tried], state["labels"][tried]

    def error(width: float, span: tuple[int, int]) -> float:
        piece = slice(*span)
        shares = _shares(find, Voting(kernel, width), points[piece], equal_weights, labels[piece])
        return float(((shares - (labels[piece, None] == np.arange(len(equal_weights)))) ** 2).sum())

    widths = [k for k in _KS if k < rows] if kernel == "nearest" else _bandwidths(find, points[:: -(-trials // 32)])
    errors: list[float] = []
    for width in widths:
        errors.append(0)
        for part in in_parallel(partial(error, width), spans(trials, max(8, trials // 16))):
            errors[-1] += part
            progress("Trying widths of the vote", (len(errors) - 1) / len(widths))
        if errors[-1] > 1.1 * min(errors) or (len(errors) > 2 and errors[-3] < errors[-2] < errors[-1]):
            break
    return widths[int(np.argmin(errors))]


def _bandwidths(find: Finder, points: np.ndarray) -> list[float]:
    """From well under the distance of a row's nearest neighbours to well over it."""
    squares = np.concatenate([near.squares for near in find(points, Reach(16))])
    typical = math.sqrt(np.median(squares[squares > 0])) if squares.any() else 1
    return [float(f"{typical * 2 ** (half / 2):.3g}") for half in range(-7, 6)]
