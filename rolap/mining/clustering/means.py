"""The centres of clusters: means of numbers and modes of categories, to the same last digit in any order of rows."""

from dataclasses import dataclass

import numpy as np

from rolap.errors import MiningError
from rolap.mining.clustering.centre_kernels import move_points
from rolap.mining.clustering.distances import transposed
from rolap.mining.clustering.measure import Measure, Role
from rolap.mining.threads import in_pieces
from rolap.progress import Progress

_PIECE = 1 << 16
_MOST_COUNTS = 50_000_000


@dataclass(frozen=True)
class Averager:
    """Sums that are exact, so that points can join and leave them in any order."""

    measure: Measure
    points: np.ndarray
    weights: np.ndarray  # whole numbers, or none if each point counts once
    rounders: np.ndarray

    @staticmethod
    def of(measure: Measure, points: np.ndarray, weights: np.ndarray | None = None) -> "Averager":
        largest = np.maximum(np.fmax.reduce(points, initial=0), -np.fmin.reduce(points, initial=0))
        count = len(points) if weights is None else weights.sum()
        coarse = _rounder(largest, count)
        rounders = np.array([coarse, _rounder(np.spacing(coarse), count)])
        return Averager(measure, points, np.zeros(0) if weights is None else weights, rounders)

    def no_sums(self, k: int) -> np.ndarray:
        return np.zeros((self.points.shape[1], k + 1, 3))

    def moves(self, first: int, old: np.ndarray, new: np.ndarray, k: int) -> tuple[float, np.ndarray]:
        """The weight of the points from `first` on that have changed cluster, and what that adds to the sums."""
        sums = self.no_sums(k)
        return move_points(transposed(self.points), self.weights, first, old, new, self.rounders, sums), sums

    def centres(self, sums: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """NaN where a cluster has no value."""
        high, low, count = sums[:, :-1].T
        centres: np.ndarray = (high + low) / np.where(count > 0, count, np.nan)
        for at, axis in enumerate(self.measure.axes):
            if axis.role == Role.NOMINAL:
                centres[:, at] = np.where(count[:, at] > 0, self._modes(at, labels, len(centres)), np.nan)
            elif axis.role == Role.ASYMMETRIC:
                centres[:, at] = np.floor(centres[:, at] + 0.5)
        return centres

    def _modes(self, at: int, labels: np.ndarray, k: int) -> np.ndarray:
        feature = self.measure.encoder.features[at]
        if k * feature.codes > _MOST_COUNTS:
            raise MiningError(f"{feature.name} has too many values to find the commonest in each cluster. Exclude it.")
        cells = (labels + 1) * feature.codes + np.fmin(self.points[:, at], feature.null_code).astype(np.int32)
        counts = np.bincount(cells, self.weights if len(self.weights) else None, (k + 1) * feature.codes)
        modes: np.ndarray = counts.reshape(k + 1, -1)[1:, : max(feature.null_code, 1)].argmax(axis=1)
        return modes


def centres_of(measure: Measure, points: np.ndarray, labels: np.ndarray, k: int, progress: Progress) -> np.ndarray:
    averager, labels = Averager.of(measure, points), labels.astype(np.int32)
    nowhere = np.full(_PIECE, -1, np.int32)
    parts = in_pieces(
        lambda first, last: averager.moves(first, nowhere, labels[first:last], k)[1],
        len(points),
        _PIECE,
        progress,
        "Averaging",
    )
    return averager.centres(sum(parts, averager.no_sums(k)), labels)


def total(values: np.ndarray) -> float:
    """The sum of numbers that are not negative, whatever their order."""
    rounder = _rounder(values.max(initial=0), len(values))
    high = (values + rounder) - rounder
    fine = _rounder(np.spacing(rounder), len(values))
    return float(high.sum() + ((values - high + fine) - fine).sum())


def _rounder(largest: np.ndarray, count: float) -> np.ndarray:
    """A number whose last digit is so coarse that the sum of `count` multiples of it, up to `largest`, is exact."""
    rounder: np.ndarray = np.ldexp(3.0, np.frexp(largest * max(count, 1))[1])
    return rounder
