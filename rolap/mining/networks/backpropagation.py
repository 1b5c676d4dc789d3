"""Training a neural network, an epoch at a time, until one of four rules says to stop."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from rolap.errors import MiningError
from rolap.mining.dense import Dense
from rolap.mining.networks.network import ACTIVATIONS, Activation, Network, by_class
from rolap.mining.odds import log_losses
from rolap.mining.threads import one_thread, spans
from rolap.mining.training import Examples
from rolap.progress import Progress

MOST_WEIGHTS = 10_000_000

_BATCH = 200
_WORK_AT_ONCE = 200_000_000  # rows times weights, between reports of progress
_PATIENCE = 300  # batches, or three epochs if that is more
_MOMENTUM, _ADAM_MEMORY = 0.9, 0.999


def train(examples: Examples, options: Mapping[str, Any], progress: Progress) -> tuple[Network, str]:
    """The network, and why its training stopped."""
    dense = Dense.fit(examples.encoder.features, examples.columns)
    widths = [len(dense.sources), *options["hidden"], examples.classes]
    size = sum(map(math.prod, pairwise(widths)))
    if size > MOST_WEIGHTS:
        raise MiningError(f"The network would have {size:,} weights, and the limit is {MOST_WEIGHTS:,}. Shrink hidden.")
    matrix, random = dense.matrix(examples.columns), np.random.RandomState(options["seed"])
    descent = _Descent(widths, options, min(_BATCH / len(matrix), 1), random)
    network = Network(dense, descent.layers, options)
    patience = max(3, _PATIENCE // math.ceil(len(matrix) / _BATCH))
    best, best_epoch, previous, reason = math.inf, 0, None, "that is the limit"
    # Batches are too small for threads to help, and sums would depend on their number.
    with one_thread(), np.errstate(all="ignore"):
        for epoch, loss in enumerate(_epochs(descent, examples, matrix, size, random, progress), 1):
            weights = descent.weights
            if not np.isfinite(weights).all():
                raise MiningError("The network's weights grew without bound. Give a lower learning_rate.")
            if loss < best - options["min_improvement"]:
                best, best_epoch = loss, epoch
            if options["target_error"] is not None and _error(network, matrix, examples) <= options["target_error"]:
                reason = "the error reached its target"
            elif options["min_improvement"] and epoch - best_epoch >= patience:
                reason = "the error had stopped falling"
            elif previous is not None and abs(weights - previous).max() < options["min_weight_change"]:
                reason = "the weights had stopped changing"
            else:
                previous = weights.copy()
                continue
            break
    return network, f"Training stopped after epoch {epoch:,}: {reason}."


class _Descent:
    """The steps of scikit-learn's MLPClassifier, whose checks take ten times as long as a small batch does.

    A signal is by unit and row, with a last unit of ones for the bias. `weights` has all the layers end to end.
    """

    def __init__(
        self, widths: list[int], options: Mapping[str, Any], batch_share: float, random: np.random.RandomState
    ) -> None:
        shapes = [(inputs + 1, units) for inputs, units in pairwise([*widths[:-1], widths[-1] - (widths[-1] == 2)])]
        scale = 2 if options["activation"] == "sigmoid" else 6  # Glorot and Bengio's
        bounds = [math.sqrt(scale / (sum(shape) - 1)) for shape in shapes]
        drawn = [random.uniform(-bound, bound, math.prod(shape)) for bound, shape in zip(bounds, shapes, strict=True)]
        self.weights, ends = np.concatenate(drawn), np.cumsum(list(map(len, drawn)))[:-1]
        self.layers = list(map(np.reshape, np.split(self.weights, ends), shapes))
        is_decayed = np.concatenate([np.arange(inputs * units) < (inputs - 1) * units for inputs, units in shapes])
        self.options, self._decays = options, options["decay"] * batch_share * is_decayed
        self._activation: Activation = ACTIVATIONS[options["activation"]]
        self._steps, self._velocity, self._squares = 0, np.zeros(len(self.weights)), np.zeros(len(self.weights))

    def learn(self, inputs: np.ndarray, wanted: np.ndarray, row_weights: np.ndarray) -> float:
        """Take a step on one batch, and return its mean loss. `wanted` is by class and row."""
        signals = [inputs]
        for layer in self.layers[:-1]:
            signals.append(np.concatenate([self._activation.signal(layer.T @ signals[-1]), inputs[-1:]]))
        scores, units = np.zeros(wanted.shape), self.layers[-1].shape[1]
        scores[-units:] = self.layers[-1].T @ signals[-1]
        losses, errors = log_losses(scores, wanted)

        errors, slopes = errors[-units:] * row_weights, []
        for layer, signal in zip(self.layers[::-1], signals[::-1], strict=True):
            slopes.append((signal @ errors.T).ravel())
            if signal is not inputs:
                errors = np.dot(layer[:-1], errors) * self._activation.slope(signal[:-1])
        decay, total = self._decays * self.weights, row_weights.sum()
        loss = (losses @ row_weights + decay @ self.weights / 2) / total
        self.weights -= self.options["learning_rate"] * self._step((np.concatenate(slopes[::-1]) + decay) / total)
        return float(loss)

    def _step(self, slopes: np.ndarray) -> np.ndarray:
        self._steps += 1
        self._velocity = _MOMENTUM * self._velocity + slopes
        if self.options["optimizer"] == "sgd":  # with Nesterov's momentum
            return np.asarray(_MOMENTUM * self._velocity + slopes)
        self._squares = _ADAM_MEMORY * self._squares + (1 - _ADAM_MEMORY) * slopes * slopes
        unbiased = (1 - _MOMENTUM) * math.sqrt(1 - _ADAM_MEMORY**self._steps) / (1 - _MOMENTUM**self._steps)
        return np.asarray(unbiased * self._velocity / (np.sqrt(self._squares) + 1e-8))


def _epochs(
    descent: _Descent,
    examples: Examples,
    matrix: np.ndarray,
    size: int,
    random: np.random.RandomState,
    progress: Progress,
) -> Iterator[float]:
    """The mean loss during each epoch."""
    rows, epochs, classes = len(matrix), descent.options["epochs"], np.arange(examples.classes)[:, None]
    inputs, weights = np.ones((rows, matrix.shape[1] + 1)), examples.relative_weights
    inputs[:, :-1] = matrix
    pieces = spans(rows, max(_WORK_AT_ONCE // max(size, 5000) // _BATCH, 1) * _BATCH)
    for epoch in range(epochs):
        loss = 0.0
        for start, end in pieces:
            progress(f"Epoch {epoch + 1:,}", (epoch + start / rows) / epochs)
            order = start + random.permutation(end - start)
            for first in range(0, len(order), _BATCH):
                labels = examples.labels[batch := order[first : first + _BATCH]]
                loss += descent.learn(inputs.take(batch, axis=0).T, labels == classes, weights[labels]) * len(batch)
        yield loss / rows


def _error(network: Network, matrix: np.ndarray, examples: Examples) -> float:
    return float((by_class(network.outputs(matrix)).argmax(axis=1) != examples.labels).mean())
