"""For the clusterers that average rows: coordinates with no gaps, a sample to learn from, and placing all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rolap.mining.clustering.cloud import Cloud, Clustered
from rolap.mining.clustering.measure import LARGEST, Axis, Measure, Role
from rolap.mining.clustering.placement import placing, searcher
from rolap.mining.clustering.sampling import sample
from rolap.mining.dense import IS_NULL, NUMBER, Dense
from rolap.mining.features import Encoded, Feature, shuffle
from rolap.mining.model import Model, Predictor
from rolap.mining.threads import in_pieces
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
        random = np.random.default_rng(seed)
        if len(cloud) <= MOST_LEARNED:
            # `shuffle` leaves equal points together, and the first few points must be a fair sample.
            points = cloud.take(random.permutation(shuffle(list(cloud.points.T)))).points
        else:
            points = cloud.take(sample(cloud.points, MOST_LEARNED, random, progress)).points
        dense = _fit_vectors(cloud.measure, points)
        return Space(cloud, dense, vectors(cloud.measure, dense, points[: _MOST_NUMBERS // max(len(dense.codes), 1)]))

    def place(self, label: Callable[[np.ndarray], np.ndarray], progress: Progress) -> np.ndarray:
        """The label of each of the cloud's points, given a function of some vectors."""

        def piece(first: int, last: int) -> np.ndarray:
            return label(vectors(self.cloud.measure, self.dense, self.cloud.points[first:last])).astype(np.int32)

        size = _PIECE // self.learned.shape[1]
        return np.concatenate(in_pieces(piece, len(self.cloud), size, progress, "Placing rows"))

    def nearest(self, prototypes: np.ndarray, progress: Progress) -> np.ndarray:
        search = searcher(euclidean(self.cloud.measure, self.dense), prototypes)
        return self.place(lambda some: search(some)[0], progress)

    def clustered(self, labels: np.ndarray, centres: np.ndarray | None = None, /, **state: np.ndarray) -> Clustered:
        """`centres` are vectors. From indicators there is no way back, so with categories means and modes must do."""
        measure, own = self.cloud.measure, None
        if centres is not None and measure.is_numeric:
            own = measure.columns(centres[: labels.max() + 1] + self.dense.centres)
        return self.cloud.clustered(labels, centres=own, state=self.dense.state | state)


def predictor(model: Model) -> Predictor:
    """A row takes the label of the nearest of the model's `prototypes`."""
    dense, labels = Dense.of_state(model.state), model.state["labels"]
    search = searcher(euclidean(Measure.of_state(model.encoder, model.state), dense), model.state["prototypes"])

    def scores(measure: Measure, points: np.ndarray) -> np.ndarray:
        found, _ = search(bounded(vectors(measure, dense, points)))
        return np.asarray(labels[found, None] == np.arange(len(model.state["numbers"])))

    return placing(model, scores)


def euclidean(measure: Measure, dense: Dense) -> Measure:
    """The measure between vectors."""
    return replace(measure, axes=(Axis(Role.NUMBER),) * len(dense.codes), order=2, is_gower=False)


def bounded(new: np.ndarray) -> np.ndarray:
    """New rows may hold numbers whose squares would overflow."""
    return np.asarray(new.clip(-LARGEST, LARGEST))


def _fit_vectors(measure: Measure, points: np.ndarray) -> Dense:
    """For algorithms that need coordinates with no gaps: NULL is the mean, and a category a set of indicators."""
    columns = _encoded(measure, points)
    features = [
        feature if column.dtype == np.int32 else Feature(feature.name, "number")
        for feature, column in zip(measure.encoder.features, columns, strict=True)
    ]
    dense = Dense.fit(features, columns)
    kept = dense.codes != IS_NULL
    return Dense(dense.sources[kept], dense.codes[kept], dense.centres[kept], np.ones(np.count_nonzero(kept)))


def vectors(measure: Measure, dense: Dense, points: np.ndarray) -> np.ndarray:
    """Centred on the means. A mismatch adds the column's weight to the squared distance."""
    matrix = dense.matrix(_encoded(measure, points))
    for at, (source, code) in enumerate(zip(dense.sources, dense.codes, strict=True)):
        if (axis := measure.axes[source]).role >= Role.NOMINAL:
            matrix[:, at] *= np.sqrt(axis.weight if code == NUMBER else axis.weight / 2)
    return matrix


def _encoded(measure: Measure, points: np.ndarray) -> Encoded:
    return [
        axis.values(feature, column) if axis.role == Role.NOMINAL else column
        for axis, feature, column in zip(measure.axes, measure.encoder.features, points.T, strict=True)
    ]
