"""k-medoids: Kaufman and Rousseeuw's PAM and CLARA, and Ng and Han's CLARANS. Each returns the medoids' point numbers.

PAM makes the choices that the original does, but keeps the cost of every possible swap, split as in Schubert and
Rousseeuw's FastPAM. A change of medoids then reprices only the points whose two nearest have changed, which is about
4 in k of them. All of PAM comes to a dozen passes over the pairs, so it can do without a matrix of distances.

The "ranks" of the points are a row for each: its nearest medoid, the distance to it, and that to the second nearest.
"""

from functools import partial

import numpy as np

from rolap.mining.clustering.centre_kernels import reprice_swaps
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.distance_kernels import RUN
from rolap.mining.clustering.distances import nearest, pairwise, rule_and_axes, transposed
from rolap.mining.clustering.means import total
from rolap.mining.clustering.sampling import sample
from rolap.mining.features import shuffle
from rolap.mining.threads import in_pieces, spans
from rolap.progress import Progress, silent

_PIECE = 4_000_000  # pairs measured at once
_NOISE = 1e-12  # a smaller share of the cost is no gain
_MOST_FALL, _MOST_ERROR = 1e4, 1e-8
_MATRIX_ROWS, _MANY_AXES = 12_000, 16
_NO_MATRIX = np.zeros((0, 0))


def pam(cloud: Cloud, k: int, progress: Progress) -> np.ndarray:
    """BUILD adds the point that lowers the total distance most, k times. SWAP makes the best swap while one gains."""
    matrix, highest = _matrix(cloud, progress), np.inf
    medoids, ranks = np.zeros(0, int), np.tile([0, np.inf, np.inf], (len(cloud), 1))
    while (cost := ranks[:, 1].sum()) > 0:
        # Wild values that have passed through the running sums leave errors there. The remedy is to start them anew.
        if is_new := highest == np.inf or cost * _MOST_FALL < highest:
            swaps, highest = _Swaps(cloud, cloud.points, k, matrix), cost
        swaps.reprice(ranks, "Swapping medoids" if len(medoids) == k else f"Medoid {len(medoids) + 1}", progress)
        if len(medoids) < k:
            medoids = np.append(medoids, np.where(ranks[:, 1] > 0, swaps.costs[-1], np.inf).argmin())
            ranks = _reranked(cloud, medoids, ranks, medoids[-1:])
            continue
        dropped, point = swaps.best()
        if swapped := _after_swap(cloud, medoids, ranks, dropped, point):
            medoids, ranks = swapped
        elif is_new or swaps.costs[[dropped, -1], point].sum() > cost * (1 - _MOST_ERROR):
            break
        else:  # the sums promised a gain that is not there
            highest = np.inf
    return medoids


def clara(cloud: Cloud, k: int, samples: int, size: int, seed: int, progress: Progress) -> np.ndarray:
    """PAM on samples, each with the best medoids so far. The best are those nearest to all the points."""
    random, best, least = np.random.default_rng(seed), np.zeros(0, int), np.inf
    pool = sample(cloud.points, samples * size, random, progress)
    for _ in range(samples if len(cloud) > size else 1):
        drawn = np.concatenate([best, random.choice(pool, min(size - len(best), len(pool)), replace=False)])
        medoids = drawn[pam(cloud.take(drawn), k, progress)]
        if (cost := total(nearest(cloud.measure, cloud.points, cloud.points[medoids], progress)[1])) < least:
            best, least = medoids, cost
    return best


def clarans(cloud: Cloud, k: int, searches: int, size: int, seed: int, progress: Progress) -> np.ndarray:
    """From random medoids, swap with the best of `size` random points, until none of those is better."""
    random, best, least = np.random.default_rng(seed), np.zeros(0, int), np.inf
    for search in range(searches):
        medoids = random.choice(len(cloud), k, replace=False)
        ranks = _ranks(cloud, cloud.points, medoids, progress)
        while True:
            tried = random.choice(len(cloud), min(size, len(cloud)), replace=False)
            swaps = _Swaps(cloud, cloud.points[tried], k, _NO_MATRIX)
            swaps.reprice(ranks, f"Search {search + 1}", progress)
            dropped, candidate = swaps.best()
            if not (swapped := _after_swap(cloud, medoids, ranks, dropped, tried[candidate])):
                break
            medoids, ranks = swapped
        if (cost := ranks[:, 1].sum()) < least:
            best, least = medoids, cost
    return best


