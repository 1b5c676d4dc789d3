"""Rousseeuw's silhouettes: how much nearer a point is to its own cluster than to the next."""

import numpy as np

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.distance_kernels import measure_rows
from rolap.mining.clustering.distances import rule_and_axes, transposed
from rolap.mining.features import row_hashes
from rolap.mining.threads import in_pieces
from rolap.progress import Progress

MOST_PAIRS = 100_000**2

_PIECE = 1 << 19  # distances, which are summed while they are in the cache


def silhouettes(
    cloud: Cloud, labels: np.ndarray, sample: int | None, seed: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's score and next nearest cluster. The labels run from 0 with no holes, and there are two or more."""
    sizes = np.bincount(labels)
    taken = np.minimum(sizes, sample or len(cloud))
    if len(cloud) * int(taken.sum()) > MOST_PAIRS:
        fits = MOST_PAIRS // len(cloud) // len(sizes)
        raise MiningError(
            f"silhouette would compare {len(cloud):,} rows with {taken.sum():,}, and the limit is 100,000 with 100,000."
            + f" Give sample := {min(fits, 1000)} to compare each with so many rows of each cluster." * bool(fits)
        )
    # Evenly spaced members of each cluster, in an order that is random but for equal points, which are together.
    order, starts = np.lexsort((row_hashes(list(cloud.points.T), seed), labels)), taken.cumsum() - taken
    places = (np.arange(taken.sum()) - starts.repeat(taken) + 0.5) * (sizes / taken).repeat(taken)
    members = transposed(cloud.take(order[(sizes.cumsum() - sizes).repeat(taken) + places.astype(int)]).points)
    points, rule = transposed(cloud.points), rule_and_axes(cloud.measure, cloud.points)
    scores, neighbours = np.zeros(len(cloud)), np.empty(len(cloud), int)

    def score(first: int, last: int) -> None:
        distances = np.empty((last - first, members.shape[1]))
        measure_rows(points, members, first, last, False, *rule, distances.reshape(-1))
        means = np.add.reduceat(distances, starts, axis=1) / taken
        own, size = (np.arange(last - first), labels[first:last]), sizes[labels[first:last]]
        within = means[own] * size / np.maximum(size - 1, 1)  # its distance from itself does not count
        means[own] = np.inf
        neighbours[first:last], between = means.argmin(axis=1), means.min(axis=1)
        wider = np.maximum(within, between)
        np.divide(between - within, wider, out=scores[first:last], where=(size > 1) & (wider > 0))

    in_pieces(score, len(cloud), _PIECE // members.shape[1], progress, "Measuring distances")
    return scores, neighbours
