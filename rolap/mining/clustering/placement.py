"""A clustering as a model: what it keeps, and how it puts new rows into its clusters."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.clustering.centre_table import centre_table, to_bytes
from rolap.mining.clustering.cloud import NOISE, Anchors, Clustered, labels_in_order
from rolap.mining.clustering.distances import has_gaps, nearest
from rolap.mining.clustering.means import centres_of
from rolap.mining.clustering.measure import Measure
from rolap.mining.features import Encoded, Feature
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.training import MOST_CLASSES
from rolap.progress import Progress

_MANY_ANCHORS, _FEW_AXES = 2000, 8  # where a k-d tree beats measuring every distance


def model_of(algorithm: str, options: Mapping[str, Any], found: Clustered, progress: Progress) -> pa.Table:
    cloud, measure, count = found.cloud, found.cloud.measure, int(found.numbers.max(initial=NOISE)) + 1
    if not count:
        raise MiningError(f"{algorithm} found no cluster to make a model of." if len(cloud) else "There are no rows.")
    if count > MOST_CLASSES:
        raise MiningError(f"{algorithm} found {count:,} clusters, and a model may have {MOST_CLASSES:,} at most.")
    if found.medoids is not None:
        centres = cloud.points[found.medoids]
    elif found.centres is not None:
        centres = measure.points(found.centres)
    else:
        centres = centres_of(measure, cloud.points, found.labels, len(found.numbers), progress)
    anchors = found.anchors or Anchors(centres, np.arange(len(centres)))
    kept = np.isin(anchors.labels, [NOISE, *np.flatnonzero(found.numbers != NOISE)])
    state = {
        **found.state,
        **measure.state,
        "numbers": found.numbers,
        "anchors": anchors.points[kept],
        "anchor_labels": anchors.labels[kept].astype(np.int32),
        "reach": np.array(anchors.reach, float),
        "centres": to_bytes(centre_table(found, found.centres or measure.columns(centres))),
    }
    left_out = found.columns["cluster"].null_count
    notes = (f"Rows in no cluster: {left_out:,}.",) * bool(left_out)
    target = Feature("", "category", tuple(map(str, range(count))))
    options = json.loads(json.dumps(options, default=str))
    return Model(algorithm, measure.encoder, target, "INTEGER", options, state, notes).to_table()


def predictor(model: Model) -> Predictor:
    """A row joins the cluster of its nearest anchor."""
    labels, reach = np.append(model.state["anchor_labels"], NOISE), model.state["reach"]
    if model.state["anchors"].shape != (len(labels) - 1, len(model.encoder.features)):
        raise MiningError("The model's state is damaged. Train it again.")
    search = searcher(Measure.of_state(model.encoder, model.state), model.state["anchors"])

    def scores(measure: Measure, points: np.ndarray) -> np.ndarray:
        found, distances = search(points)
        chosen = np.where(distances <= reach, labels[found], NOISE)
        is_member: np.ndarray = chosen[:, None] == np.arange(len(model.state["numbers"]))
        return is_member

    return placing(model, scores)


def placing(model: Model, scores: Callable[[Measure, np.ndarray], np.ndarray]) -> Predictor:
    """The predictor of a clusterer that scores points by its own labels."""
    measure, labels = Measure.of_state(model.encoder, model.state), labels_in_order(model.state["numbers"])

    def guess(columns: Encoded) -> Guess:
        points = measure.points(columns)
        placed = np.flatnonzero(~np.isnan(points).all(axis=1))
        shares = np.zeros((len(points), len(labels)))
        if len(placed):
            shares[placed] = scores(measure, points[placed])[:, labels]
        return Guess(shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300))

    return guess


def searcher(measure: Measure, anchors: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    is_plain = measure.is_minkowski and not has_gaps(anchors)
    if not is_plain or len(anchors) < _MANY_ANCHORS or len(measure.axes) > _FEW_AXES:
        return lambda points: nearest(measure, points, anchors)
    from scipy.spatial import KDTree

    tree = KDTree(anchors)

    def search(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, distances = np.empty(len(points), int), np.empty(len(points))
        is_whole = np.isfinite(points).all(axis=1)
        distances[is_whole], found[is_whole] = tree.query(points[is_whole], p=measure.order)
        found[~is_whole], distances[~is_whole] = nearest(measure, points[~is_whole], anchors)
        return found, distances

    return search
