"""How good a model is."""

from dataclasses import fields, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError, suggestion
from rolap.mining.features import Feature, row_hashes
from rolap.mining.model import Model
from rolap.mining.options import SEED, Column, Seed, Within, column_named
from rolap.mining.outcomes import Outcomes, scores_of
from rolap.mining.registry import Operator, operator, operators
from rolap.mining.tables import sql_type
from rolap.mining.training import MOST_CLASSES, Examples, Task, is_quantity, labelled_rows, ready_to_cut
from rolap.progress import Progress
from rolap.quoting import fold


@operator()
def evaluate(model: pa.Table, data: pa.Table, *, progress: Progress) -> pa.Table:
    """How well a model predicts rows whose target is known.

    Returns `metric`, `class` and `value`. A classifier has `accuracy`, and for each class `precision`, `recall`, `f1`
    and `roc_area`; with a NULL `class`, each is the plain mean over the classes in the data. A regression has
    `mean_absolute_error`, `root_mean_squared_error` and `r_squared`. A value that is not defined is NULL.

    `rows` counts the rows that were judged, and `rows_without_target` any others. A row of a class that the model has
    never seen counts as an error.
    """
    return _outcomes(Model.of_table(model), data, progress).metrics()


@operator()
def confusion_matrix(model: pa.Table, data: pa.Table, *, progress: Progress) -> pa.Table:
    """How often a classifier takes each class for each other one.

    Returns `actual`, `predicted` and `count`, for every pair of classes. Rows with no target are not counted.
    """
    trained = Model.of_table(model)
    if trained.target.is_number:
        raise MiningError(f"This model predicts the number {trained.target.name}, not a class. Use evaluate.")
    return _outcomes(trained, data, progress).confusion()


@operator()
def cross_validate(
    data: pa.Table,
    *,
    target: Column,
    algorithm: str = "decision_tree",
    folds: Annotated[int, Within(2, 1000)] = 10,
    seed: Seed = SEED,
    progress: Progress,
    **options: Any,
) -> pa.Table:
    """How well a trainer's models predict rows that they did not learn from.

    The rows are dealt into `folds` parts, each with its share of every class, and each part is predicted by a model of
    the others. Returns the metrics of `evaluate`, over all those predictions together.

    `algorithm` names any trainer, and all other options go to it.
    """
    trainer = _trainer(algorithm)
    seeded = {"seed": seed} if "seed" in trainer.options else {}
    options = trainer.check({**options, **seeded, "target": target}, data.column_names)
    labelled = ready_to_cut(labelled_rows(data, target), options)
    if "regression" in trainer.options:  # settled here, since the parts could differ in how they look
        options.setdefault("regression", is_quantity(labelled[target]))
    task = Task(**{field.name: options[field.name] for field in fields(Task) if field.name in options})
    examples = Examples.of(labelled, task, options.get("regression", False))
    if folds > len(labelled):
        raise MiningError(f"{len(labelled):,} rows can't make {folds:,} folds. Give a smaller number of folds.")

    dealt = np.lexsort((row_hashes(examples.columns, seed), examples.labels))
    parts = [dealt[part::folds] for part in range(folds)]
    scores = []
    for done, rows in enumerate(parts):

        def tell(step: str, share: float, done: float = done) -> None:
            progress(f"Fold {int(done) + 1} of {folds}: {step}", (done + share / 2) / folds)

        others = np.delete(np.arange(len(labelled)), rows)
        try:
            model = Model.of_table(trainer.apply([labelled.take(others)], options, tell))
        except MiningError as error:
            raise MiningError(f"In fold {done + 1} of {folds}: {error}") from error
        scores.append(scores_of(model, labelled.take(rows), examples.target, partial(tell, done=done + 0.5)))
    truth, unlabelled = examples.labels[np.concatenate(parts)], len(data) - len(labelled)
    return Outcomes(examples.target, examples.target_type, truth, np.concatenate(scores), unlabelled).metrics()


def _trainer(name: str) -> Operator:
    trainers = {known.name: known for known in operators().values() if known.learner and "target" in known.options}
    if fold(name) not in trainers:
        hint = suggestion(name, trainers) or f" The trainers are {', '.join(sorted(trainers))}."
        raise MiningError(f"{name!r} is not a trainer.{hint}")
    return trainers[fold(name)]


def _outcomes(model: Model, data: pa.Table, progress: Progress) -> Outcomes:
    if not model.target.name:
        raise MiningError("A clustering has no target to be right or wrong about. Score it with silhouette.")
    name = column_named(model.target.name, data.column_names, of="The true values are needed, and the input")
    labelled, target, target_type = labelled_rows(data, name), model.target, model.target_type
    if not target.is_number:
        present = Feature.of(name, labelled[name], as_category=True).categories
        codes = target.encode(pa.chunked_array([present], pa.string()))
        unseen = sorted(text for text, code in zip(present, codes, strict=True) if code > target.null_code)
        own_type = sql_type(data.field(name))
        if len(unseen) > MOST_CLASSES or (len(unseen) == len(present) and own_type != target_type):
            raise MiningError(f"{name} holds values such as {unseen[0]!r}, unlike the model's classes. Cast or bin it.")
        target = replace(target, categories=(*target.categories, *unseen))
        target_type = "VARCHAR" if unseen and own_type != target_type else target_type
    if np.isnan(truth := target.encode(labelled[name])).any():
        raise MiningError(f"{name} holds NaN, which no prediction can be compared with. Make it NULL.")
    return Outcomes(target, target_type, truth, scores_of(model, labelled, target, progress), len(data) - len(labelled))
