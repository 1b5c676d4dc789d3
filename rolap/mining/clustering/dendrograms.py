"""A hierarchy as a table with a row for each node, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Cloud, numbering
from rolap.mining.clustering.hierarchy import ROOT, Hierarchy
from rolap.mining.options import column_named, spelled
from rolap.mining.tables import plain, side_by_side
from rolap.quoting import fold

_SHAPE = ("node", "parent", "height", "size")
_CUT = ("cluster", "cluster_node")


def leaf_names(cloud: Cloud) -> pa.Table:
    """The one column that tells a leaf's row: `id`, or else an identifier, or else the row's number."""
    if not cloud.ids:
        return pa.table({"row": np.arange(1, len(cloud.data) + 1)})
    if fold(cloud.ids[0]) in (*_SHAPE, *_CUT):
        raise MiningError(f"A dendrogram has a column {cloud.ids[0]!r} of its own. Rename the id in the input.")
    return cloud.data.select(cloud.ids[:1])


def to_table(cloud: Cloud, names: pa.Table, tree: Hierarchy, order: np.ndarray) -> pa.Table:
    """The tree's leaves are the cloud's points by `leaf_order`. A row with no point is a lone root with no height."""
    blank = np.setdiff1d(np.arange(len(names)), cloud.rows, assume_unique=True) if cloud.rows is not None else order[:0]
    blank = blank[np.argsort(_ranks(names.take(blank)), kind="stable")]
    inner = len(tree.parents) - tree.leaves
    rows = pa.concat_arrays([pa.array(cloud.rows_of(order)), pa.nulls(inner, pa.int64()), pa.array(blank)])
    parents = np.append(tree.parents, np.full(len(blank), ROOT))
    shape = {
        "node": np.arange(len(parents)),
        "parent": pa.array(parents, mask=parents == ROOT),
        "height": pa.concat_arrays([pa.array(tree.heights), pa.nulls(len(blank), pa.float64())]),
        "size": np.append(tree.sizes(), np.ones(len(blank), np.int64)),
    }
    return side_by_side(pa.table(shape), names.take(rows))


def leaf_order(cloud: Cloud, names: pa.Table, of_point: np.ndarray) -> np.ndarray:
    """The cloud's points by their values, and equal ones by name."""
    if of_point.max(initial=-1) + 1 == len(of_point):
        return np.argsort(of_point)
    return np.lexsort((_ranks(names)[cloud.rows_of(np.arange(len(cloud)))], of_point))


def with_equal_rows(tree: Hierarchy, sizes: np.ndarray) -> Hierarchy:
    """A leaf that stands for several rows becomes that many, which merge one by one at height 0."""
    groups = np.repeat(np.arange(tree.leaves), sizes.astype(np.int64))
    rows, is_repeat = len(groups), np.diff(groups, prepend=-1) == 0
    repeats = np.flatnonzero(is_repeat)
    tops = np.where(is_repeat, rows + np.cumsum(is_repeat) - 1, np.arange(rows))  # of a group, up to each row
    added = rows + len(repeats) - tree.leaves
    moved = np.where(tree.parents == ROOT, ROOT, tree.parents + added)
    parents = np.append(np.empty(rows + len(repeats), np.int64), moved[tree.leaves :])
    parents[repeats] = parents[tops[repeats - 1]] = tops[repeats]
    parents[tops[np.cumsum(sizes).astype(np.int64) - 1]] = moved[: tree.leaves]
    return Hierarchy(parents, np.append(np.zeros(added), tree.heights), rows)


