"""Clusters within clusters."""

from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import PLACEMENT, Anchors, Cloud, Clustered
from rolap.mining.clustering.dendrograms import Dendrogram, leaf_names, leaf_order, to_table, with_equal_rows
from rolap.mining.clustering.distinct import Distinct
from rolap.mining.clustering.hierarchy import MOST_BY_DEFAULT, Hierarchy
from rolap.mining.clustering.measure import Measuring
from rolap.mining.operators.density import Length, averaged_cloud
from rolap.mining.options import SEED, Count, Seed, Share, Within
from rolap.mining.ranks import ranked
from rolap.mining.registry import operator
from rolap.progress import Progress

MOST_DISTINCT = 25_000

Linkage = Literal["single", "complete", "average", "centroid", "ward"]
Height = Annotated[float, Within(0)]


@operator(learner=PLACEMENT)
def agnes(
    data: pa.Table,
    *,
    k: Count | None = None,
    height: Height | None = None,
    linkage: Linkage = "average",
    measuring: Measuring,
    progress: Progress,
) -> Clustered:
    """The input, plus `cluster`: what is left after merging the two closest clusters again and again.

    It stops at `k` clusters, or before the first merge above `height`. With neither, it stops where the heights leap,
    at 20 clusters or fewer. Equal rows are never parted. Distances are measured as in `distances`, so columns of all
    types will do. The limit is 25,000 distinct rows, which take 2.5 GB.

    The `linkage` is the distance between two clusters: that of their closest rows (`'single'`), of their farthest
    (`'complete'`), the mean over all pairs (`'average'`), the distance between their means (`'centroid'`), or that
    times `sqrt(2 * a * b / (a + b))` for sizes a and b (`'ward'`).
    """
    from rolap.mining.clustering.linking import agglomerate

    cloud, distinct = _to_cut(data, measuring, "agnes", k, height)
    return _cut(
        cloud, distinct, agglomerate(cloud.measure, distinct.points, distinct.sizes, linkage, progress), k, height
    )


@operator(learner=PLACEMENT)
def diana(
    data: pa.Table, *, k: Count | None = None, height: Height | None = None, measuring: Measuring, progress: Progress
) -> Clustered:
    """The input, plus `cluster`: what is left after splitting the widest cluster again and again.

    The row farthest from the others starts a splinter group, and those follow that are nearer to it than to the rest.
    It stops at `k` clusters, or when none is wider than `height`. With neither, it stops where the widths leap, at 20
    clusters or fewer. Equal rows are never parted. Distances are measured as in `distances`, so columns of all types
    will do. The limit is 25,000 distinct rows.
    """
    from rolap.mining.clustering.linking import divide

    cloud, distinct = _to_cut(data, measuring, "diana", k, height)
    most = k or (MOST_BY_DEFAULT + 1 if height is None else None)
    return _cut(cloud, distinct, divide(cloud.measure, distinct.points, distinct.sizes, progress, most), k, height)


@operator()
def dendrogram(
    data: pa.Table,
    *,
    method: Literal["agnes", "diana", "density"] = "agnes",
    linkage: Linkage | None = None,
    bandwidth: Length | None = None,
    min_share: Share | None = None,
    measuring: Measuring,
    seed: Seed = SEED,
    progress: Progress,
) -> pa.Table:
    """A whole hierarchy of clusters: each `node` with its `parent`, `height` and `size` in rows, and a leaf's id.

    Leaves are numbered from 0 in the order of their values, and the other nodes from the lowest up. The last column is
    `id`, or else the first identifier among the columns, or else `row`: the leaf's place in the input, from 1. A row
    whose features are all NULL is a leaf with no parent and no height. The shell's `.tree` draws the result.

    - `'agnes'` merges by `linkage` (`'average'`), and a height is the distance at a merge.
    - `'diana'` splits, and a height is a cluster's diameter. Both take 25,000 distinct rows at most.
    - `'density'` puts the rows under the clusters of `density_clusters`, whose `bandwidth`, `min_share` and `seed` it
      takes, and doubles the bandwidth until one peak is left. A height is a bandwidth. It takes any number of rows.
    """
    from rolap.mining.clustering.linking import agglomerate, divide

    if linkage and method != "agnes":
        raise MiningError(f"linkage is for method := 'agnes', and means nothing to {method!r}.")
    if (bandwidth or min_share) and method != "density":
        raise MiningError(f"bandwidth and min_share are for method := 'density', and mean nothing to {method!r}.")
    cloud = averaged_cloud(data, measuring, "A density") if method == "density" else Cloud.of(data, measuring)
    names = leaf_names(cloud)
    of_point = ranked(cloud.points.T)[0] if method == "density" else None
    if of_point is not None and of_point.any():  # rows that are all equal have no density, and merge as in AGNES
        from rolap.mining.clustering.peaks import Landscape
        from rolap.mining.clustering.space import Space

        space = Space.of(cloud, seed, progress)
        landscape = Landscape.of(space.learned, bandwidth, min_share, progress)
        order = leaf_order(cloud, names, of_point)
        tree = landscape.hierarchy(space.nearest(landscape.peaks.points, progress)[order], progress)
        return to_table(cloud, names, tree, order)
    distinct = Distinct.of(cloud, MOST_DISTINCT, method, "Give method := 'density', or a sample.")
    if method == "diana":
        tree = divide(cloud.measure, distinct.points, distinct.sizes, progress)
    else:
        tree = agglomerate(cloud.measure, distinct.points, distinct.sizes, linkage or "average", progress)
    return to_table(cloud, names, with_equal_rows(tree, distinct.sizes), leaf_order(cloud, names, distinct.of_point))


@operator()
def cut_dendrogram(
    tree: pa.Table, *, k: Count | None = None, height: Height | None = None, nodes: list[Any] | None = None
) -> pa.Table:
    """A dendrogram's leaves, each with its `node`, its id, its `cluster`, and the `cluster_node` that it is under.

    Cut it into `k` clusters, or into those no higher than `height`, or at any `nodes` that have each leaf under just
    one of them. With none of these, it is cut where the heights leap. Any table with a `node`, a `parent` and a
    `height` will do, and a row whose parent is not in it is a root.
    """
    _check_one_cut(k=k, height=height, nodes=nodes)
    checked = Dendrogram.of(tree)
    return checked.leaves(checked.tree.cut(k, height) if nodes is None else checked.under(nodes))


def _to_cut(
    data: pa.Table, measuring: Measuring, method: str, k: int | None, height: float | None
) -> tuple[Cloud, Distinct]:
    _check_one_cut(k=k, height=height)
    cloud = Cloud.of(data, measuring)
    cloud.check_k(k or 1)
    instead = "Use birch or density_clusters, or cluster_model on a sample and then predict."
    return cloud, Distinct.of(cloud, MOST_DISTINCT, method, instead)


def _cut(cloud: Cloud, distinct: Distinct, tree: Hierarchy, k: int | None, height: float | None) -> Clustered:
    labels = np.unique(tree.cut(k and min(k, len(distinct)), height), return_inverse=True)[1]
    return cloud.clustered(labels[distinct.of_point], anchors=Anchors(distinct.points, labels))


def _check_one_cut(**ways: object) -> None:
    if len(given := [name for name, value in ways.items() if value is not None]) > 1:
        raise MiningError(f"Give only one of {' and '.join(given)}: each says where to cut.")
