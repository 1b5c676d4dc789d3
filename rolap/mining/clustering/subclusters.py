"""BIRCH: the rows are summed up in small subclusters, and Ward's linkage merges those, each by its size."""

import numpy as np
from scipy.spatial import KDTree

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Clustered
from rolap.mining.clustering.linking import agglomerate
from rolap.mining.clustering.space import Space, euclidean
from rolap.mining.clustering.subcluster_kernels import FIRST_CHILD, insert
from rolap.mining.ranks import ranked
from rolap.progress import Progress

MOST_SUBCLUSTERS = 20_000
_PIECE = 5000
_TRIAL_ROWS = 100_000


def birch(space: Space, k: int | None, threshold: float | None, branching_factor: int, progress: Progress) -> Clustered:
    made = subclusters(space.learned, threshold or _usual_threshold(space.learned, k or 1), branching_factor, progress)
    nearest = space.nearest(made, progress)
    sizes = np.bincount(nearest).astype(np.float64)
    centres = made[np.flatnonzero(sizes)]
    if threshold and k and k > len(centres):
        raise MiningError(f"A threshold of {threshold:g} makes fewer subclusters than k: {len(centres):,}. Lower it.")
    merged = agglomerate(euclidean(space.cloud.measure, space.dense), centres, sizes[sizes > 0], "ward", progress)
    tops = merged.cut(k and min(k, len(centres)))
    labels = np.unique(tops, return_inverse=True)[1]
    return space.clustered(labels[np.cumsum(sizes > 0) - 1][nearest], prototypes=centres, labels=labels)


def subclusters(rows: np.ndarray, threshold: float, branching_factor: int, progress: Progress) -> np.ndarray:
    """Their centres."""
    tree, used, done = [np.zeros((1024, 3), np.int64), np.zeros((1024, 2)), np.zeros((1024, rows.shape[1]))], 1, 0
    while done < len(rows):
        progress("Summing rows up", done / len(rows))
        piece = np.ascontiguousarray(rows[done : done + _PIECE])
        used, inserted = insert(piece, threshold, branching_factor, *tree, used)
        if inserted < len(piece):
            tree = [np.concatenate([part, np.zeros_like(part)]) for part in tree]
        is_subcluster, done = tree[0][:used, FIRST_CHILD] == 0, done + inserted
        if is_subcluster.sum() > MOST_SUBCLUSTERS:
            raise MiningError(
                f"A threshold of {threshold:g} makes over {MOST_SUBCLUSTERS:,} subclusters, the limit."
                " Give a larger one."
            )
    return np.asarray(tree[2][:used][is_subcluster])


def _usual_threshold(rows: np.ndarray, k: int) -> float:
    """A radius that leaves some hundreds of subclusters: most of the way from a row to the nearest of a few others."""
    distinct = rows[np.sort(ranked(rows[:_TRIAL_ROWS].T)[1])]
    if len(distinct) > max(1000, 10 * k):
        few = max(200, 5 * k)
        if gap := np.median(KDTree(distinct[:few]).query(distinct[few : few + 1000])[0]):
            return float(0.7 * gap)
    return float(1e-6 * abs(rows).max()) or 1.0  # there are so few distinct rows that each may be a subcluster
