"""The defaults of DBSCAN: how many rows make a crowd, and a radius that the data suggests."""

import numpy as np
from scipy.spatial import KDTree

from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.distances import pairwise
from rolap.mining.clustering.distinct import Distinct, connected
from rolap.mining.clustering.scales import count_large, lasting, steady_runs
from rolap.mining.threads import in_pieces, stoppably
from rolap.progress import Progress

_MOST_TRIED = 30_000
_PROBES = 2000
_LONG = 1.6  # a factor of the radius
_FEW_AXES = 8  # where a k-d tree beats measuring every distance
_MANY_AXES = 15  # above which scikit-learn's matrix products do
_PIECE = 1 << 20  # distances


def usual_min_points(rows: int) -> int:
    """The more rows there are, the more chance clumps and bridges there are among them."""
    return min(max(round(rows**0.5 / 5), 4), 20, max(rows // 3, 2))


def usual_eps(cloud: Cloud, distinct: Distinct, min_points: int, progress: Progress) -> float:
    """Start from the knee. It is too short where there is no noise, so try others around it if the points are few."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    points, sizes = distinct.points, distinct.sizes
    core = min(max(min_points, 2), len(points), 100)
    if len(points) > _MOST_TRIED:
        probes = points[:: len(points) // _PROBES]
        return _knee(_reaches(*_neighbours(cloud, points, probes, core, progress), sizes, core))
    gaps, others = _neighbours(cloud, points, points, min(core + 12, len(points)), progress)
    reaches, ones = _reaches(gaps, others, sizes, core), np.indices(gaps.shape)[0]
    # Two points are crowded and linked from this radius on.
    links = np.maximum(gaps, np.maximum(reaches[ones], reaches[others]))
    forest = minimum_spanning_tree(
        coo_array((links.ravel(), (ones.ravel(), others.ravel())), (len(points),) * 2)
    ).tocoo()
    radii = ((knee := _knee(reaches)) * 2 ** (np.arange(-6, 24) / 16)).tolist()
    found = (connected(len(points), *(ends[forest.data <= radius] for ends in forest.coords)) for radius in radii)
    runs = steady_runs(radii, [count_large(np.bincount(labels, sizes), sizes.sum()) for labels in found])
    if not runs or runs[-1][-1] < runs[0][0] * _LONG:  # it is all one cluster
        return knee * _LONG
    # Where noise bridges the clusters one by one, no count lasts, and the first that holds at all is the best.
    return lasting(runs, _LONG) or next((run[len(run) // 2] for run in runs if len(run) > 1), knee)


def _neighbours(
    cloud: Cloud, points: np.ndarray, probes: np.ndarray, count: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each probe's nearest points, in order, and those points."""
    if cloud.is_plain and cloud.measure.order == 2 and points.shape[1] > _MANY_AXES:
        from sklearn.neighbors import NearestNeighbors

        origin = points[len(points) // 2]  # products lose the digits of points that lie far from zero
        fitted = NearestNeighbors(n_neighbors=count).fit(points - origin)
        return tuple(stoppably(lambda: fitted.kneighbors(probes - origin), "Choosing eps", progress))
    tree = KDTree(points) if cloud.is_plain and points.shape[1] <= _FEW_AXES else None

    def search(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        if tree:
            return tuple(tree.query(probes[first:last], range(1, count + 1), p=cloud.measure.order))
        gaps = pairwise(cloud.measure, probes[first:last], points)
        nearest = gaps.argpartition(count - 1)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(gaps, nearest, 1).argsort(), 1)
        return np.take_along_axis(gaps, nearest, 1), nearest

    size = 1000 if tree else max(_PIECE // len(points), 16)
    gaps, others = zip(*in_pieces(search, len(probes), size, progress, "Choosing eps"), strict=True)
    return np.concatenate(gaps), np.concatenate(others)


def _reaches(gaps: np.ndarray, others: np.ndarray, sizes: np.ndarray, core: int) -> np.ndarray:
    """The radius that holds `core` rows. However many rows share a point, it goes as far as the next."""
    places = (sizes[others].cumsum(axis=1) < core).sum(axis=1)
    return np.asarray(gaps[np.arange(len(gaps)), np.maximum(places, min(1, core - 1))])


def _knee(reaches: np.ndarray) -> float:
    """Where the sorted radii sag farthest below a straight line. The last few are left out: they may be huge."""
    reaches = np.sort(reaches)[: len(reaches) - len(reaches) // 100]
    knee = reaches[np.argmax(np.linspace(reaches[0], reaches[-1], len(reaches)) - reaches)]
    return float(knee * (1 + 1e-9)) or 1e-9
