"""How a clustering's model puts new rows into its clusters."""

from collections.abc import Callable

import numpy as np

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import NOISE, labels_in_order
from rolap.mining.clustering.distances import has_gaps, nearest
from rolap.mining.clustering.measure import Measure
from rolap.mining.features import Encoded
from rolap.mining.model import Guess, Model, Predictor

_MANY_ANCHORS, _FEW_AXES = 2000, 8  # where a k-d tree beats measuring every distance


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
