"""Training the models that draw a boundary between each class and the rest: perceptrons and SVMs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from rolap.errors import MiningError
from rolap.mining.dense import Dense, centre_and_spread
from rolap.mining.networks.network import Network, by_class
from rolap.mining.odds import sharpness
from rolap.mining.threads import in_parallel, stoppably
from rolap.mining.training import Examples
from rolap.progress import Progress

MOST_KERNEL_ROWS = 100_000
"""For one boundary. The time grows with the square of the rows, and with the number of boundaries."""

_CALIBRATION_ROWS = 2000
_MOST_STEPS = 10_000_000

_Boundary = tuple[np.ndarray, float]  # weights and a bias


def perceptron(examples: Examples, options: Mapping[str, Any], progress: Progress) -> Network:
    dense, matrix = _inputs(examples)
    weights = examples.relative_weights[examples.labels]
    learning = {"loss": "perceptron", "penalty": None, "learning_rate": "constant", "eta0": options["learning_rate"]}

    def boundary(is_member: np.ndarray) -> _Boundary:
        # The last weights are right if a plane can part the classes. If none can they wander, and their mean is best.
        mean, last = (
            SGDClassifier(**learning, max_iter=options["epochs"], tol=None, shuffle=False, average=average).fit(
                matrix, is_member, sample_weight=weights
            )
            for average in (True, False)
        )
        best = last if mean.score(matrix, is_member) < last.score(matrix, is_member) == 1 else mean
        return best.coef_[0], best.intercept_[0]

    return _calibrated(Network(dense, [_layer(boundary, _memberships(examples), progress)], options), examples, matrix)


def svm(examples: Examples, options: Mapping[str, Any], progress: Progress) -> Network:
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
    if is_regression:
        centre, spread = centre_and_spread(np.sort(examples.labels))
        standardized = (examples.labels - centre) / spread
        layer = spread * _layer(partial(_margin, matrix, None, options), [standardized], progress)
        layer[-1] += centre
    else:
        weights = examples.relative_weights[examples.labels]
        layer = _layer(partial(_margin, matrix, weights, options), _memberships(examples), progress)
    if is_linear:
        network = Network(dense, [layer], options)
    else:
        supports = layer[:-1].any(axis=1)
        network = Network(dense, [layer[np.append(supports, True)]], options, matrix[supports])
    return network if is_regression else _calibrated(network, examples, matrix)


def _margin(
    matrix: np.ndarray, weights: np.ndarray | None, options: Mapping[str, Any], wanted: np.ndarray
) -> _Boundary:
    """A linear SVM has a weight for each column, and one with a kernel for each row."""
    settings = {"C": options["c"]}
    if options["regression"]:
        settings["epsilon"] = options["epsilon"]
    if options["kernel"] == "linear":  # the primal solver draws no random numbers, which its threads would share
        linear = partial(LinearSVR, loss="squared_epsilon_insensitive") if options["regression"] else LinearSVC
        fitted = linear(dual=False, **settings).fit(matrix, wanted, weights)
        return fitted.coef_.ravel(), fitted.intercept_[0]
    settings |= {"gamma": options["gamma"], "degree": options["degree"], "coef0": 1, "max_iter": _MOST_STEPS}
    kernel = "poly" if options["kernel"] == "polynomial" else "rbf"
    try:
        fitted = (SVR if options["regression"] else SVC)(kernel=kernel, **settings).fit(matrix, wanted, weights)
    except ValueError as error:
        raise MiningError("The kernel's values overflowed. Give a lower gamma or degree.") from error
    by_row = np.zeros(len(matrix))
    by_row[fitted.support_] = fitted.dual_coef_[0]
    return by_row, fitted.intercept_[0]


def _inputs(examples: Examples) -> tuple[Dense, np.ndarray]:
    dense = Dense.fit(examples.encoder.features, examples.columns)
    return dense, np.ascontiguousarray(dense.matrix(examples.columns))


def _memberships(examples: Examples) -> list[np.ndarray]:
    return [examples.labels == label for label in range(examples.classes == 2, examples.classes)]


def _layer(boundary: Callable[[np.ndarray], _Boundary], targets: list[np.ndarray], progress: Progress) -> np.ndarray:
    found = stoppably(lambda: list(in_parallel(boundary, targets)), "Training", progress)
    return np.column_stack([np.append(weights, bias) for weights, bias in found])


def _calibrated(network: Network, examples: Examples, matrix: np.ndarray) -> Network:
    scores, labels = by_class(network.outputs(matrix[:_CALIBRATION_ROWS])), examples.labels[:_CALIBRATION_ROWS]
    return replace(network, sharpness=sharpness(scores, labels, examples.class_weights[labels]))
