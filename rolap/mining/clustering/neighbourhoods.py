"""DBSCAN and OPTICS, by scikit-learn, with a radius that the data suggests."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN, OPTICS
from sklearn.neighbors import NearestNeighbors

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import NOISE, Anchors, Cloud, Clustered
from rolap.mining.clustering.distances import pairwise
from rolap.mining.clustering.distinct import Distinct, connected
from rolap.mining.clustering.scales import count_large, lasting, steady_runs
from rolap.mining.threads import stoppably, thread_count
from rolap.progress import Progress

MOST_PAIRS = 200_000_000
MOST_MIXED, MOST_WIDE, MOST_NARROW, FEW_AXES = 10_000, 200_000, 2_000_000, 5
MOST_ORDERED = 50_000

_MOST_TRIED = 30_000
_PROBES = 2000
_LONG = 1.6  # a factor of the radius
_NOT_PLAIN = "With categories, NULLs, Gower's measure or p above 3,"
_INSTEAD = "Use density_clusters or grid_clusters, or cluster_model on a sample and then predict."


def dbscan(cloud: Cloud, eps: float | None, min_points: int | None, progress: Progress) -> Clustered:
    if not cloud.is_plain:
        distinct = Distinct.of(cloud, MOST_MIXED, f"{_NOT_PLAIN} dbscan", _INSTEAD)
    elif cloud.points.shape[1] > FEW_AXES:
        distinct = Distinct.of(cloud, MOST_WIDE, f"With over {FEW_AXES} features, dbscan", _INSTEAD)
    else:
        distinct = Distinct.of(cloud, MOST_NARROW, "dbscan", _INSTEAD)
    given = _for_library(cloud, distinct.points, progress)
    min_points = min_points or _usual_min_points(len(cloud))
    radius = eps or stoppably(lambda: _usual_eps(cloud, given, distinct.sizes, min_points), "Choosing eps", progress)
    if cloud.is_plain and len(distinct) ** 2 > MOST_PAIRS:
        _check_pairs(given, radius, cloud.measure.order)
    clusterer = DBSCAN(
        radius, min_samples=min_points, n_jobs=thread_count() if len(given) > 20_000 else 1, **_metric(cloud)
    )
    weights = distinct.sizes if len(distinct) < len(cloud) else None
    labels = stoppably(lambda: clusterer.fit_predict(given, sample_weight=weights), "Finding neighbours", progress)
    cores = clusterer.core_sample_indices_
    return cloud.clustered(labels[distinct.of_point], anchors=Anchors(distinct.points[cores], labels[cores], radius))


def optics(cloud: Cloud, min_points: int | None, details: bool, progress: Progress, **options: Any) -> Clustered:
    if len(cloud) > (most := MOST_ORDERED if cloud.is_plain else MOST_MIXED):
        which = "optics" if cloud.is_plain else f"{_NOT_PLAIN} optics"
        raise MiningError(f"{which} takes at most {most:,} rows, and there are {len(cloud):,}. Use dbscan or a sample.")
    distinct, min_points = Distinct.of(cloud, most, "optics", _INSTEAD), min_points or _smoothing_min_points(len(cloud))
    # The library counts no weights here, so equal rows go in side by side, and come out with what the first one found.
    sizes = distinct.sizes.astype(np.int64)
    firsts = np.cumsum(sizes) - sizes
    labels, reaches, positions = np.full(len(cloud), NOISE), np.full(len(cloud), np.inf), np.arange(len(cloud))
    reach = 0.0
    if len(cloud) >= min_points:
        given = _for_library(cloud, np.repeat(distinct.points, sizes, axis=0), progress)
        # The library rounds distances to 15 decimals, so small numbers go in enlarged.
        unit = np.ldexp(1.0, min(np.frexp(max(given.max(), -given.min()))[1], 0))
        given /= unit
        lengths = {name: options[name] / unit for name in ("eps", "max_eps") if name in options}
        clusterer = OPTICS(min_samples=min_points, **_metric(cloud), **options | lengths)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that all is noise, as the result shows
            labels = stoppably(lambda: clusterer.fit_predict(given), "Ordering rows", progress)
        reaches, positions = clusterer.reachability_ * unit, np.argsort(clusterer.ordering_)
        if clusterer.cluster_method == "xi":
            labels = _widened(labels[clusterer.ordering_], clusterer.cluster_hierarchy_)[positions]
        reach = min(clusterer.core_distances_[labels != NOISE].max(initial=0) * unit, options["max_eps"])
    own = firsts[distinct.of_point]
    extra = {
        "position": cloud.by_row(positions[own]),
        "reachability": cloud.by_row(reaches[own], np.isinf(reaches[own])),
    }
    anchors = Anchors(distinct.points, labels[firsts], reach)
    return cloud.clustered(labels[own], anchors=anchors, extra=extra if details else None)


def _widened(walk: np.ndarray, valleys: np.ndarray) -> np.ndarray:
    """The library labels only the innermost valleys, and so takes the rest of a cluster with a dense spot for noise."""
    for start, end in valleys:  # inner ones first
        inside = walk[start : end + 1]
        if len(inside) < len(walk) and np.isin(inside, (NOISE, inside.max())).all():
            inside[:] = inside.max()
    return walk


def _for_library(cloud: Cloud, points: np.ndarray, progress: Progress) -> np.ndarray:
    if not cloud.is_plain:
        return pairwise(cloud.measure, points, points, progress)
    # Without a tree, the library takes distances from dot products, which lose the digits of points far from zero.
    is_far = np.ptp(points, axis=0).max() * 1e3 < abs(points).max()
    return np.ascontiguousarray(points - points[0] if is_far else points)


def _metric(cloud: Cloud) -> dict[str, Any]:
    if not cloud.is_plain:
        return {"metric": "precomputed"}
    return (
        {"metric": "chebyshev"} if cloud.measure.order == np.inf else {"p": cloud.measure.order, "metric": "minkowski"}
    )


def _usual_min_points(rows: int) -> int:
    """The more rows there are, the more chance clumps and bridges there are among them."""
    return min(max(round(rows**0.5 / 5), 4), 20, max(rows // 3, 2))


def _smoothing_min_points(rows: int) -> int:
    """OPTICS wants more points than DBSCAN, or else the sides of its valleys are ragged."""
    return max(_usual_min_points(rows), min(10, rows // 7))


def _usual_eps(cloud: Cloud, points: np.ndarray, sizes: np.ndarray, min_points: int) -> float:
    """Start from the knee. It is too short where there is no noise, so try others around it if the points are few."""
    core, is_few = min(max(min_points, 2), len(points), 100), len(points) <= _MOST_TRIED
    if not is_few:
        return _knee(_reaches(*_neighbours(cloud, points, points[:: len(points) // _PROBES], core), sizes, core))
    gaps, others = _neighbours(cloud, points, points, min(core + 12, len(points)))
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


def _neighbours(cloud: Cloud, points: np.ndarray, probes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each probe's nearest points, in order, and those points."""
    search = NearestNeighbors(n_neighbors=count, **_metric(cloud))
    gaps, others = search.fit(points).kneighbors(probes)
    return gaps, others


