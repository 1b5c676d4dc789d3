"""What a model said of some rows beside what is true of them, and the measures of how well the two agree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rolap.mining.features import Feature
from rolap.mining.model import Model
from rolap.mining.tables import with_sql_types
from rolap.mining.threads import in_parallel, spans
from rolap.progress import Progress

_BATCH = 2048
_METRICS = pa.schema({"metric": pa.string(), "class": pa.string(), "value": pa.float64()})

_Metric = tuple[str, str | None, float]


def scores_of(model: Model, data: pa.Table, target: Feature, progress: Progress) -> np.ndarray:
    """Each row's probabilities of the classes of `target`, which has all the model's and maybe more. Or its value."""
    predictor, columns = model.learner.predictor(model), model.encoder.encode(data)
    batches = spans(len(data), _BATCH)
    parts = []
    for guess in in_parallel(lambda span: predictor([column[slice(*span)] for column in columns]), batches):
        parts.append(guess.scores)
        progress("Predicting", len(parts) / len(batches))
    if target.is_number:
        return np.concatenate(parts)
    scores = np.zeros((len(data), len(target.categories)))
    scores[:, [target.categories.index(name) for name in model.target.categories]] = np.concatenate(parts)
    return scores


@dataclass(frozen=True)
class Outcomes:
    target: Feature
    target_type: str
    truth: np.ndarray  # codes of the target's classes, or numbers
    scores: np.ndarray
    unlabelled: int  # the rows that could not be judged

    def metrics(self) -> pa.Table:
        found = [*(self._errors() if self.target.is_number else self._rates()), ("rows", None, len(self.truth))]
        found += [("rows_without_target", None, self.unlabelled)] * bool(self.unlabelled)
        rows = [(metric, name, None if math.isnan(value) else float(value)) for metric, name, value in found]
        table = pa.table(list(zip(*rows, strict=True)), schema=_METRICS)
        return with_sql_types(table, **{"class": self.target_type})

    def confusion(self) -> pa.Table:
        counts, names = self._counts(), pa.array([*self.target.categories, None], pa.string())
        # Every pair of classes has a row, so that a PIVOT has no gaps.
        actual, predicted = np.nonzero(counts + (np.arange(len(names)) < len(counts)))
        columns = {"actual": names.take(actual), "predicted": names.take(predicted), "count": counts[actual, predicted]}
        return with_sql_types(pa.table(columns), actual=self.target_type, predicted=self.target_type)

    def _counts(self) -> np.ndarray:
        """Actual classes by predicted ones, with a last column for no prediction."""
        classes = len(self.target.categories)
        predicted = np.where(self.scores.any(axis=1), self.scores.argmax(axis=1), classes)
        return np.bincount(self.truth * (classes + 1) + predicted, minlength=classes * (classes + 1)).reshape(
            classes, -1
        )

    def _rates(self) -> Iterator[_Metric]:
        counts = self._counts()
        right, actual, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)[:-1]
        yield "accuracy", None, right.sum() / len(self.truth)
        with np.errstate(invalid="ignore"):
            by_class = {
                "precision": right / predicted,
                "recall": right / actual,
                "f1": 2 * right / (actual + predicted),
                "roc_area": np.array([_roc_area(own, self.truth == code) for code, own in enumerate(self.scores.T)]),
            }
        for metric, values in by_class.items():
            # A class that is never predicted has no precision, but leaving it out would flatter the mean.
            counted = np.nan_to_num(values) if metric == "precision" else values
            yield metric, None, counted[actual > 0].mean()
            yield from ((metric, name, value) for name, value in zip(self.target.categories, values, strict=True))

    def _errors(self) -> Iterator[_Metric]:
        errors, truth = np.sort(abs(self.scores - self.truth)), np.sort(self.truth)  # so sums ignore the rows' order
        squared = np.square(errors).mean()
        yield "mean_absolute_error", None, errors.mean()
        yield "root_mean_squared_error", None, math.sqrt(squared)
        yield "r_squared", None, 1 - squared / truth.var() if truth[0] < truth[-1] else math.nan


def _roc_area(scores: np.ndarray, is_member: np.ndarray) -> float:
    """The chance that a member of the class outscores a row that is not one. A tie counts half."""
    members, others = np.sort(scores[is_member]), np.sort(scores[~is_member])
    beaten = others.searchsorted(members, "left").sum() + others.searchsorted(members, "right").sum()
    return float(beaten / (2 * len(members) * len(others)))
