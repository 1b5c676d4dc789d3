"""Ankerst and others' OPTICS. The walk is scikit-learn's, many times sooner, and the library cuts it into clusters."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import cluster_optics_dbscan, cluster_optics_xi

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import NOISE, Anchors, Cloud, Clustered
from rolap.mining.clustering.distances import rule_and_axes, transposed
from rolap.mining.clustering.optics_kernels import walk
from rolap.mining.clustering.radii import usual_min_points
from rolap.mining.ranks import ranked
from rolap.mining.threads import spans
from rolap.progress import Progress

MOST_ROWS = 50_000

_PIECE = 10_000_000  # coordinates compared in one call of a kernel


@dataclass(frozen=True)
class Walk:
    """Of the points in sorted order, where equal ones are side by side, and all get what the first of them found."""

    cloud: Cloud
    points: np.ndarray
    firsts: np.ndarray  # for each of the cloud's points, the first of its equals among these
    min_points: int
    max_eps: float
    order: np.ndarray
    cores: np.ndarray  # the radius that holds `min_points`
    reaches: np.ndarray
    predecessors: np.ndarray

    @staticmethod
    def of(cloud: Cloud, min_points: int | None, max_eps: float, progress: Progress) -> "Walk":
        if (count := len(cloud)) > MOST_ROWS:
            raise MiningError(
                f"optics takes at most {MOST_ROWS:,} rows, and there are {count:,}. Use dbscan or a sample."
            )
        # It wants more points than DBSCAN, or else the sides of its valleys are ragged.
        min_points = min_points or max(usual_min_points(count), min(10, count // 7))
        places, _ = ranked(cloud.points.T)
        points, sizes = cloud.take(np.argsort(places)).points, np.bincount(places)
        found = np.arange(count), np.full(count, np.inf), np.full(count, np.inf), np.full(count, -1)
        measured = transposed(points), *rule_and_axes(cloud.measure, points)
        for first, last in spans(count, max(_PIECE // max(points.size, 1), 1)):
            progress("Ordering rows", first / count)
            walk(*measured, min_points, max_eps, *found, first, last)
        return Walk(cloud, points, (sizes.cumsum() - sizes)[places], min_points, max_eps, *found)

    def below(self, eps: float) -> np.ndarray:
        """The label of each point's valley, where all are cut at one level."""
        found = {"reachability": self.reaches, "core_distances": self.cores, "ordering": self.order}
        return np.asarray(cluster_optics_dbscan(**found, eps=eps) if len(self.order) else [], int)

    def steep_valleys(self, xi: float, min_share: float) -> np.ndarray:
        if len(self.order) < self.min_points:
            return np.full(len(self.order), NOISE)
        found = {"reachability": self.reaches, "predecessor": self.predecessors, "ordering": self.order}
        with np.errstate(all="ignore"):  # equal points are no step apart
            labels, valleys = cluster_optics_xi(**found, min_samples=self.min_points, min_cluster_size=min_share, xi=xi)
        # The library labels only the innermost valleys, and so takes the rest of a cluster with a dense spot for noise.
        for start, end in valleys:  # inner ones first
            inside = labels[members := self.order[start : end + 1]]
            if len(inside) < len(labels) and np.isin(inside, (NOISE, inside.max())).all():
                labels[members] = inside.max()
        return np.asarray(labels)

    def clustered(self, labels: np.ndarray, details: bool) -> Clustered:
        cloud, own, distinct = self.cloud, self.firsts, np.unique(self.firsts)
        extra = {
            "position": cloud.by_row(np.argsort(self.order)[own]),
            "reachability": cloud.by_row(self.reaches[own], np.isinf(self.reaches[own])),
        }
        reach = min(self.cores[labels != NOISE].max(initial=0), self.max_eps)
        anchors = Anchors(self.points[distinct], labels[distinct], reach)
        return cloud.clustered(labels[own], anchors=anchors, extra=extra if details else None)
