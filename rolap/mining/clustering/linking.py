"""Kaufman and Rousseeuw's two hierarchies: AGNES merges from the leaves up, and DIANA splits from the root down.

A point may stand for several equal rows, as its size says. SciPy's `linkage` knows no sizes, can't be stopped, and
takes twice the memory and, but for single linkage, twice the time.
"""

import heapq
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from rolap.mining.clustering import hierarchy_kernels as kernels
from rolap.mining.clustering.distances import condensed, rule_and_axes, transposed
from rolap.mining.clustering.hierarchy import ROOT, Hierarchy
from rolap.mining.clustering.measure import Measure
from rolap.mining.threads import in_pieces, spans
from rolap.progress import Progress

_STEPS = 10_000_000  # in one call of a kernel


def agglomerate(measure: Measure, points: np.ndarray, sizes: np.ndarray, linkage: str, progress: Progress) -> Hierarchy:
    leaves, code = len(points), kernels.LINKAGES.index(linkage)
    if leaves < 2:
        return Hierarchy.of_merges(np.empty((0, 3)), leaves)
    matrix = condensed(measure, points, lambda step, share: progress(step, share / 3))
    is_squared, piece = code in (kernels.CENTROID, kernels.WARD), max(_STEPS // leaves, 1)
    if is_squared:
        in_pieces(
            lambda first, last: kernels.square_rows(matrix, sizes, code, first, last),
            leaves,
            piece,
            lambda step, _: progress(step, 1 / 3),
            "Squaring distances",
        )
    live, nearest, bounds = np.arange(leaves), np.zeros(leaves, np.int64), np.zeros(leaves)
    merges, merged_sizes = np.empty((leaves - 1, 3)), sizes.astype(np.float64)
    for first, last in spans(leaves - 1, piece):
        progress("Merging clusters", (1 + 2 * first / leaves) / 3)
        kernels.merge_closest(matrix, code, live[: leaves - first], merged_sizes, nearest, bounds, merges[first:last])
    if is_squared:
        merges[:, 2] **= 0.5
    return Hierarchy.of_merges(merges, leaves)


@dataclass(order=True)
class _Cluster:
    rank: tuple[float, int]  # the widest is least, and of equals the oldest
    parent: int  # by the order of splitting
    members: np.ndarray = field(compare=False)


def divide(
    measure: Measure, points: np.ndarray, sizes: np.ndarray, progress: Progress, most: int | None = None
) -> Hierarchy:
    """A node's height is its diameter. Once there are `most` clusters, each has its leaves for children."""
    leaves, coordinates, arguments = len(points), transposed(points), rule_and_axes(measure, points)
    # What each point knows of its own cluster. It looks again only when its farthest point has gone to another.
    sums, reach, farthest = np.zeros(leaves), np.zeros(leaves), np.zeros(leaves, np.int64)
    leaf_parents, heights = np.full(leaves, ROOT), []
    parents: list[int] = []  # of the inner nodes, in the order of splitting
    waiting: list[_Cluster] = []
    ages, went_left = count(), np.zeros(leaves, bool)

    def tell(*_: object) -> None:
        progress("Splitting clusters", min(len(parents) / (most or leaves), 1))

    def queue(members: np.ndarray, stale: np.ndarray, parent: int) -> None:
        leaf_parents[members] = parent
        if len(members) > 1:
            own, own_sizes = coordinates.take(members, axis=1), sizes[members]
            found = sums[members], reach[members], np.zeros(len(members), np.int64)

            def survey(first: int, last: int) -> None:
                kernels.survey(own, own_sizes, stale[first:last], *arguments, *found)

            in_pieces(survey, len(stale), _STEPS // own.size, tell, "")
            sums[members], reach[members], farthest[members[stale]] = found[0], found[1], members[found[2][stale]]
            heapq.heappush(waiting, _Cluster((-found[1].max(), next(ages)), parent, members))

    def split(members: np.ndarray) -> None:
        own, left, to_left = coordinates.take(members, axis=1), np.zeros(len(members), bool), np.zeros(len(members))
        moves = max(_STEPS // own.size, 1)
        while not kernels.splinter(own, sizes[members], sums[members], *arguments, moves, left, to_left):
            tell()
        sums[members], went_left[members] = np.where(left, to_left, sums[members] - to_left), left
        for side in (members[left], members[~left]):
            queue(side, np.flatnonzero(went_left[farthest[side]] != went_left[side]), len(parents) - 1)

    queue(np.arange(leaves), np.arange(leaves), ROOT)
    while waiting:
        cluster = heapq.heappop(waiting)
        parents.append(cluster.parent)
        heights.append(abs(cluster.rank[0]))
        if len(parents) < (most or leaves):
            split(cluster.members)
        else:
            leaf_parents[cluster.members] = len(parents) - 1
    by_split = np.append(leaf_parents, parents[::-1]).astype(np.int64)
    nodes = np.where(by_split == ROOT, ROOT, len(by_split) - 1 - by_split)
    return Hierarchy(nodes, np.append(np.zeros(leaves), heights[::-1]), leaves)
