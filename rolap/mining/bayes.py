"""Naive Bayes with Gaussian or binned estimates. The kernel estimates are those of `lazy.bayes`.

Every feature has a table of counts by level and class. The levels are a category's codes, or a number's bins and NULL.
A Gaussian has one bin, and its density besides.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining import bins
from rolap.mining.conditions import among, in_bins
from rolap.mining.dense import centre_and_spread
from rolap.mining.features import Encoded
from rolap.mining.lazy import bayes as kernel_bayes
from rolap.mining.levels import histogram
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.odds import probabilities
from rolap.mining.training import Examples
from rolap.progress import Progress

_LEAST_DEVIATION = 0.01
"""Of a class, as a share of that of all rows. A class that is constant would otherwise rule out all other values."""


def train(examples: Examples, is_binned: bool, most_bins: int | None, progress: Progress) -> dict[str, np.ndarray]:
    """Sums here follow the order of the rows, so they should come shuffled."""
    labels, classes = examples.labels, examples.classes
    priors = np.bincount(labels) * examples.class_weights
    state = {"priors": priors / priors.sum()}
    for at, (feature, column) in enumerate(zip(examples.encoder.features, examples.columns, strict=True)):
        progress("Counting", at / len(examples.columns))
        levels = feature.codes
        if feature.is_number:
            if is_binned:
                edges = bins.equal_frequency(column, most_bins) if most_bins else bins.by_entropy(column, labels)
            else:
                edges, state[f"bell_{at}"] = np.zeros(0), _bell(column, labels, classes)
            state[f"edges_{at}"], levels, column = edges, len(edges) + 2, bins.bin_numbers(column, edges)
        state[f"counts_{at}"] = histogram(column, levels, labels, classes)
    return state


def predictor(model: Model) -> Predictor:
    if model.options["estimate"] == "kernel":
        return kernel_bayes.predictor(model)
    state = model.state
    with np.errstate(divide="ignore"):
        tables = [np.log(_likelihoods(model, at)).T.copy() for at in range(len(model.encoder.features))]

    def predict(columns: Encoded) -> Guess:
        scores = np.log(state["priors"])[:, None].repeat(len(columns[0]), axis=1)  # NumPy is quick along long rows
        for at, (column, table) in enumerate(zip(columns, tables, strict=True)):
            levels = bins.bin_numbers(column, state[f"edges_{at}"]) if f"edges_{at}" in state else column
            scores += table.take(levels, axis=1)
            if f"bell_{at}" in state and state[f"bell_{at}"][1].all():
                means, deviations = state[f"bell_{at}"][..., None]
                with np.errstate(over="ignore"):
                    distances = np.clip((column - means) / deviations, -1e100, 1e100)
                scores -= np.where(np.isnan(column), 0, np.square(distances) / 2 + np.log(deviations))
        return Guess(probabilities(scores.T))

    return predict


def weights(model: Model) -> pa.Table:
    if model.options["estimate"] == "kernel":
        raise MiningError("Kernel estimates have no weights to show. Train with estimate := 'binned' or 'gaussian'.")
    names, values = zip(*_terms(model), strict=True)
    numbers = np.hstack(values)
    columns = {"feature": np.repeat(names, len(model.target.categories)), "class": model.target.categories * len(names)}
    measures = (pa.array(row, mask=np.isnan(row)) for row in numbers)
    return pa.table(columns | dict(zip(("weight", "mean", "deviation"), measures, strict=True)))


def _bell(column: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's mean and sample deviation, or those of all rows if it has too few. A constant has no deviation."""
    is_known = ~np.isnan(column)
    centre, spread = centre_and_spread(np.sort(column[is_known]))
    values, labels = (column[is_known] - centre) / spread, labels[is_known]
    sizes = np.bincount(labels, minlength=classes)
    means = np.bincount(labels, values, classes) / np.maximum(sizes, 1)
    variances = np.bincount(labels, np.square(values - means[labels]), classes) / np.maximum(sizes - 1, 1)
    deviations = np.where(sizes > 1, np.maximum(np.sqrt(variances), _LEAST_DEVIATION), 1) * values.any()
    return np.array([centre + means * spread, deviations * spread])


def _likelihoods(model: Model, at: int) -> np.ndarray:
    """The chance of each level in each class. A level that training never met says nothing: it is 1 for all."""
    counts = model.state[f"counts_{at}"]
    was_met = counts.any(axis=1, keepdims=True)
    smoothed = (counts + model.options["smoothing"]) * was_met
    return np.where(was_met, smoothed / smoothed.sum(axis=0), 1)


def _terms(model: Model) -> Iterator[tuple[str, np.ndarray]]:
    """Names, each with its weight, mean and deviation by class."""
    blank = np.full(len(model.target.categories), np.nan)
    yield "(prior)", np.array([model.state["priors"], blank, blank])
    for at, feature in enumerate(model.encoder.features):
        likelihoods, bell, edges = _likelihoods(model, at), *map(model.state.get, (f"bell_{at}", f"edges_{at}"))
        for level in np.flatnonzero(model.state[f"counts_{at}"].any(axis=1)).tolist():
            if bell is not None and level == 0:
                yield feature.name, np.array([likelihoods[level], *bell])
            else:
                name = among(feature, [level]) if edges is None else in_bins(feature, edges, level, level)
                yield name, np.array([likelihoods[level], blank, blank])
