"""Kernel naive Bayes, and its semi-naive form, which joins the attributes that are correlated at the row to classify.

An attribute's kernel is a step: it takes in the rows of the same category, or those in a window of ranks around a
number. Its evidence for a class is the share of the class among those rows, over its share among all.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rolap.errors import MiningError
from rolap.mining.features import Encoded
from rolap.mining.levels import Levels
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.odds import probabilities
from rolap.mining.training import Examples

MOST_JOINABLE = 1000

_BANDWIDTHS = (0.32, 0.16, 0.08, 0.04, 0.02, 0.01, 0.005, 0.001)
_FEWEST_ROWS = 5  # on either side; in a small table, a narrower window would win by luck
_SMOOTHING = 1.0  # how many rows' worth of a plainer estimate is mixed into each count
_JOIN_SMOOTHING = 3.0


def train(
    examples: Examples,
    bandwidth: float | None = None,
    threshold: float = math.inf,
    rounds: int = 1,
    anticorrelation: bool = False,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The options and the state of a model. With no threshold it is naive, and keeps counts but no rows."""
    levels = Levels.fit(examples.encoder.features, examples.columns)
    codes = levels.encode(examples.columns)
    histograms = levels.histograms(codes, examples.labels, examples.classes)
    sizes = histograms[0].sum(axis=0)
    wide_enough = [share for share in _BANDWIDTHS if share * sizes.sum() >= _FEWEST_ROWS] or [_BANDWIDTHS[0]]
    bandwidths = [bandwidth] if bandwidth else wide_enough
    kernels = [
        _best_kernel(histogram, bandwidths if feature.is_number else [0])
        for feature, histogram in zip(levels.features, histograms, strict=True)
    ]
    windows, counts = map(np.concatenate, zip(*kernels, strict=True))
    state = levels.state | {"sizes": sizes, "windows": windows, "counts": counts, "weights": examples.class_weights}
    options: dict[str, Any] = {"bandwidth": bandwidth}
    if threshold == math.inf:
        return options, state
    if len(codes) > MOST_JOINABLE:
        raise MiningError(
            f"semi_naive_bayes compares every two features, and takes at most {MOST_JOINABLE:,}."
            " Name fewer with features, or use naive_bayes."
        )
    from rolap.mining.lazy.vertical import kept_rows

    options |= {"threshold": threshold, "rounds": rounds, "anticorrelation": anticorrelation}
    return options, state | kept_rows(codes, examples.labels, range(len(codes)))


def predictor(model: Model) -> Predictor:
    levels = Levels.of_state(model.encoder.features, model.state)
    firsts = np.append(0, levels.sizes.cumsum()[:-1])
    sizes, counts = model.state["sizes"], model.state["counts"]
    prior = sizes / sizes.sum()
    evidence = _shares(counts, counts.sum(axis=1, keepdims=True), prior) / prior
    start, logs = np.log(prior * model.state["weights"]), np.log(evidence)
    weigh = _joiner(model, evidence) if "threshold" in model.options else None

    def predict(columns: Encoded) -> Guess:
        places = levels.encode(columns) + firsts[:, None]
        scores = start + (weigh(places.T) if weigh else sum(logs[place] for place in places))
        return Guess(probabilities(scores))

    return predict


def _best_kernel(histogram: np.ndarray, bandwidths: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The kernel under which the classes of the training rows are likeliest, if each is left out of its own count."""
    prior = histogram.sum(axis=0) / histogram.sum()

    def likelihood(kernel: tuple[np.ndarray, np.ndarray]) -> float:
        others = np.maximum(kernel[1] - 1, 0), np.maximum(kernel[1].sum(axis=1, keepdims=True) - 1, 0)
        return float((histogram * np.log(_shares(*others, prior))).sum())

    return max((_kernel(histogram, bandwidth) for bandwidth in bandwidths), key=likelihood)


def _kernel(histogram: np.ndarray, bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
    """For each level, the low and high level of its window, and the count of each class there. NULL stands alone."""
    windows = np.arange(len(histogram)).repeat(2).reshape(-1, 2)
    if bandwidth:
        rows = histogram[:-1].sum(axis=1)
        ranks, reach = rows.cumsum() - rows / 2, bandwidth * rows.sum()
        windows[:-1, 0] = ranks.searchsorted(ranks - reach)
        windows[:-1, 1] = ranks.searchsorted(ranks + reach, "right") - 1
    below = np.pad(histogram.cumsum(axis=0), ((1, 0), (0, 0)))
    return windows, below[windows[:, 1] + 1] - below[windows[:, 0]]


def _shares(counts: np.ndarray, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return np.asarray((counts + _SMOOTHING * prior) / (rows + _SMOOTHING))


def _joiner(model: Model, evidence: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from levels, by row and feature, to the logarithm of all the evidence, by row and class."""
    from rolap.mining.lazy.counting import Scratch
    from rolap.mining.lazy.joins import join_correlated
    from rolap.mining.lazy.vertical import Vertical, in_pieces

    sizes, windows = model.state["sizes"], model.state["windows"]
    table = Vertical.of(model.state["codes"], model.state["labels"], len(sizes))
    options = [model.options[name] for name in ("threshold", "rounds", "anticorrelation")]

    def weigh(places: np.ndarray) -> np.ndarray:
        places = np.ascontiguousarray(places)
        revised = evidence[places]
        scratch = Scratch.of(table, places.shape[1])
        join_correlated(table, scratch, sizes, windows[places], *options, _JOIN_SMOOTHING, revised)
        return np.asarray(np.log(revised).sum(axis=1))

    return lambda places: np.concatenate(in_pieces(lambda piece: weigh(places[piece]), len(places)))
