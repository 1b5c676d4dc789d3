"""For the clusterers that average rows: coordinates with no gaps, a sample to learn from, and placing all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from rolap.mining.clustering.cloud import Cloud, Clustered, fit_vectors, vectors
from rolap.mining.clustering.distances import in_pieces
from rolap.mining.clustering.measure import Measure
from rolap.mining.clustering.placement import placing
from rolap.mining.clustering.sampling import sample
from rolap.mining.dense import Dense
from rolap.mining.features import Encoded
from rolap.mining.model import Model, Predictor
from rolap.progress import Progress

MOST_LEARNED = 1_000_000
_MOST_NUMBERS = 50_000_000
_PIECE = 250_000  # numbers


@dataclass(frozen=True)
class Space:
    cloud: Cloud
    dense: Dense
    learned: np.ndarray  # the vectors of the sample, in a random order that depends on their values alone

    @staticmethod
    def of(cloud: Cloud, seed: int, progress: Progress) -> "Space":
        if len(cloud) <= MOST_LEARNED:
            points = cloud.shuffled(seed).points
        else:
            points = cloud.take(sample(cloud.points, MOST_LEARNED, np.random.default_rng(seed), progress)).points
        dense = fit_vectors(cloud.measure, points)
        return Space(cloud, dense, vectors(cloud.measure, dense, points[: _MOST_NUMBERS // max(len(dense.codes), 1)]))

    def place(self, label: Callable[[np.ndarray], np.ndarray], progress: Progress) -> np.ndarray:
        """The label of each of the cloud's points, given a function of some vectors."""

        def piece(first: int, last: int) -> np.ndarray:
            return label(vectors(self.cloud.measure, self.dense, self.cloud.points[first:last])).astype(np.int32)

        size = _PIECE // self.learned.shape[1]
        return np.concatenate(in_pieces(piece, len(self.cloud), size, progress, "Placing rows"))

    def nearest(self, prototypes: np.ndarray, progress: Progress) -> np.ndarray:
        tree = KDTree(prototypes)
        return self.place(lambda some: np.asarray(tree.query(some)[1]), progress)

    def centres(self, found: np.ndarray) -> Encoded | None:
        """Vectors in the features' own units, unless indicators leave no way back."""
        measure = self.cloud.measure
        return measure.columns(found + self.dense.centres) if measure.is_numeric else None

    def clustered(self, labels: np.ndarray, centres: np.ndarray | None = None, /, **state: np.ndarray) -> Clustered:
        found = self.cloud.clustered(labels, state=self.dense.state | state)
        return found if centres is None else replace(found, centres=self.centres(centres[: len(found.numbers)]))


def predictor(model: Model) -> Predictor:
    """A row takes the label of the nearest of the model's `prototypes`."""
    dense, tree, labels = Dense.of_state(model.state), KDTree(model.state["prototypes"]), model.state["labels"]

    def scores(measure: Measure, points: np.ndarray) -> np.ndarray:
        found = tree.query(bounded(vectors(measure, dense, points)))[1]
        return np.asarray(labels[found, None] == np.arange(len(model.state["numbers"])))

    return placing(model, scores)


def bounded(new: np.ndarray) -> np.ndarray:
    """New rows may hold numbers whose squares would overflow."""
    return np.asarray(new.clip(-1e100, 1e100))
