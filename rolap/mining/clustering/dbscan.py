"""Ester and others' DBSCAN. The clusters are scikit-learn's, without its lists of neighbours."""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from rolap.errors import MiningError
from rolap.mining.clustering import dbscan_kernels as kernels
from rolap.mining.clustering.boxes import Boxes
from rolap.mining.clustering.cloud import NOISE, Anchors, Cloud, Clustered
from rolap.mining.clustering.distances import rule_and_axes, transposed
from rolap.mining.clustering.distinct import Distinct
from rolap.mining.clustering.hierarchy import tops_of
from rolap.mining.clustering.radii import usual_eps, usual_min_points
from rolap.mining.threads import in_pieces, one_thread, spans
from rolap.progress import Progress

MOST_PAIRS = 10_000_000_000
MOST_MIXED, MOST_WIDE, MOST_NARROW, FEW_AXES = 10_000, 200_000, 2_000_000, 5

_BOXED_BLOCK, _SIFTED_BLOCK = 128, 16  # points
_TILE = 512  # points on each side of a product
_NARROW_PIECE = 4096  # points in one call of a kernel
_WIDE_PIECE = 200_000_000  # coordinates compared in one, since on many axes few boxes are out of reach
_INSTEAD = "Use density_clusters or grid_clusters, or cluster_model on a sample and then predict."


def dbscan(cloud: Cloud, eps: float | None, min_points: int | None, progress: Progress) -> Clustered:
    if not cloud.is_plain:
        distinct = Distinct.of(
            cloud, MOST_MIXED, "With categories, NULLs, Gower's measure or p above 3, dbscan", _INSTEAD
        )
    elif cloud.points.shape[1] > FEW_AXES:
        distinct = Distinct.of(cloud, MOST_WIDE, f"With over {FEW_AXES} features, dbscan", _INSTEAD)
    else:
        distinct = Distinct.of(cloud, MOST_NARROW, "dbscan", _INSTEAD)
    min_points = min_points or usual_min_points(len(cloud))
    eps = eps or usual_eps(cloud, distinct, min_points, progress)
    if len(distinct) ** 2 > MOST_PAIRS:
        _check_pairs(distinct.points, eps, cloud.measure.order)
    labels, cores = _labels_and_cores(cloud, distinct, eps, min_points, progress)
    return cloud.clustered(labels[distinct.of_point], anchors=Anchors(distinct.points[cores], labels[cores], eps))


def _labels_and_cores(
    cloud: Cloud, distinct: Distinct, eps: float, min_points: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Of the distinct points. On two borders, the cluster with the least core wins."""
    count, axes = distinct.points.shape
    order, lows, highs = Boxes.around(distinct.points if cloud.is_plain else distinct.points[:, :0], _BOXED_BLOCK)
    points, sizes = transposed(distinct.points).take(order, axis=1), distinct.sizes[order]
    reach = eps * axes ** max(1 / 2 - 1 / cloud.measure.order, 0) * (1 + 1e-9)
    size, near = _BOXED_BLOCK, np.zeros((0, 0), np.uint8)
    if (
        cloud.is_plain
        and cloud.measure.order == 2
        and axes > FEW_AXES
        and _are_boxes_futile(points, lows, highs, reach)
    ):
        size, near = _SIFTED_BLOCK, _sifted(points, reach, progress)
    blocks = _in_runs(points, size).transpose(1, 0, 2).copy()
    search = (blocks, lows, highs, *rule_and_axes(cloud.measure, points.T), float(eps), reach, near)
    piece = _NARROW_PIECE if axes <= FEW_AXES else max(_WIDE_PIECE // points.size, 16)
    rows_near = np.empty(count)

    def look_around(ones: np.ndarray, enough: float, labels: np.ndarray, step: str) -> np.ndarray:
        kernel = partial(kernels.look_around, search, sizes, enough, labels, rows_near, least := labels.copy())
        in_pieces(lambda first, last: kernel(ones[first:last]), len(ones), piece, progress, step)
        return least

    look_around(np.arange(count), min_points, np.zeros(0, np.int64), "Finding neighbours")
    is_core = rows_near >= min_points
    cores, parents = np.flatnonzero(is_core), np.arange(count)
    for first, last in spans(len(cores), piece):
        progress("Linking neighbours", first / len(cores))
        kernels.link_cores(search, is_core, cores[first:last], parents)

    roots, least = tops_of(parents), np.full(count, count)  # a cluster goes by its least core, and noise by `count`
    np.minimum.at(least, roots[cores], order[cores])
    names = look_around(np.flatnonzero(~is_core & (rows_near > sizes)), np.inf, least[roots], "Finding borders")
    labels = np.where(names < count, np.unique(names, return_inverse=True)[1], NOISE)
    return labels[np.argsort(order)], np.sort(order[cores])


def _are_boxes_futile(points: np.ndarray, lows: np.ndarray, highs: np.ndarray, reach: float) -> bool:
    """Whether so many are within a point's reach that matrix products would find the near blocks sooner."""
    lows, highs, some = lows[len(lows) // 2 :], highs[len(lows) // 2 :], points.T[:: points.shape[1] // 16 + 1]
    gaps = [np.linalg.norm(np.maximum(lows - one, one - highs).clip(0), axis=1) for one in some]
    return bool((np.array(gaps) <= reach).sum() / len(some) * _BOXED_BLOCK > points.shape[1] / 6)


def _in_runs(points: np.ndarray, size: int) -> np.ndarray:
    """By axis, run and place. The last point fills the last run."""
    return np.pad(points, ((0, 0), (0, -points.shape[1] % size)), "edge").reshape(len(points), -1, size)


def _sifted(points: np.ndarray, reach: float, progress: Progress) -> np.ndarray:
    """By point, a bit for each block that may have one within reach. The products are rough, and err towards near."""
    axes, count = points.shape
    with np.errstate(over="ignore"):
        rough = ((points - np.median(points[:, :: count // 100 + 1], axis=1, keepdims=True)) / reach).clip(-1e15, 1e15)
    halves, units = (rough**2).sum(axis=0) * (1 / 2 - (axes + 8) * 2.0**-22), np.ones(count)
    ones, others = (np.vstack(rows, dtype=np.float32) for rows in ([rough, units, halves], [-rough, halves, units]))
    others = _in_runs(others, _TILE).transpose(1, 2, 0).copy()

    def sift(first: int, last: int) -> np.ndarray:
        own = ones[:, first:last].copy()
        near = [(tile @ own).reshape(-1, _SIFTED_BLOCK, last - first).min(axis=1) < 0.501 for tile in others]
        return np.packbits(np.concatenate(near).T, axis=1, bitorder="little")

    with one_thread():
        return np.ascontiguousarray(np.concatenate(in_pieces(sift, count, _TILE, progress, "Finding neighbours")))


def _check_pairs(points: np.ndarray, eps: float, order: float) -> None:
    random = np.random.default_rng(0)
    ones, others = (points[random.integers(len(points), size=size)] for size in (500, len(points) // 50))
    pairs = KDTree(ones).count_neighbors(KDTree(others), eps, p=order) / len(ones) / len(others) * len(points) ** 2
    if pairs > MOST_PAIRS:
        raise MiningError(
            f"About {pairs / 1e6:,.0f} million pairs of rows are within eps = {eps:g} of each other, and dbscan takes"
            f" {MOST_PAIRS // 10**6:,} million at most. Give a smaller eps. {_INSTEAD}"
        )
