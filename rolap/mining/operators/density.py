"""Clusters where rows lie thick: peaks of density, dense cells and neighbourhoods, subclusters, and Gaussians."""

import math
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import PLACEMENT, Cloud, Clustered
from rolap.mining.clustering.measure import LARGEST, Measuring
from rolap.mining.features import Selection
from rolap.mining.options import SEED, Column, Count, Few, Seed, Share, Within
from rolap.mining.registry import operator
from rolap.progress import Progress

_PROTOTYPES = "rolap.mining.clustering.space"

Length = Annotated[float, Within(0, LARGEST, above=True)]
Intervals = Annotated[int, Within(1, 1_000_000)]


@operator(learner=_PROTOTYPES)
def density_clusters(
    data: pa.Table,
    *,
    bandwidth: Length | None = None,
    min_share: Share | None = None,
    measuring: Measuring,
    seed: Seed = SEED,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: the nearest peak of the rows' density, which finds the number of clusters itself.

    `bandwidth` is the standard deviation of the Gaussian kernel. By default it is the one at which the number of peaks
    is steadiest. A peak that less than `min_share` of the rows climb to is left out; that is 0.01, or 0 if a bandwidth
    is given. It takes any number of rows. The density is that of a million of them at most, or of as few as 10,000 if
    they are spread over more than two features.
    """
    from rolap.mining.clustering.peaks import Landscape
    from rolap.mining.clustering.space import Space

    if not len(cloud := averaged_cloud(data, measuring, "density_clusters")):
        return cloud.unclustered()
    space = Space.of(cloud, seed, progress)
    peaks = Landscape.of(space.learned, bandwidth, min_share, progress).peaks.points
    return space.clustered(space.nearest(peaks, progress), peaks, prototypes=peaks, labels=np.arange(len(peaks)))


@operator(learner="rolap.mining.clustering.grid")
def grid_clusters(
    data: pa.Table,
    *,
    intervals: Intervals | dict[Column, Intervals] | None = None,
    min_rows: Count | None = None,
    columns: Selection,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: dense cells of a grid that share a face, or NULL in a cell that is not dense.

    Each number's range is cut into `intervals` equal parts, by default from 5 to 64 by the number of rows. Categories
    and NULLs have cells of their own, which adjoin no others. A cell is dense with `min_rows` rows, by default 30% of
    those in the median row's cell. It takes any number of rows, and suits a few features.
    """
    from rolap.mining.clustering import grid

    cloud = Cloud.of(data, Measuring(**vars(columns), metric="euclidean"))
    numbers = [Column(feature.name) for feature in cloud.measure.encoder.features if feature.is_number]
    counts = dict.fromkeys(numbers, intervals) if isinstance(intervals, int) else intervals or {}
    for name in counts:
        if name not in numbers:
            raise MiningError(f"intervals names {name}, which is not a feature that holds numbers.")
    given = {str(name): count for name, count in counts.items()}
    return grid.grid_clusters(cloud, given, min_rows, progress) if len(cloud) else cloud.unclustered()


@operator(learner=PLACEMENT)
def dbscan(
    data: pa.Table,
    *,
    eps: Length | None = None,
    min_points: Count | None = None,
    measuring: Measuring,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: chains of crowded rows, of any shape, or NULL for noise.

    A row is crowded if `min_points` rows, itself included, are within `eps` of it, and those rows are in its cluster.
    By default `min_points` is up to 20, by the number of rows, and `eps` is a radius at which the number of clusters is
    steady. The limit is 2,000,000 distinct rows; 200,000 with over five features; 10,000 with categories, NULLs,
    Gower's measure or `p` above 3; and 10 billion pairs of neighbours.
    """
    from rolap.mining.clustering.dbscan import dbscan

    cloud = Cloud.of(data, measuring)
    return dbscan(cloud, eps, min_points, progress) if len(cloud) else cloud.unclustered()


@operator(learner=PLACEMENT)
def optics(
    data: pa.Table,
    *,
    min_points: Annotated[int, Within(2, 1000)] | None = None,
    xi: Annotated[float, Within(0, 0.99)] = 0.1,
    min_share: Annotated[float, Within(0, 1, above=True)] = 0.05,
    max_eps: Length | None = None,
    eps: Length | None = None,
    details: bool = False,
    measuring: Measuring,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: crowded regions that may differ in density, or NULL for noise.

    It walks from each row to the nearest one left, as far as `max_eps`. No step counts as shorter than the radius that
    holds `min_points` rows, by default up to 20. A cluster is a valley in the lengths of the steps, whose sides are at
    least `xi` steep, and which holds `min_share` of the rows. With `eps`, the valleys are cut at that level instead.
    `details := true` adds each row's `position` in the walk and its `reachability`, the length of its step. The limit
    is 50,000 rows.
    """
    from rolap.mining.clustering.optics import Walk

    if eps and max_eps and eps > max_eps:
        raise MiningError(f"eps must be at most max_eps, which is {max_eps:g}.")
    walk = Walk.of(Cloud.of(data, measuring), min_points, max_eps or math.inf, progress)
    return walk.clustered(walk.below(eps) if eps else walk.steep_valleys(xi, min_share), details)


@operator(learner=_PROTOTYPES)
def birch(
    data: pa.Table,
    *,
    k: Few | None = None,
    threshold: Length | None = None,
    branching_factor: Annotated[int, Within(2, 10_000)] = 50,
    measuring: Measuring,
    seed: Seed = SEED,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: small subclusters, made in one pass and then merged by Ward's linkage.

    `threshold` is a subcluster's greatest radius. By default it leaves some hundreds of them, and the limit is 20,000.
    Without `k`, merging stops where the heights leap. It takes any number of rows, and makes the subclusters from a
    million of them at most.
    """
    from rolap.mining.clustering import subclusters
    from rolap.mining.clustering.space import Space

    if not len(cloud := averaged_cloud(data, measuring, "birch")):
        return cloud.unclustered()
    cloud.check_k(k or 1)
    return subclusters.birch(Space.of(cloud, seed, progress), k, threshold, branching_factor, progress)


@operator(learner="rolap.mining.clustering.mixtures")
def gaussian_mixture(
    data: pa.Table,
    *,
    k: Few | None = None,
    covariance: Literal["full", "tied", "diag", "spherical"] = "full",
    restarts: Few = 1,
    max_iterations: Count = 100,
    measuring: Measuring,
    seed: Seed = SEED,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: the likeliest of k Gaussians, fitted by expectation maximization.

    Without `k`, it takes the number up to 10 with the best BIC. Each Gaussian has a `covariance` matrix of its own
    (`'full'`), shares one (`'tied'`), or has only variances (`'diag'`) or one variance (`'spherical'`). For each row's
    probabilities, use `cluster_model` and `predict`. It takes any number of rows, and fits a million of them at most.
    """
    from rolap.mining.clustering import mixtures
    from rolap.mining.clustering.space import Space

    if not len(cloud := averaged_cloud(data, measuring, "gaussian_mixture")):
        return cloud.unclustered()
    cloud.check_k(k or 1)
    options = {"n_init": restarts, "max_iter": max_iterations, "random_state": seed}
    return mixtures.gaussian_mixture(Space.of(cloud, seed, progress), k, covariance, progress, **options)


def averaged_cloud(data: pa.Table, measuring: Measuring, method: str) -> Cloud:
    """For a method that averages rows. With categories, Gower's measure lends it the ranges as units."""
    if measuring.p or measuring.metric not in (None, "euclidean", "gower"):
        raise MiningError(f"{method} measures straight lines, so metric can only be 'euclidean' or 'gower'.")
    return Cloud.of(data, measuring)
