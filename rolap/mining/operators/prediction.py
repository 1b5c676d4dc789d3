"""Putting a model to use."""

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.model import Guess, Model
from rolap.mining.registry import operator
from rolap.mining.tables import Rowwise, with_sql_types


@operator()
def predict(model: pa.Table, data: pa.Table) -> Rowwise:
    """The input, plus each row's `prediction`, its `probability`, and `probabilities`, a map by class.

    A model of rules adds a `reason`. A regression gives only the `prediction`. The rows stream through, so there may be
    any number of them.
    """
    trained = Model.of_table(model)
    reads = trained.encoder.columns_in(data)
    predictor = trained.learner.predictor(trained)
    classes = pa.array(trained.target.categories, pa.string())

    def apply(batch: pa.Table) -> pa.Table:
        guess = predictor(trained.encoder.encode(batch))
        if trained.target.is_number:
            return pa.table({"prediction": guess.scores})
        kind = trained.target_type
        return with_sql_types(_classified(guess, classes), prediction=kind, probabilities=f"MAP({kind}, DOUBLE)")

    return Rowwise(reads, apply)


@operator()
def model_rules(model: pa.Table) -> pa.Table:
    """A model's rules, each with a condition in SQL.

    Returns `rule`, `condition` and `prediction`; the `count` of the training rows that the rule covers and their share
    of all, its `support`; and its `confidence`, the share of those that it gets right.
    """
    return _shown(model, "rules")


@operator()
def model_tree(model: pa.Table) -> pa.Table:
    """A tree's nodes, from the root down, which the shell draws as a tree.

    Returns `node` and `parent`; the `condition` that leads there from the parent; the node's `prediction`; its `size`,
    in training rows; and its `confidence`, the share of those that it gets right.
    """
    return _shown(model, "tree")


@operator()
def model_weights(model: pa.Table) -> pa.Table:
    """The weights that a model has learned.

    Returns `feature`, `class` and `weight`. Each trainer's entry says what they mean, and what other columns it adds.
    """
    return _shown(model, "weights")


def _shown(model: pa.Table, part: str) -> pa.Table:
    trained = Model.of_table(model)
    if not hasattr(trained.learner, part):
        others = [f" Try model_{other}." for other in ("rules", "weights") if hasattr(trained.learner, other)]
        raise MiningError(f"A {trained.algorithm} model has no {part}.{''.join(others)}")
    shown = getattr(trained.learner, part)(trained)
    return with_sql_types(shown, **dict.fromkeys(("prediction", "class"), trained.target_type))


def _classified(guess: Guess, classes: pa.Array) -> pa.Table:
    scores = np.asarray(guess.scores, np.float64)
    best = scores.argmax(axis=1)
    probability = scores[np.arange(len(scores)), best]
    has_none = probability == 0
    every_class = classes.take(np.tile(np.arange(len(classes)), len(scores)))
    offsets = np.arange(len(scores) + 1, dtype=np.int32) * len(classes)
    columns = {
        "prediction": classes.take(pa.array(best, mask=has_none)),
        "probability": pa.array(probability, mask=has_none),
        "probabilities": pa.MapArray.from_arrays(offsets, every_class, scores.ravel()),
    }
    return pa.table(columns if guess.reasons is None else columns | {"reason": guess.reasons})
