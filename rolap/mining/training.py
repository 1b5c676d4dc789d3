"""What all trainers start from: labelled rows, with the weight of each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError, suggestion
from rolap.mining.features import Encoded, Encoder, Feature, Selection, as_text, row_hashes, with_identifiers_marked
from rolap.mining.model import Model
from rolap.mining.options import Column, Within
from rolap.mining.tables import sql_type, with_notes
from rolap.quoting import fold

MOST_CLASSES = 1000
_FEW_CLASSES = 20
_IS_PART = b"is part"


@dataclass(frozen=True, kw_only=True)
class Task(Selection):
    """The options that every trainer has."""

    target: Column
    class_weight: Literal["balanced"] | dict[Any, Annotated[float, Within(10**-9, 10**9)]] | None = None


@dataclass(frozen=True)
class Examples:
    encoder: Encoder
    columns: Encoded
    target: Feature
    target_type: str
    labels: np.ndarray  # the codes of the classes or, in regression, the numbers
    class_weights: np.ndarray
    notes: tuple[str, ...]

    @staticmethod
    def of(data: pa.Table, task: Task, regression: bool = False) -> "Examples":
        """The rows that have a target, in the order in which they came."""
        labelled = labelled_rows(data, task.target)
        target = Feature.in_table(labelled, task.target, as_category=not regression)
        labels = target.encode(labelled[task.target])
        if not regression:
            _check_classes(target, labels)
        elif target.kind != "number" or np.isnan(labels).any():
            raise MiningError(f"Regression predicts a number, and {task.target} holds something else.")
        encoder = Encoder.fit(labelled, task, without=[task.target])
        unlabelled = len(data) - len(labelled)
        return Examples(
            encoder,
            encoder.encode(labelled),
            target,
            "DOUBLE" if regression else sql_type(data.field(task.target)) or "VARCHAR",
            labels,
            np.ones(0) if regression else _class_weights(task, target, labels, _is_part(data, target)),
            (f"Rows with no {task.target}, which were not learned from: {unlabelled:,}.",) * bool(unlabelled),
        )

    @property
    def classes(self) -> int:
        return len(self.target.categories)

    @property
    def relative_weights(self) -> np.ndarray:
        """The classes' weights, scaled so that the mean row weighs 1."""
        return np.asarray(self.class_weights / np.average(self.class_weights, weights=np.bincount(self.labels)))

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(self, columns=[column[rows] for column in self.columns], labels=self.labels[rows])

    def shuffled(self, seed: int) -> "Examples":
        """For a learner that minds the order of the rows: this one does not depend on the order they came in."""
        hashes = row_hashes([*self.columns, self.labels], seed)
        order = hashes.argsort()
        hashes, places = hashes[order], np.arange(len(order))
        # Equal rows are side by side so far. Each copy gets a hash of its own, so that any stretch is a fair sample.
        copies = places - np.maximum.accumulate(places * np.append(True, hashes[1:] != hashes[:-1]))
        if copies.any():
            order = order[np.where(copies, row_hashes([hashes, copies]), hashes).argsort()]
        return self.take(order)

    def model(
        self, algorithm: str, options: Mapping[str, Any], state: Mapping[str, np.ndarray], notes: Sequence[str] = ()
    ) -> pa.Table:
        """The row for a trainer to return."""
        if (self.class_weights != 1).any():
            weights = dict(zip(self.target.categories, self.class_weights.tolist(), strict=True))
            options = {**options, "class_weight": weights}
        notes = (*self.notes, *notes)
        return Model(algorithm, self.encoder, self.target, self.target_type, options, state, notes).to_table()


def ready_to_cut(data: pa.Table, options: Mapping[str, Any]) -> pa.Table:
    """Settle what only the whole table can tell: its identifiers, and whether `class_weight` names its classes."""
    data, weights, name = with_identifiers_marked(data), options.get("class_weight"), options.get("target", "")
    if not (isinstance(weights, Mapping) and name in data.column_names and len(data)):
        return data
    target = Feature.in_table(data, name, as_category=True)
    _named_weights(weights, target, _is_part(data, target))
    return with_notes(data, _IS_PART, {target.name: "True"})


def labelled_rows(data: pa.Table, target: str) -> pa.Table:
    labelled = data.filter(data[target].is_valid()) if data[target].null_count else data
    if not len(labelled):
        raise MiningError(f"There is no row with a value of {target}.")
    return labelled


def is_quantity(target: pa.ChunkedArray) -> bool:
    """Whether a target looks like an amount to estimate, and not like classes that happen to be numbered."""
    if not any(test(target.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)):
        return False
    values = pc.unique(target).drop_null().cast(pa.float64(), safe=False).to_numpy()
    return len(values) > max(2, min(_FEW_CLASSES, len(target) // 2)) or bool((values != values.round()).any())


def _check_classes(target: Feature, labels: np.ndarray) -> None:
    if labels.min() == labels.max():
        only = target.literal(labels[0])
        raise MiningError(f"{target.name} is {only} in every row. A classifier needs two classes or more.")
    if len(target.categories) > MOST_CLASSES:
        raise MiningError(
            f"{target.name} has {len(target.categories):,} values, and the limit is {MOST_CLASSES:,} classes."
            " Bin it with discretize, or predict the number itself with svm and regression := true."
        )


def _is_part(data: pa.Table, target: Feature) -> bool:
    return _IS_PART in (data.field(target.name).metadata or {})


def _class_weights(task: Task, target: Feature, labels: np.ndarray, is_part: bool) -> np.ndarray:
    if task.class_weight == "balanced":
        return len(labels) / (len(target.categories) * np.bincount(labels))
    named = _named_weights(task.class_weight or {}, target, is_part)
    return np.array([named.get(name, 1.0) for name in target.categories])


def _named_weights(weights: Mapping[Any, float], target: Feature, is_part: bool) -> dict[str, float]:
    """By the classes' own spellings. A part of a table need not have every class."""
    named = {}
    for value, weight in weights.items():
        name = as_text(pa.array([value]))[0].as_py()
        name = fold(name) if target.kind == "boolean" and name else name  # a struct's keys are text, as in {'True': 2}
        (code,) = target.encode(pa.chunked_array([[name]], pa.string()))
        if code < target.null_code:
            named[target.categories[code]] = weight
        elif not is_part:
            hint = suggestion(str(name), target.categories)
            raise MiningError(f"class_weight names {name!r}, which is no value of {target.name}.{hint}")
    return named
