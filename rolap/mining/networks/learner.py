"""Putting a perceptron, a neural network or an SVM to use."""

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.features import Encoded
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.networks.network import Network, by_class
from rolap.mining.odds import probabilities
from rolap.mining.shown import weight_table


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
        layer = network.dense.in_own_units(scaled) if number == 1 else scaled
        units = range(1, layer.shape[1] + 1)
        is_output = number == len(network.layers) and not model.target.is_number
        classes = model.target.categories[-len(units) :] if is_output else [None] * len(units)
        table = weight_table(inputs, classes, layer, scaled)
        if model.algorithm == "neural_network":
            table = table.append_column("layer", [np.full(layer.size, number, np.int32)])
            table = table.append_column("unit", [np.array(units, np.int32).repeat(len(layer))])
        tables.append(table)
        inputs = [f"(unit {unit})" for unit in units]
    return pa.concat_tables(tables)
