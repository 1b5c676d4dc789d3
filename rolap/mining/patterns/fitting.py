"""Training the pattern classifier: choosing its patterns, and fitting their weights and the single features'."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from rolap.mining.dense import Dense
from rolap.mining.levels import Levels
from rolap.mining.odds import probabilities
from rolap.mining.patterns.candidates import stratified
from rolap.mining.patterns.linear import inputs, matched
from rolap.mining.patterns.pattern import Pattern, matches, to_state
from rolap.mining.patterns.selection import best_patterns
from rolap.mining.regression import logistic
from rolap.mining.training import Examples
from rolap.progress import Progress

MOST_CELLS = 50_000_000
"""The weights are fitted on a sample of rows if there would be more numbers than this."""

_SCALES = (1.0, 0.3, 0.05)
"""The size expected of a pattern's weight. Less holds patterns back, as they were chosen to suit these very rows."""
_TRIAL_ROWS = 8000
_FEW_ROWS = 200


@dataclass(frozen=True)
class Wanted:
    min_support: float
    max_size: int
    max_patterns: int


def train(examples: Examples, wanted: Wanted, progress: Progress) -> tuple[dict[str, np.ndarray], int]:
    """From shuffled examples. Returns the state, and the number of rows that the weights were fitted on."""
    features, labels = examples.encoder.features, examples.labels
    levels, dense = Levels.fit(features, examples.columns), Dense.fit(features, examples.columns)
    codes, sizes = levels.encode(examples.columns), np.bincount(labels)
    most_rows = max(MOST_CELLS // (len(dense.sources) + wanted.max_patterns + len(sizes)), 10 * len(sizes))

    def weights_of(rows: np.ndarray) -> np.ndarray:
        """Each class of a sample weighs what it does in the whole table."""
        shares = examples.relative_weights * sizes / len(labels)
        return np.asarray(shares[labels[rows]] * len(rows) / np.bincount(labels[rows])[labels[rows]])

    def mined(rows: np.ndarray, done: float) -> dict[Pattern, int]:
        tell = partial(progress, "Mining patterns", done)
        return _patterns(
            levels, codes.take(rows, axis=1), labels[rows], examples.relative_weights[labels[rows]], wanted, tell
        )

    def matrix(rows: np.ndarray, patterns: dict[Pattern, int]) -> np.ndarray:
        is_match = matched(list(patterns), levels, codes.take(rows, axis=1))
        return inputs(dense, examples.take(rows).columns, is_match, np.float32)  # every step of the fit reads it all

    def fitted(matrix: np.ndarray, rows: np.ndarray, scale: float, done: float) -> np.ndarray:
        scales = np.ones(matrix.shape[1])
        scales[len(dense.sources) : -1] = scale
        return logistic(matrix, scales, labels[rows], weights_of(rows), partial(progress, "Fitting weights", done))

    scale = _SCALES[1]
    if len(labels) >= _FEW_ROWS and wanted.max_patterns:
        trial = stratified(labels, max(min(most_rows, _TRIAL_ROWS), 10 * len(sizes)))
        is_held_out = (np.arange(len(trial)) - labels[trial].searchsorted(labels[trial])) % 4 == 1
        seen, unseen = trial[~is_held_out], trial[is_held_out]
        patterns = mined(seen, 0)
        of_seen, of_unseen = matrix(seen, patterns), matrix(unseen, patterns)

        def loss(scale: float) -> float:
            shares = probabilities(of_unseen @ fitted(of_seen, seen, scale, 0.2))
            return -float(weights_of(unseen) @ np.log(shares[np.arange(len(unseen)), labels[unseen]] + 1e-9))

        scale = min(_SCALES, key=loss)

    rows, patterns = stratified(labels, most_rows), mined(np.arange(len(labels)), 0.5)
    counts = [np.bincount(labels.compress(matches(one, levels, codes)), minlength=len(sizes)) for one in patterns]
    state = {
        "weights": fitted(matrix(rows, patterns), rows, scale, 0.7),
        "classes": np.array(list(patterns.values()), np.int64),
        "counts": np.array(counts, np.int64).reshape(-1, len(sizes)),
        "class_sizes": sizes,
    }
    return state | levels.state | dense.state | to_state(list(patterns)), len(rows)


def _patterns(
    levels: Levels, codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, wanted: Wanted, tell: Callable[[], None]
) -> dict[Pattern, int]:
    """Each with its class. The classes have equal shares, and what one leaves goes to the smaller ones."""
    patterns: dict[Pattern, int] = {}
    classes = np.argsort(-np.bincount(labels), kind="stable").tolist()
    for done, label in enumerate(classes):
        tell()
        share = math.ceil((wanted.max_patterns - len(patterns)) / (len(classes) - done))
        best = best_patterns(levels, codes, labels == label, weights, wanted.min_support, wanted.max_size)
        patterns |= dict.fromkeys(islice((pattern for pattern in best if pattern not in patterns), share), label)
    return patterns
