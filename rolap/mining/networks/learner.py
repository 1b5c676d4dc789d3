"""Putting a perceptron, a neural network or an SVM to use."""

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.features import Encoded
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.networks.network import Network, by_class
from rolap.mining.odds import probabilities

_BIAS = "(bias)"


def predictor(model: Model) -> Predictor:
    network = Network.of_state(model.state, model.options)

    def predict(columns: Encoded) -> Guess:
        outputs = network.outputs(network.dense.matrix(columns))
        return Guess(outputs[:, 0] if model.target.is_number else probabilities(network.sharpness * by_class(outputs)))

    return predict


def weights(model: Model) -> pa.Table:
    network = Network.of_state(model.state, model.options)
    if network.vectors is not None:
        raise MiningError("An SVM has a weight for each feature only with kernel := 'linear'.")
    inputs, tables = network.dense.names(model.encoder.features), []
    for number, scaled in enumerate(network.layers, 1):
        layer = _in_own_units(scaled, network) if number == 1 else scaled
        units = range(1, layer.shape[1] + 1)
        is_output = number == len(network.layers) and not model.target.is_number
        classes = model.target.categories[-len(units) :] if is_output else [None] * len(units)
        columns = {
            "feature": [*inputs, _BIAS] * len(units),
            "class": pa.array(classes, pa.string()).take(np.arange(len(units)).repeat(len(layer))),
            "weight": layer.T.ravel(),
            "scaled_weight": scaled.T.ravel(),
        }
        if model.algorithm == "neural_network":
            columns["layer"] = np.full(layer.size, number, np.int32)
            columns["unit"] = np.array(units, np.int32).repeat(len(layer))
        tables.append(pa.table(columns))
        inputs = [f"(unit {unit})" for unit in units]
    return pa.concat_tables(tables)


def _in_own_units(layer: np.ndarray, network: Network) -> np.ndarray:
    slopes = layer[:-1] / network.dense.spreads[:, None]
    return np.vstack([slopes, layer[-1] - network.dense.centres @ slopes])