def _reaches(gaps: np.ndarray, others: np.ndarray, sizes: np.ndarray, core: int) -> np.ndarray:
    """The radius that holds `core` rows. However many rows share a point, it goes as far as the next."""
    places = (sizes[others].cumsum(axis=1) < core).sum(axis=1)
    return np.asarray(gaps[np.arange(len(gaps)), np.maximum(places, min(1, core - 1))])


def _knee(reaches: np.ndarray) -> float:
    """Where the sorted radii sag farthest below a straight line. The last few are left out: they may be huge."""
    reaches = np.sort(reaches)[: len(reaches) - len(reaches) // 100]
    knee = reaches[np.argmax(np.linspace(reaches[0], reaches[-1], len(reaches)) - reaches)]
    return float(knee * (1 + 1e-9)) or 1e-9


def _check_pairs(points: np.ndarray, eps: float, order: float) -> None:
    """The library keeps every point's neighbours at once."""
    random = np.random.default_rng(0)
    ones, others = (points[random.integers(len(points), size=size)] for size in (500, len(points) // 50))
    pairs = KDTree(ones).count_neighbors(KDTree(others), eps, p=order) / len(ones) / len(others) * len(points) ** 2
    if pairs > MOST_PAIRS:
        raise MiningError(
            f"About {pairs / 1e6:,.0f} million pairs of rows are within eps = {eps:g} of each other, and dbscan holds"
            f" {MOST_PAIRS // 10**6} million at most. Give a smaller eps. {_INSTEAD}"
        )
