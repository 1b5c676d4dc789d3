"""Clusters around centres, and models that put new rows into the clusters of any algorithm."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_type_hints

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError, suggestion
from rolap.mining.clustering.centre_table import of_bytes
from rolap.mining.clustering.cloud import PLACEMENT, Anchors, Cloud, Clustered
from rolap.mining.clustering.measure import LARGEST, Measure, Measuring
from rolap.mining.model import Model
from rolap.mining.options import SEED, Count, Few, Seed, Share, Within, column_named, spelled
from rolap.mining.registry import Operator, operator, operators
from rolap.progress import Progress
from rolap.quoting import fold

MOST_ROWS = {"pam": 50_000, "clarans": 1_000_000}


@operator(learner=PLACEMENT)
def kmeans(
    data: pa.Table,
    *,
    k: Few | None = None,
    measuring: Measuring,
    init: list[Any] | None = None,
    restarts: Few = 10,
    max_iterations: Count = 300,
    tolerance: Share | None = None,
    seed: Seed = SEED,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: the nearest of k centres, each the mean of its rows.

    Clusters are numbered from 0, largest first. There are fewer than k if the distinct rows are fewer. Distances are
    measured as in `distances`, and the centre of a category is its commonest value.

    - `init` gives the first centres, in the features' own units: `[17, 20]`, `[[2, 10], [5, 8]]` or
      `[{'age': 17, 'plan': 'basic'}, ...]`. The clusters are then numbered in that order, and `k` may be left out.
    - Otherwise the best of `restarts` k-means++ starts is taken. On a large table they are tried on a sample.
    - It ends after `max_iterations` rounds, or when no more than `tolerance` of the rows change cluster in one. That
      is 0 for up to 100,000 rows, and 0.002 for more.
    """
    from rolap.mining.clustering.kmeans import best_start, lloyd

    if not (k := k or len(init or ())):
        raise operators()["kmeans"].misuse("kmeans needs the option k, the number of clusters, or init, their centres.")
    if init is not None and len(init) != k:
        raise MiningError(f"k is {k:,}, so init must give {k:,} centres, not {len(init):,}.")
    cloud = Cloud.of(data, measuring)
    cloud.check_k(k)
    if not len(cloud):
        return cloud.unclustered()
    start = _given(cloud.measure, init) if init else best_start(cloud, k, restarts, max_iterations, seed, progress)
    found = lloyd(cloud, start, max_iterations, tolerance, progress)
    centres, anchors = cloud.measure.columns(found.centres), Anchors(found.centres, np.arange(len(start)))
    return cloud.clustered(found.labels, centres=centres, anchors=anchors, renumber=not init)


@operator(learner=PLACEMENT)
def kmedoids(
    data: pa.Table,
    *,
    k: Few,
    measuring: Measuring,
    method: Literal["pam", "clara", "clarans"] = "pam",
    samples: Few | None = None,
    sample_size: Annotated[int, Within(1, MOST_ROWS["pam"])] | None = None,
    seed: Seed = SEED,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: the nearest of k medoids, the rows whose total distance to the others is least.

    Clusters are numbered from 0, largest first. There are fewer than k if the distinct rows are fewer. Distances are
    measured as in `distances`, so columns of all types will do.

    - `'pam'` tries every swap of a medoid with another row. Its limit is 50,000 rows.
    - `'clara'` runs PAM on `samples` (5) samples of `sample_size` rows (2,000, or 10 for each cluster), and keeps the
      medoids that suit the whole table best. It takes any number of rows.
    - `'clarans'` makes `samples` (2) searches from random medoids. Each swaps with the best of `sample_size` (250)
      random rows until none is better. Its limit is 1,000,000 rows.
    """
    from rolap.mining.clustering.kmedoids import assigned, clara, clarans, pam

    if len(data) > MOST_ROWS.get(method, len(data)):
        raise MiningError(
            f"{method.upper()} takes {MOST_ROWS[method]:,} rows at most, and this input has {len(data):,}."
            " Give method := 'clara'."
        )
    if method == "pam" and (samples or sample_size):
        raise MiningError("PAM takes no samples. Give method := 'clara' or 'clarans' with samples and sample_size.")
    if method == "clara" and sample_size and sample_size <= k:
        raise MiningError(f"sample_size must be more than k, which is {k:,}.")
    cloud = Cloud.of(data, measuring)
    cloud.check_k(k)
    if not len(cloud):
        return cloud.unclustered()
    if method == "clara":
        medoids = clara(cloud, k, samples or 5, sample_size or max(2000, 10 * k), seed, progress)
    elif method == "clarans":
        medoids = clarans(cloud := cloud.shuffled(), k, samples or 2, sample_size or 250, seed, progress)
    else:
        medoids = pam(cloud := cloud.shuffled(seed), k, progress)
    medoids, labels = assigned(cloud, medoids, k, progress)
    return cloud.clustered(labels, medoids=medoids)


@operator()
def cluster_model(data: pa.Table, *, algorithm: str = "kmeans", progress: Progress, **options: Any) -> pa.Table:
    """A model of the clusters that an algorithm finds, for `predict` and `cluster_centers`.

    `algorithm` names any operator that adds a `cluster`, and the other options are that operator's. `predict` gives the
    cluster of a new row as its `prediction`, measuring with the units, ranges and ranks of the rows clustered here.
    A model may have 1,000 clusters at most.
    """
    from rolap.mining.clustering.models import model_of

    known = _clusterers()
    if not (clusterer := known.get(fold(algorithm))):
        names = ", ".join(map(spelled, known))
        raise MiningError(f"algorithm takes one of {names}, not {spelled(algorithm)}.{suggestion(algorithm, known)}")
    options = clusterer.check(options, data.column_names)
    return model_of(clusterer.name, options, clusterer.apply([data], options, progress), progress)


@operator()
def cluster_centers(model: pa.Table) -> pa.Table:
    """Each `cluster` of a model, with its `size` in rows and its centre in the features' own units.

    A medoid is a row of the table, and comes with its `id`. Other centres hold the mean of a number, date or time, and
    the commonest value of a category. If a feature is named `size`, the number of rows is `cluster_size`.
    """
    trained = Model.of_table(model)
    if trained.algorithm not in _clusterers():
        raise MiningError(f"A {trained.algorithm} model has no clusters. Give a model that cluster_model made.")
    return of_bytes(trained.state["centres"])


def _clusterers() -> dict[str, Operator]:
    learners = sorted((name, known) for name, known in operators().items() if known.learner)
    return {name: known for name, known in learners if get_type_hints(known.function)["return"] is Clustered}


def _given(measure: Measure, init: list[Any]) -> np.ndarray:
    """The points of `init`, whose centres are structs, lists in the features' order, or single values."""
    names = measure.encoder.names
    wanted = f"Each centre in init needs a value of the right type for each feature: {', '.join(names)}."
    rows = [
        [centre[column_named(name, list(map(str, centre)), of="A centre in init")] for name in names]
        if isinstance(centre, Mapping)
        else centre
        if isinstance(centre, list | tuple)
        else [centre]
        for centre in init
    ]
    try:
        table = pa.table(list(zip(*rows, strict=True)), names)
        points = measure.points(measure.encoder.encode(table))
    except (ValueError, TypeError, OverflowError, MiningError) as error:
        raise MiningError(wanted) from error
    if not (abs(points) < LARGEST).all():
        raise MiningError(wanted)
    return points
