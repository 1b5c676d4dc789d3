"""Putting the pattern classifier to use: a logistic regression on the single features and on patterns."""

import numpy as np
import pyarrow as pa

from rolap.mining.dense import Dense
from rolap.mining.features import Encoded
from rolap.mining.levels import Levels
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.odds import probabilities
from rolap.mining.patterns.pattern import Pattern, condition, matches, of_state
from rolap.mining.shown import rule_table, weight_table


def predictor(model: Model) -> Predictor:
    levels, dense = Levels.of_state(model.encoder.features, model.state), Dense.of_state(model.state)
    patterns, fitted, classes = of_state(model.state), model.state["weights"], model.state["classes"]
    strongest = np.argsort(-fitted[len(dense.sources) + np.arange(len(patterns)), classes], kind="stable")
    reasons = pa.array([*(condition(patterns[at], levels) for at in strongest), None], pa.string())

    def predict(columns: Encoded) -> Guess:
        is_match = matched(patterns, levels, levels.encode(columns))
        shares = probabilities(inputs(dense, columns, is_match) @ fitted)
        agrees = (is_match & (classes == shares.argmax(axis=1)[:, None]))[:, strongest]
        return Guess(shares, reasons.take(np.column_stack([agrees, np.ones(len(agrees), bool)]).argmax(axis=1)))

    return predict


def rules(model: Model) -> pa.Table:
    state = model.state
    return rule_table(model, _conditions(model), state["classes"], state["counts"], state["class_sizes"].sum())


def weights(model: Model) -> pa.Table:
    dense, scaled = Dense.of_state(model.state), model.state["weights"]
    names = [*dense.names(model.encoder.features), *_conditions(model)]
    return weight_table(names, model.target.categories, dense.in_own_units(scaled), scaled)


def inputs(dense: Dense, columns: Encoded, is_match: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """By row: the single features, the patterns, and 1 for the bias."""
    return np.concatenate([dense.matrix(columns).T, is_match.T, np.ones((1, len(is_match)))], dtype=dtype).T


def matched(patterns: list[Pattern], levels: Levels, codes: np.ndarray) -> np.ndarray:
    """By row and pattern."""
    return np.array([matches(one, levels, codes) for one in patterns], bool).reshape(len(patterns), codes.shape[1]).T


def _conditions(model: Model) -> list[str]:
    levels = Levels.of_state(model.encoder.features, model.state)
    return [condition(pattern, levels) for pattern in of_state(model.state)]
