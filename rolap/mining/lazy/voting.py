"""Closed k nearest neighbours and the kernel density classifier: the training rows near a row vote on its class."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rolap.mining.features import Encoded
from rolap.mining.lazy.ballots import cast_votes
from rolap.mining.lazy.nearby import ON_GRID, Finder, Neighbours, Reach, distinct_points, finder
from rolap.mining.lazy.space import Space
from rolap.mining.lazy.vertical import in_pieces
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.odds import weighted_shares
from rolap.mining.options import SEED
from rolap.mining.threads import in_parallel, spans
from rolap.mining.training import Examples
from rolap.progress import Progress

_NEGLIGIBLE = 1e-5  # of a Gaussian kernel, beside the nearest row's
_KS = (1, 3, 5, 9, 15, 25, 41, 67, 111)
_FIRST_WIDTHS = 5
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

    def cast(self, near: Neighbours, votes: np.ndarray) -> None:
        """Add to the votes, which are by point and class."""
        rule = {"nearest": (int(self.width), 0, 0), "step": (1, self.square, 0), "gaussian": (1, 0, 2 * self.square)}
        cast_votes(near.ends, near.squares, near.labels, near.counts, *rule[self.kernel], votes[near.points])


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
        votes = in_pieces(lambda piece: _votes(find, [voting], points[piece], len(weights))[0], len(points))
        return Guess(weighted_shares(np.concatenate(votes), weights))

    return predict


def _votes(
    find: Finder, votings: Sequence[Voting], points: np.ndarray, classes: int, own_labels: np.ndarray | None = None
) -> np.ndarray:
    """By voting, point and class, from one search as wide as the last voting needs.

    With `own_labels` the points are training rows, and don't vote for themselves.
    """
    votes = np.zeros((len(votings), len(points), classes))
    for near in find(points, votings[-1].reach(spare=own_labels is not None)):
        if own_labels is not None:
            (twins,) = np.nonzero(near.squares == 0)
            near.counts[twins] -= near.labels[twins] == own_labels[near.points][near.ends.searchsorted(twins, "right")]
        for voting, own_votes in zip(votings, votes, strict=True):
            voting.cast(near, own_votes)
    return votes


def _best_width(find: Finder, state: Mapping[str, np.ndarray], kernel: str, progress: Progress) -> float:
    """Widen the vote while that lowers the squared error of some training rows, each classified by all the others."""
    ends, classes = state["counts"].cumsum(dtype=np.int64), len(state["weights"])
    rows = int(ends[-1])
    trials = min(rows, 1000, max(200, _TRIAL_VALUES // state["points"].size))
    tried = ends.searchsorted(np.arange(trials) * rows // trials, "right")
    points, labels = state["points"][tried], state["labels"][tried]

    def error(votings: list[Voting], span: tuple[int, int]) -> np.ndarray:
        piece = slice(*span)
        votes = _votes(find, votings, points[piece], classes, labels[piece])
        shares = weighted_shares(votes.reshape(-1, classes), np.ones(classes)).reshape(votes.shape)
        return np.asarray(np.square(shares - (labels[piece, None] == np.arange(classes))).sum(axis=(1, 2)))

    widths = [k for k in _KS if k < rows] if kernel == "nearest" else _bandwidths(find, points[:: -(-trials // 32)])

    def each_error() -> Iterator[float]:
        # A narrow search costs little more than the narrowest, so the first few widths share one.
        step = 2 if kernel == "nearest" else 1
        for first, last in pairwise([0, *range(_FIRST_WIDTHS, len(widths), step), len(widths)]):
            votings, totals = [Voting(kernel, width) for width in widths[first:last]], np.zeros(last - first)
            for part in in_parallel(partial(error, votings), spans(trials, max(8, trials // 8))):
                totals += part
                progress("Trying widths of the vote", first / len(widths))
            yield from totals.tolist()

    errors: list[float] = []
    for latest in each_error():
        errors.append(latest)
        if latest > 1.1 * min(errors) or (len(errors) > 2 and errors[-3] < errors[-2] < latest):
            break
    return widths[int(np.argmin(errors))]


def _bandwidths(find: Finder, points: np.ndarray) -> list[float]:
    """From well under the distance of a row's nearest neighbours to well over it."""
    squares = np.concatenate([near.squares for near in find(points, Reach(16))])
    typical = math.sqrt(np.median(squares[squares > 0])) if squares.any() else 1
    return [float(f"{typical * 2 ** (half / 2):.3g}") for half in range(-7, 6)]
