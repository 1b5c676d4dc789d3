"""Training a neural network, an epoch at a time, until one of four rules says to stop."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from rolap.errors import MiningError
from rolap.mining.dense import Dense
from rolap.mining.networks.network import Network, by_class
from rolap.mining.threads import spans
from rolap.mining.training import Examples
from rolap.progress import Progress

MOST_WEIGHTS = 10_000_000

_BATCH = 200
_WORK_AT_ONCE = 200_000_000  # rows times weights, between reports of progress
_PATIENCE = 300  # batches, or three epochs if that is more


def train(examples: Examples, options: Mapping[str, Any], progress: Progress) -> tuple[Network, str]:
    """The network, and why its training stopped."""
    dense = Dense.fit(examples.encoder.features, examples.columns)
    widths = [len(dense.sources), *options["hidden"], examples.classes]
    size = sum(map(math.prod, pairwise(widths)))
    if size > MOST_WEIGHTS:
        raise MiningError(f"The network would have {size:,} weights, and the limit is {MOST_WEIGHTS:,}. Shrink hidden.")
    matrix = np.ascontiguousarray(dense.matrix(examples.columns))
    patience = max(3, _PATIENCE // math.ceil(len(matrix) / _BATCH))
    best, best_epoch, previous, reason = math.inf, 0, None, "that is the limit"
    # Batches are too small for threads to help, and sums would depend on their number.
    with threadpool_limits(1), config_context(assume_finite=True, skip_parameter_validation=True):
        for epoch, (layers, loss) in enumerate(_epochs(examples, matrix, options, size, progress), 1):
            network, weights = Network(dense, layers, options), np.concatenate([layer.ravel() for layer in layers])
            if loss < best - options["min_improvement"]:
                best, best_epoch = loss, epoch
            if options["target_error"] is not None and _error(network, matrix, examples) <= options["target_error"]:
                reason = "the error reached its target"
            elif options["min_improvement"] and epoch - best_epoch >= patience:
                reason = "the error had stopped falling"
            elif previous is not None and abs(weights - previous).max() < options["min_weight_change"]:
                reason = "the weights had stopped changing"
            else:
                previous = weights
                continue
            break
    return network, f"Training stopped after epoch {epoch:,}: {reason}."


def _epochs(
    examples: Examples, matrix: np.ndarray, options: Mapping[str, Any], size: int, progress: Progress
) -> Iterator[tuple[list[np.ndarray], float]]:
    """The layers after each epoch, and the mean loss during it."""
    rows, weights = len(matrix), examples.relative_weights[examples.labels]
    trainer = MLPClassifier(
        options["hidden"],
        activation="logistic" if options["activation"] == "sigmoid" else options["activation"],
        solver=options["optimizer"],
        learning_rate_init=options["learning_rate"],
        alpha=options["decay"] * min(_BATCH / rows, 1),  # which scikit-learn charges in every batch
        random_state=np.random.RandomState(options["seed"]),
    )
    pieces = spans(rows, max(_WORK_AT_ONCE // max(size, 5000) // _BATCH, 1) * _BATCH)
    for epoch in range(options["epochs"]):
        loss = 0.0
        for start, end in pieces:
            progress(f"Epoch {epoch + 1:,}", (epoch + start / rows) / options["epochs"])
            piece = slice(start, end)
            try:
                with np.errstate(all="ignore"):
                    trainer.partial_fit(matrix[piece], examples.labels[piece], weights[piece], range(examples.classes))
            except ValueError as error:
                raise MiningError("The network's weights grew without bound. Give a lower learning_rate.") from error
            loss += trainer.loss_ * (end - start) / rows
        yield [np.vstack(parts) for parts in zip(trainer.coefs_, trainer.intercepts_, strict=True)], loss


def _error(network: Network, matrix: np.ndarray, examples: Examples) -> float:
    return float((by_class(network.outputs(matrix)).argmax(axis=1) != examples.labels).mean())