@dataclass(frozen=True)
class Dendrogram:
    """A table that has been checked to be a tree, or several. It may have been filtered or made by other means."""

    table: pa.Table  # in the order of the nodes of `tree`
    node: str
    tree: Hierarchy
    blanks: pa.Table  # the rows that had no features

    @staticmethod
    def of(table: pa.Table) -> "Dendrogram":
        node, parent, height = (column_named(name, table.column_names, of="The dendrogram") for name in _SHAPE[:3])
        try:
            table = table.take(pc.sort_indices(plain(table[node])))
            nodes = plain(table[node])
            parents = pc.index_in(plain(table[parent]).cast(nodes.type), value_set=nodes).fill_null(ROOT).to_numpy()
            heights = table[height].cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException as error:
            raise MiningError("A dendrogram's node and parent must be of one type, and its height a number.") from error
        if nodes.null_count or pc.any(pc.equal(nodes[1:], nodes[:-1])).as_py():
            raise MiningError(
                "Each row of a dendrogram needs a node of its own. If it has cells, give its partition_by here too."
            )
        is_leaf = np.bincount(parents + 1, minlength=len(parents) + 1)[1:] == 0
        is_blank = is_leaf & (parents == ROOT) & np.isnan(heights)
        if np.isnan(heights[~is_leaf]).any():
            raise MiningError("A node of the dendrogram has children but no height.")
        order = np.append(np.flatnonzero(is_leaf & ~is_blank), _upwards(np.flatnonzero(~is_leaf), parents))
        places = np.full(len(parents) + 1, ROOT)
        places[order] = np.arange(len(order))
        leaves = np.count_nonzero(is_leaf & ~is_blank)
        tree = Hierarchy(places[parents[order]], np.where(is_leaf, 0, heights)[order], int(leaves))
        return Dendrogram(table.take(order), node, tree, table.filter(is_blank))

    def under(self, nodes: Sequence[Any]) -> np.ndarray:
        """The one of these nodes that each leaf falls under."""
        known, parents = plain(self.table[self.node]), self.tree.parents
        try:
            places = pc.index_in(pa.array(nodes).cast(known.type), value_set=known).to_pylist()
        except (pa.ArrowException, OverflowError) as error:
            raise MiningError(f"nodes takes values of the column node, not {spelled(nodes)[:80]}.") from error
        if None in places:
            raise MiningError(f"The dendrogram has no node {spelled(nodes[places.index(None)])} to cut at.")
        is_chosen = np.zeros(len(parents), bool)
        is_chosen[places] = True
        above = self.tree.under(is_chosen)
        for inner in np.flatnonzero(is_chosen & (parents != ROOT) & is_chosen[above[parents]])[:1]:
            outer = above[parents[inner]]
            raise MiningError(f"nodes must not overlap, but {known[inner]} is under {known[outer]}.")
        if len(missed := np.flatnonzero(~is_chosen[above[: self.tree.leaves]])):
            raise MiningError(
                f"nodes must cover every leaf, but they miss {len(missed):,}, such as node {known[missed[0]]}."
            )
        return above[: self.tree.leaves]

    def leaves(self, tops: np.ndarray) -> pa.Table:
        """The leaves' rows, with the cluster and the node that each was cut into."""
        for name in self.table.column_names:
            if fold(name) in _CUT:
                raise MiningError(f"The dendrogram has a column {name!r} already. Rename it.")
        kept = [name for name in self.table.column_names if fold(name) not in _SHAPE[1:]]
        blank = np.arange(len(tops) + len(self.blanks)) >= len(tops)
        padding = np.zeros(len(self.blanks), np.int32)
        clusters = numbering(tops, np.arange(len(tops), dtype=np.float64)[:, None])[tops]
        added = {
            "cluster": pa.array(np.append(clusters, padding), mask=blank),
            "cluster_node": self.table[self.node].take(pa.array(np.append(tops, padding), mask=blank)),
        }
        return side_by_side(pa.concat_tables([self.table[: len(tops)], self.blanks]).select(kept), pa.table(added))


def _upwards(inner: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """The inner nodes, each before its parent. A tree from `dendrogram` is in that order as it is."""
    if ((parents[inner] > inner) | (parents[inner] == ROOT)).all():
        return inner
    above, depths = np.append(parents, ROOT), np.append(np.ones(len(parents), np.int64), 0)
    for _ in range(len(parents).bit_length()):
        above, depths = above[above], depths + depths[above]
    if (above != ROOT).any():
        raise MiningError("The dendrogram is not a tree: a node is its own ancestor.")
    return inner[np.argsort(-depths[inner], kind="stable")]


def _ranks(names: pa.Table) -> np.ndarray:
    try:
        return np.asarray(pc.rank(plain(names.column(0)), tiebreaker="first"))
    except pa.ArrowException as error:
        raise MiningError("id takes a column of plain values, not lists or structs.") from error
