"""Putting a model to use."""

import numpy as np
import pyarrow as pa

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
