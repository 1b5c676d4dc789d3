"""Training the models that draw a boundary between each class and the rest: perceptrons and SVMs."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rolap.errors import MiningError
from rolap.mining.dense import Dense, centre_and_spread
from rolap.mining.networks.network import Kernel, Network, by_class
from rolap.mining.odds import sharpness
from rolap.mining.threads import in_parallel, stoppably
from rolap.mining.training import Examples
from rolap.progress import Progress

MOST_KERNEL_ROWS = 100_000
"""For one boundary. The time grows with the square of the rows, and with the number of boundaries."""

_CALIBRATION_ROWS = 2000
_MOST_AT_ONCE = 20  # linear boundaries: fitted together, each takes more steps the more there are


def perceptron(examples: Examples, options: Mapping[str, Any], progress: Progress) -> Network:
    from rolap.mining.networks.perceptron import learn

    (dense, matrix), sides = _inputs(examples), _sides(examples)
    steps = options["learning_rate"] * examples.relative_weights[examples.labels]
    columns = [
        learn(matrix, steps * signs, options["epochs"], partial(progress, "Training", done / len(sides)))
        for done, signs in enumerate(sides)
    ]
    return _calibrated(Network(dense, [np.column_stack(columns)], options), examples, matrix)


def svm(examples: Examples, options: Mapping[str, Any], progress: Progress) -> tuple[Network, bool]:
    """The network, and whether its training settled."""
    is_linear, is_regression = options["kernel"] == "linear", options["regression"]
    boundaries = examples.classes if examples.classes > 2 else 1
    if not is_linear and len(examples.labels) > (most := int(MOST_KERNEL_ROWS / boundaries**0.5)):
        raise MiningError(
            f"An SVM with a kernel takes at most {most:,} rows{f' of {boundaries} classes' * (boundaries > 1)}."
            " Give kernel := 'linear', take some rows with USING SAMPLE, or try neural_network."
        )
    dense, matrix = _inputs(examples)
    if not is_linear:
        options = {**options, "gamma": options["gamma"] or 1 / (matrix.shape[1] * matrix.var() or 1)}
    linear = _linear_layer if boundaries <= _MOST_AT_ONCE else _separate_linear_layer
    fit = partial(linear if is_linear else _kernel_layer, matrix, options, progress)
    if is_regression:
        centre, spread = centre_and_spread(np.sort(examples.labels))
        layer, is_settled = fit([(examples.labels - centre) / spread], np.ones(len(matrix)))
        layer *= spread
        layer[-1] += centre
    else:
        layer, is_settled = fit(_sides(examples), examples.relative_weights[examples.labels])
    if is_linear:
        network = Network(dense, [layer], options)
    else:
        supports = layer[:-1].any(axis=1)
        network = Network(dense, [layer[np.append(supports, True)]], options, matrix[supports])
    return network if is_regression else _calibrated(network, examples, matrix), is_settled


def _linear_layer(
    matrix: np.ndarray, options: Mapping[str, Any], progress: Progress, targets: list[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, bool]:
    from rolap.mining.regression import fit

    wanted, epsilon = np.array(targets), options["epsilon"]

    def loss(scores: np.ndarray, piece: slice) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - wanted[:, piece]
        if options["regression"]:
            errors -= errors.clip(-epsilon, epsilon)
        else:
            errors *= errors * wanted[:, piece] < 0  # only within the margin
        return np.einsum("ur,ur->r", errors, errors), 2 * errors

    matrix = np.hstack([matrix, np.ones((len(matrix), 1))], dtype=np.float32)  # every step reads it all
    # Only a rare class's rows pull on its boundary, so the mean slope is slight long before that is in place.
    shares = (np.average(side == sign, weights=weights) for side in targets for sign in (1, -1))
    rarest = 1 if options["regression"] else min(shares)
    tolerance, tell = min(1e-4, rarest / 500), partial(progress, "Training", 0)
    return fit(matrix, len(wanted), loss, options["c"] * weights, np.ones(matrix.shape[1]), tolerance, tell)


def _separate_linear_layer(
    matrix: np.ndarray, options: Mapping[str, Any], progress: Progress, targets: list[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, bool]:
    """By LIBLINEAR, which can be stopped only between boundaries."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    def boundary(wanted: np.ndarray) -> Any:
        # The primal solver draws no random numbers, which its threads would share.
        return LinearSVC(dual=False, C=options["c"]).fit(matrix, wanted, weights)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = stoppably(lambda: list(in_parallel(boundary, targets)), "Training", progress)
    layer = np.column_stack([np.append(one.coef_, one.intercept_) for one in fitted])
    return layer, all(one.n_iter_ < one.max_iter for one in fitted)


def _kernel_layer(
    matrix: np.ndarray, options: Mapping[str, Any], progress: Progress, targets: list[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, bool]:
    """It has a weight for each row."""
    from rolap.mining.networks.dual import solve

    columns, settled = [], []
    for done, wanted in enumerate(targets):
        if options["regression"]:  # a row has one weight to pull the fit up, and another to pull it down
            rows, signs = np.vstack([matrix, matrix]), np.repeat([[1.0], [-1.0]], len(matrix), axis=1)
            aims = wanted - options["epsilon"] * signs
        else:
            rows, signs, aims = matrix, wanted, wanted.astype(float)
        bounds, tell = options["c"] * weights * signs, partial(progress, "Training", done / len(targets))
        found, bias, is_settled = solve(Kernel(options), rows, aims.ravel(), bounds.ravel(), tell)
        columns.append(np.append(found.reshape(-1, len(matrix)).sum(axis=0), bias))
        settled.append(is_settled)
    return np.column_stack(columns), all(settled)


def _inputs(examples: Examples) -> tuple[Dense, np.ndarray]:
    dense = Dense.fit(examples.encoder.features, examples.columns)
    return dense, np.ascontiguousarray(dense.matrix(examples.columns))


def _sides(examples: Examples) -> list[np.ndarray]:
    """For each boundary, 1 for the rows of its class and -1 for the rest."""
    classes = range(examples.classes == 2, examples.classes)
    return [np.where(examples.labels == label, np.int8(1), np.int8(-1)) for label in classes]


def _calibrated(network: Network, examples: Examples, matrix: np.ndarray) -> Network:
    scores, labels = by_class(network.outputs(matrix[:_CALIBRATION_ROWS])), examples.labels[:_CALIBRATION_ROWS]
    return replace(network, sharpness=sharpness(scores, labels, examples.class_weights[labels]))
