"""Lazy rules: for each row to classify, grow only those branches of a decision tree that the row would go down."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.mining.features import Encoded
from rolap.mining.lazy.counting import Scratch
from rolap.mining.lazy.paths import Search, follow_paths
from rolap.mining.lazy.vertical import Vertical, in_pieces, kept_rows
from rolap.mining.levels import Levels
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.training import Examples

_REACHES = (0, 0.07, 0.2, 0.4)  # of a number's intervals, as shares of its levels on either side
_CHANCE_GAIN = 1.5  # the best of n intervals gains more by chance, so it must gain this times log(n) more
_LEADING_FEATURES = 5


def train(examples: Examples) -> dict[str, np.ndarray]:
    """Most paths test the features that say most of the class, so the rows are put in the order of those."""
    levels = Levels.fit(examples.encoder.features, examples.columns)
    codes = levels.encode(examples.columns)
    doubts = [_doubt(counts) for counts in levels.histograms(codes, examples.labels, examples.classes)]
    leading = np.argsort(doubts, kind="stable")[:_LEADING_FEATURES]
    return levels.state | kept_rows(codes, examples.labels, leading) | {"weights": examples.class_weights}


def predictor(model: Model) -> Predictor:
    levels, weights = Levels.of_state(model.encoder.features, model.state), model.state["weights"]
    table = Vertical.of(model.state["codes"], model.state["labels"], len(weights))
    sizes = np.bincount(model.state["labels"], minlength=len(weights))
    features, reaches, tops = _tests(levels)
    least_gains = model.options["min_gain"] + _CHANCE_GAIN * np.log(np.bincount(features)[features])
    search = Search(features, least_gains, sizes, np.append(0, np.log(np.arange(sizes.sum()) + 1).cumsum()))
    paths = min(model.options["paths"], len(features))
    condition = lru_cache(2**16)(levels.condition)

    def classify(codes: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        own = codes[features].T.astype(np.int64, order="C")
        lows, highs = np.where(own > tops, own, [np.maximum(own - reaches, 0), np.minimum(own + reaches, tops)])
        ranges = np.stack([lows, highs], axis=2)
        ends = np.zeros((len(own), paths, len(sizes)), np.int64)
        used = np.zeros((len(own), paths, len(features)), bool)
        follow_paths(table, Scratch.of(table, len(features)), search, ranges, ends, used)
        scores, surest = _vote(ends, sizes / sizes.sum(), weights)
        return scores, _reasons(features, ranges, used[np.arange(len(own)), surest], condition)

    def predict(columns: Encoded) -> Guess:
        codes = levels.encode(columns)
        scores, reasons = zip(*in_pieces(lambda piece: classify(codes[:, piece]), codes.shape[1]), strict=True)
        return Guess(np.concatenate(scores), pa.concat_arrays(reasons))

    return predict


def _doubt(counts: np.ndarray) -> float:
    """How ill a feature's levels predict the class. A level with one row predicts nothing."""
    others = counts.sum(axis=1, keepdims=True) - 1 + counts.shape[1]
    return -float((counts * np.log(np.maximum(counts, 1) / others)).sum())


def _tests(levels: Levels) -> np.ndarray:
    """For each test: its feature, how many levels it reaches on either side, and the last level that is no NULL.

    A feature's narrowest test comes first.
    """
    tests = [
        (at, reach, size - 2)
        for at, (feature, size) in enumerate(zip(levels.features, levels.sizes, strict=True))
        for reach in sorted({int(share * (size - 1)) * feature.is_number for share in _REACHES})
    ]
    return np.array(tests).T.copy()


def _vote(ends: np.ndarray, prior: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The geometric mean of the paths' shares of each class, and the path that is surest of the winner.

    A path's share has one more row, spread as the classes are, so a large pure set says more than a small one.
    """
    rows = ends.sum(axis=2, keepdims=True)
    logs = np.log((ends + prior) / (rows + 1))
    was_followed = rows > 0
    was_followed[:, 0] = True  # where no test applies, it stands for the prior
    odds = weights * np.exp(logs.mean(axis=1, where=was_followed))
    for_winner = np.take_along_axis(np.where(was_followed, logs, -np.inf), odds.argmax(axis=1)[:, None, None], axis=2)
    return odds / odds.sum(axis=1, keepdims=True), for_winner[..., 0].argmax(axis=1)


def _reasons(
    features: np.ndarray, ranges: np.ndarray, used: np.ndarray, condition: Callable[[int, int, int], str]
) -> pa.Array:
    """For each row, the AND of the narrowest test that was used on each feature."""
    rows, tests = np.nonzero(used)
    is_narrowest = np.diff(rows * len(features) + features[tests], prepend=-1) != 0
    rows, tests = rows[is_narrowest], tests[is_narrowest]
    texts = pa.array(map(condition, features[tests].tolist(), *ranges[rows, tests].T.tolist()), pa.string())
    starts = rows.searchsorted(np.arange(len(used) + 1))
    return pc.if_else(used.any(axis=1), pc.binary_join(pa.ListArray.from_arrays(starts, texts), " AND "), "true")
