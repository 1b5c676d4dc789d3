"""Lloyd's k-means, from the best of several greedy k-means++ starts.

On a large cloud the starts are tried on a summary: a sample, and all the far-out points, which a sample would miss.
The winner is then so near the end that a few rounds over all the points finish it.
"""

import math
from dataclasses import dataclass

import numpy as np

from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.distance_kernels import RUN, find_nearest
from rolap.mining.clustering.distances import has_gaps, nearest, pairwise, rule_and_axes, transposed
from rolap.mining.clustering.means import Averager
from rolap.mining.clustering.sampling import sample
from rolap.mining.features import shuffle
from rolap.mining.threads import in_pieces
from rolap.progress import Progress

EXACT_ROWS = 100_000
"""Up to this many points the rounds go on until none changes cluster, and above it until `TOLERANCE` of them do."""
TOLERANCE = 0.002

_LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_PER_CLUSTER = 2000, 20_000, 200
_PIECE = 10_000_000  # coordinates compared in one call of a kernel


@dataclass(frozen=True)
class Solution:
    centres: np.ndarray
    labels: np.ndarray
    distances: np.ndarray


def best_start(cloud: Cloud, k: int, restarts: int, rounds: int, seed: int, progress: Progress) -> np.ndarray:
    """Centres for `lloyd`. They are fewer than k if the distinct points are."""
    summary, weights = _summary(cloud, k, np.random.default_rng(seed), progress)
    averager = Averager.of(summary.measure, summary.points, weights)

    def attempt(number: int) -> tuple[float, np.ndarray]:
        def tell(*_: object) -> None:
            progress("Choosing centres", number / restarts)

        centres = _plus_plus(summary, weights, k, np.random.default_rng([seed, number]), tell)
        found = _rounds(summary, averager, centres, rounds, TOLERANCE, tell)
        return (weights * found.distances**2).sum(), found.centres

    best: np.ndarray = min(map(attempt, range(restarts)), key=lambda tried: tried[0])[1]
    return best


def lloyd(cloud: Cloud, centres: np.ndarray, rounds: int, tolerance: float | None, progress: Progress) -> Solution:
    if tolerance is None:
        tolerance = TOLERANCE * (len(cloud) > EXACT_ROWS)
    return _rounds(cloud, Averager.of(cloud.measure, cloud.points), centres, rounds, tolerance, progress)


def _rounds(
    cloud: Cloud, averager: Averager, centres: np.ndarray, rounds: int, tolerance: float, progress: Progress
) -> Solution:
    k, points = len(centres), transposed(cloud.points)
    labels, distances, sums = np.full(len(cloud), -1, np.int32), np.empty(len(cloud)), averager.no_sums(k)
    few = tolerance * (averager.weights.sum() or len(cloud))
    piece = max(min(_PIECE // centres.size, 1 << 16), RUN, 16 * k)  # each piece returns sums for all k
    rule, axes = rule_and_axes(cloud.measure, cloud.points[: len(cloud) * cloud.has_gaps], centres)

    def assign(first: int, last: int) -> tuple[float, np.ndarray]:
        old = labels[first:last].copy()
        find_nearest(points, transposed(centres), first, last, rule, axes, labels, distances)
        return averager.moves(first, old, labels[first:last], k)

    for done in range(rounds):
        moved, changes = zip(*in_pieces(assign, len(cloud), piece, progress, f"Round {done + 1}"), strict=True)
        if done and sum(moved) <= few:
            break
        sums += sum(changes)
        centres = _refilled(cloud, averager.centres(sums, labels), centres, distances)
    return Solution(centres, labels, distances)


def _refilled(cloud: Cloud, centres: np.ndarray, before: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """A cluster that has lost all its points starts again at the point that is worst served."""
    if has_gaps(centres):
        left = distances.copy()
        for empty in np.flatnonzero(np.isnan(centres).all(axis=1)):
            centres[empty] = before[empty]
            if left.max() > 0:
                worst = cloud.take(np.flatnonzero(left == left.max())).shuffled().points[:1]
                centres[empty] = worst[0]
                left = np.minimum(left, pairwise(cloud.measure, worst, cloud.points)[0])
    return centres


def _summary(cloud: Cloud, k: int, random: np.random.Generator, progress: Progress) -> tuple[Cloud, np.ndarray]:
    """Some of the points in an order of their own, and how many each stands for."""
    size = max(min(len(cloud) // 10, _MOST_SAMPLE), _LEAST_SAMPLE, _SAMPLE_PER_CLUSTER * k)
    if len(cloud) <= 2 * size:
        return cloud.shuffled(), np.ones(len(cloud))
    drawn = sample(cloud.points, size, random, progress)
    rough = _plus_plus(cloud.take(drawn), np.ones(size), k, random, progress)
    labels, oddities = nearest(cloud.measure, cloud.points, rough, progress)
    # A point is odd if it is far from its rough centre, or if few others share that centre.
    oddities *= oddities
    oddities += (oddities[drawn].mean() * len(cloud) / k / np.bincount(labels).clip(1))[labels]
    edge = np.partition(oddities, -size // 4)[-size // 4]
    far, drawn = np.flatnonzero(oddities > edge), drawn[oddities[drawn] <= edge]
    far = far[shuffle(list(cloud.points[far].T))]
    weights = np.repeat([round((len(cloud) - len(far)) / len(drawn)), 1.0], [len(drawn), len(far)])
    return cloud.take(np.concatenate([drawn, far])), weights


def _plus_plus(
    cloud: Cloud, weights: np.ndarray, k: int, random: np.random.Generator, progress: Progress
) -> np.ndarray:
    """Each centre is the best of a few points, drawn by their squared distance from the centres so far."""
    chosen: list[int] = []
    squares, odds = np.full(len(cloud), np.inf), weights.cumsum()
    while len(chosen) < k and odds[-1] > 0:
        progress("Choosing centres", len(chosen) / k)
        tried = np.searchsorted(odds, (1 - random.random(2 + int(math.log(k)) if chosen else 1)) * odds[-1])
        outcomes = np.minimum(squares, pairwise(cloud.measure, cloud.points[tried], cloud.points) ** 2)
        best = (outcomes * weights).sum(axis=1).argmin()
        chosen.append(tried[best])
        squares = outcomes[best]
        odds = (squares * weights).cumsum()
    return cloud.points[chosen]