def assigned(cloud: Cloud, medoids: np.ndarray, k: int, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """The medoids, and each point's. If samples missed rare rows and left fewer than k, the worst served join them."""
    labels, gaps = nearest(cloud.measure, cloud.points, cloud.points[medoids], progress)
    used = medoids[np.flatnonzero(np.bincount(labels))]
    if len(used) == k or not gaps.any():
        return medoids, labels
    while len(used) < k and gaps.any():
        worst = np.flatnonzero(gaps == gaps.max())
        used = np.append(used, worst[shuffle(list(cloud.points[worst].T))[0]])
        gaps = np.minimum(gaps, pairwise(cloud.measure, cloud.points[used[-1:]], cloud.points, progress)[0])
    return used, nearest(cloud.measure, cloud.points, cloud.points[used], progress)[0]


class _Swaps:
    """The total distance after swapping any medoid for any candidate."""

    def __init__(self, cloud: Cloud, candidates: np.ndarray, k: int, matrix: np.ndarray) -> None:
        self.costs = np.zeros((k + 1, len(candidates)))
        self._ranks = np.zeros((len(cloud), 3))  # these add nothing to any cost
        rule = rule_and_axes(cloud.measure, cloud.points)
        self._reprice = partial(reprice_swaps, transposed(cloud.points), transposed(candidates), matrix, *rule)

    def reprice(self, ranks: np.ndarray, step: str, progress: Progress) -> None:
        changed, candidates = np.flatnonzero((ranks != self._ranks).any(axis=1)), self.costs.shape[1]
        for start, stop in spans(len(changed), 1 << 15):
            work = partial(self._reprice, changed[start:stop], self._ranks, ranks, self.costs)
            size = max(_PIECE // 4 // (stop - start), RUN if candidates > RUN else RUN // 4)
            in_pieces(work, candidates, size, progress, step)
        self._ranks = ranks

    def best(self) -> tuple[int, int]:
        """The medoid and the candidate."""
        candidate = int((self.costs[:-1].min(axis=0) + self.costs[-1]).argmin())
        return int(self.costs[:-1, candidate].argmin()), candidate


def _matrix(cloud: Cloud, progress: Progress) -> np.ndarray:
    """All the distances, if there is room, and measuring one takes longer than fetching it."""
    is_slow = len(cloud.measure.axes) * (1 if cloud.is_plain else 3) > _MANY_AXES
    if len(cloud) <= _MATRIX_ROWS and (is_slow or cloud.measure.order not in (1, 2, np.inf)):
        return pairwise(cloud.measure, cloud.points, cloud.points, progress)
    return _NO_MATRIX


def _after_swap(
    cloud: Cloud, medoids: np.ndarray, ranks: np.ndarray, dropped: int, point: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The medoids and the ranks, if the swap gains."""
    swapped = medoids.copy()
    swapped[dropped] = point
    after = _reranked(cloud, swapped, ranks, np.array([medoids[dropped], point]))
    return (swapped, after) if after[:, 1].sum() < ranks[:, 1].sum() * (1 - _NOISE) else None


def _reranked(cloud: Cloud, medoids: np.ndarray, ranks: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The ranks after some points have become medoids or ceased to be."""
    touched = np.flatnonzero(pairwise(cloud.measure, cloud.points[moved], cloud.points).min(axis=0) <= ranks[:, 2])
    ranks = ranks.copy()
    ranks[touched] = _ranks(cloud, cloud.take(touched).points, medoids, silent)
    return ranks


def _ranks(cloud: Cloud, points: np.ndarray, medoids: np.ndarray, progress: Progress) -> np.ndarray:
    ranks = np.empty((len(points), 3))
    for first, last in spans(len(points), _PIECE // len(medoids)):
        progress("Finding the nearest medoids", first / len(points))
        gaps = pairwise(cloud.measure, cloud.points[medoids], points[first:last])
        best = gaps.argmin(axis=0), np.arange(last - first)
        ranks[first:last, 0], ranks[first:last, 1] = best[0], gaps[best]
        gaps[best] = np.inf
        ranks[first:last, 2] = gaps.min(axis=0)
    return ranks
