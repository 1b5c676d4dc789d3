"""BIRCH: scikit-learn sums the rows up in small subclusters, and Ward's linkage merges those, each by its size."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import Birch

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Clustered
from rolap.mining.clustering.distinct import ranked
from rolap.mining.clustering.linking import agglomerate
from rolap.mining.clustering.space import Space, euclidean
from rolap.mining.threads import spans
from rolap.progress import Progress

MOST_SUBCLUSTERS = 20_000
_PIECE = 5000
_TRIAL_ROWS = 100_000


def birch(space: Space, k: int | None, threshold: float | None, branching_factor: int, progress: Progress) -> Clustered:
    rows = space.learned
    radius = threshold or _usual_threshold(rows, k or 1)
    tree = Birch(threshold=radius, branching_factor=branching_factor, n_clusters=None, compute_labels=False)
    for first, last in spans(len(rows), _PIECE):
        progress("Summing rows up", first / len(rows))
        if len(tree.partial_fit(np.ascontiguousarray(rows[first:last])).subcluster_centers_) > MOST_SUBCLUSTERS:
            raise MiningError(
                f"A threshold of {radius:g} makes over {MOST_SUBCLUSTERS:,} subclusters, the limit. Give a larger one."
            )
    nearest = space.nearest(tree.subcluster_centers_, progress)
    sizes = np.bincount(nearest).astype(np.float64)
    centres = tree.subcluster_centers_[np.flatnonzero(sizes)]
    if threshold and k and k > len(centres):
        raise MiningError(f"A threshold of {threshold:g} makes fewer subclusters than k: {len(centres):,}. Lower it.")
    merged = agglomerate(euclidean(space.cloud.measure, space.dense), centres, sizes[sizes > 0], "ward", progress)
    tops = merged.cut(k and min(k, len(centres)))
    labels = np.unique(tops, return_inverse=True)[1]
    return space.clustered(labels[np.cumsum(sizes > 0) - 1][nearest], prototypes=centres, labels=labels)


def _usual_threshold(rows: np.ndarray, k: int) -> float:
    """A radius that leaves some hundreds of subclusters: most of the way from a row to the nearest of a few others."""
    distinct = rows[np.sort(ranked(rows[:_TRIAL_ROWS].T)[1])]
    if len(distinct) > max(1000, 10 * k):
        few = max(200, 5 * k)
        if gap := np.median(KDTree(distinct[:few]).query(distinct[few : few + 1000])[0]):
            return float(0.7 * gap)
    return float(1e-6 * abs(rows).max()) or 1.0  # there are so few distinct rows that each may be a subcluster
