"""Kernel naive Bayes, and its semi-naive form, which joins the attributes that are correlated at the row to classify.

An attribute's kernel is a step: it takes in the rows of the same category, or those in a window of ranks around a
number. Its evidence for a class is the share of the class among those rows, over its share among all.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rolap.errors import MiningError
from rolap.mining.features import Encoded
from rolap.mining.lazy.levels import Levels
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.training import Examples

MOST_JOINABLE = 1000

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
    counts = np.concatenate(levels.histograms(codes, examples.labels, examples.classes))
    state = levels.state | {"counts": counts, "weights": examples.class_weights}
    options: dict[str, Any] = {"bandwidth": bandwidth or round(0.2 * len(examples.labels) ** -0.2, 3)}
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
    sizes, windows, evidence = _evidence(model, levels)
    prior, logs = np.log(sizes * model.state["weights"]), np.log(evidence)
    weigh = _joiner(model, sizes, windows, evidence) if "threshold" in model.options else None

    def predict(columns: Encoded) -> Guess:
        places = levels.encode(columns) + firsts[:, None]
        scores = prior + (weigh(places.T) if weigh else sum(logs[place] for place in places))
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return Guess(odds / odds.sum(axis=1, keepdims=True))

    return predict


def _evidence(model: Model, levels: Levels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The size of each class. Then, for the levels of one feature after another, their windows and their evidence."""
    histograms = np.split(model.state["counts"], levels.sizes.cumsum()[:-1])
    sizes = histograms[0].sum(axis=0)
    windows, counts = [], []
    for feature, histogram in zip(levels.features, histograms, strict=True):
        window = np.arange(len(histogram)).repeat(2).reshape(-1, 2)
        if feature.is_number:
            rows = histogram[:-1].sum(axis=1)
            ranks, reach = rows.cumsum() - rows / 2, model.options["bandwidth"] * rows.sum()
            window[:-1, 0] = ranks.searchsorted(ranks - reach)
            window[:-1, 1] = ranks.searchsorted(ranks + reach, "right") - 1
        below = np.vstack([np.zeros_like(sizes), histogram.cumsum(axis=0)])
        windows.append(window)
        counts.append(below[window[:, 1] + 1] - below[window[:, 0]])
    near, prior = np.concatenate(counts), sizes / sizes.sum()
    shares = (near + _SMOOTHING * prior) / (near.sum(axis=1, keepdims=True) + _SMOOTHING)
    return sizes, np.concatenate(windows), shares / prior


def _joiner(
    model: Model, sizes: np.ndarray, windows: np.ndarray, evidence: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from levels, by row and feature, to the logarithm of all the evidence, by row and class."""
    from rolap.mining.lazy.counting import Scratch
    from rolap.mining.lazy.joins import join_correlated
    from rolap.mining.lazy.vertical import Vertical, in_pieces

    table = Vertical.of(model.state["codes"], model.state["labels"], len(sizes))
    options = [model.options[name] for name in ("threshold", "rounds", "anticorrelation")]

    def weigh(places: np.ndarray) -> np.ndarray:
        places = np.ascontiguousarray(places)
        revised = evidence[places]
        scratch = Scratch.of(table, places.shape[1])
        join_correlated(table, scratch, sizes, windows[places], *options, _JOIN_SMOOTHING, revised)
        return np.asarray(np.log(revised).sum(axis=1))

    return lambda places: np.concatenate(in_pieces(lambda piece: weigh(places[piece]), len(places)))
