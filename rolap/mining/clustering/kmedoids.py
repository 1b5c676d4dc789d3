"""k-medoids: Kaufman and Rousseeuw's PAM and CLARA, and Ng and Han's CLARANS. Each returns the medoids' point numbers.

PAM makes the choices that the original does, but keeps the cost of every possible swap, split as in Schubert and
Rousseeuw's FastPAM. A change of medoids then reprices only the points whose two nearest have changed, which is about
4 in k of them, and no matrix of distances is needed.
"""

import numpy as np

from rolap.mining.clustering.centre_kernels import reprice_swaps
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.distance_kernels import RUN
from rolap.mining.clustering.distances import in_pieces, nearest, pairwise, rule_and_axes, transposed
from rolap.mining.clustering.means import total
from rolap.mining.clustering.sampling import sample
from rolap.mining.threads import spans
from rolap.progress import Progress

_PIECE = 8_000_000  # pairs, or their coordinates, in one call of a kernel
_NOISE = 1e-12  # a smaller share of the cost is no gain
_MOST_FALL = 1e4  # once the cost has fallen so many times over, the running sums have lost too many digits


def pam(cloud: Cloud, k: int, progress: Progress) -> np.ndarray:
    """BUILD adds the point that lowers the total distance most, k times. SWAP makes the best swap while one gains."""
    medoids, ranks = np.zeros(0, int), _unranked(len(cloud), np.inf)
    costs, priced, priced_at = np.zeros((k + 1, len(cloud))), _unranked(len(cloud), 0), np.inf
    while (cost := ranks[:, 1].sum()) > 0:
        step = "Swapping medoids" if len(medoids) == k else f"Choosing medoid {len(medoids) + 1}"
        if cost * _MOST_FALL < priced_at:
            costs[:], priced, priced_at = 0, _unranked(len(cloud), 0), cost
        changed = np.flatnonzero((priced != ranks).any(axis=1))
        _reprice(cloud.take(changed), cloud.points, priced[changed], ranks[changed], costs, step, progress)
        priced = ranks
        if len(medoids) < k:
            costs[-1, medoids] = np.inf
            medoids = np.append(medoids, costs[-1].argmin())
            ranks = _reranked(cloud, medoids, ranks, medoids[-1:])
        elif swapped := _best_swap(cloud, medoids, ranks, np.arange(len(cloud)), costs):
            medoids, ranks = swapped
        else:
            break
    return medoids


def clara(cloud: Cloud, k: int, samples: int, size: int, seed: int, progress: Progress) -> np.ndarray:
    """PAM on samples, each with the best medoids so far. The best are those nearest to all the points."""
    samples = samples if len(cloud) > size else 1
    random, best, least = np.random.default_rng(seed), np.zeros(0, int), np.inf
    pool = sample(cloud.points, samples * size, random, progress)
    for _ in range(samples):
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
        swapped: tuple[np.ndarray, np.ndarray] | None = medoids, _ranks(cloud, cloud.points, medoids, progress)
        while swapped:
            medoids, ranks = swapped
            tried = random.choice(len(cloud), min(size, len(cloud)), replace=False)
            costs = np.zeros((k + 1, len(tried)))
            _reprice(
                cloud, cloud.points[tried], _unranked(len(cloud), 0), ranks, costs, f"Search {search + 1}", progress
            )
            swapped = _best_swap(cloud, medoids, ranks, tried, costs)
        if (cost := ranks[:, 1].sum()) < least:
            best, least = medoids, cost
    return best


def _best_swap(
    cloud: Cloud, medoids: np.ndarray, ranks: np.ndarray, candidates: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The medoids and ranks after it, if it gains."""
    candidate = (costs[:-1].min(axis=0) + costs[-1]).argmin()
    dropped, swapped = costs[:-1, candidate].argmin(), medoids.copy()
    swapped[dropped] = candidates[candidate]
    after = _reranked(cloud, swapped, ranks, np.array([medoids[dropped], swapped[dropped]]))
    return (swapped, after) if after[:, 1].sum() < ranks[:, 1].sum() * (1 - _NOISE) else None


def _reprice(
    cloud: Cloud,
    candidates: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    costs: np.ndarray,
    step: str,
    progress: Progress,
) -> None:
    rule, others = rule_and_axes(cloud.measure, cloud.points, candidates), transposed(candidates)
    width = RUN if len(candidates) > RUN else RUN // 4
    for start, stop in spans(len(cloud), max(_PIECE * 8 // (RUN * len(others)), 1)):
        part = transposed(cloud.points[start:stop]), others

        def work(first: int, last: int, part: tuple = part, rows: slice = slice(start, stop)) -> None:
            reprice_swaps(*part, first, last, *rule, old[rows], new[rows], costs)

        in_pieces(work, len(candidates), max(width, _PIECE // 8 // (stop - start) // RUN * RUN), progress, step)


def _unranked(count: int, distance: float) -> np.ndarray:
    """Ranks before there are medoids. At a distance of 0 they add nothing to any cost."""
    return np.tile([0.0, distance, distance], (count, 1))


def _reranked(cloud: Cloud, medoids: np.ndarray, ranks: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The ranks after some points have become medoids or ceased to be."""
    touched = np.flatnonzero(pairwise(cloud.measure, cloud.points[moved], cloud.points).min(axis=0) <= ranks[:, 2])
    ranks = ranks.copy()
    ranks[touched] = _ranks(cloud, cloud.take(touched).points, medoids, lambda *_: None)
    return ranks


def _ranks(cloud: Cloud, points: np.ndarray, medoids: np.ndarray, progress: Progress) -> np.ndarray:
    """For each point its nearest medoid, the distance to it, and the distance to the second nearest."""
    ranks = np.empty((len(points), 3))
    for first, last in spans(len(points), _PIECE // len(medoids)):
        progress("Finding the nearest medoids", first / len(points))
        gaps = pairwise(cloud.measure, cloud.points[medoids], points[first:last])
        best = gaps.argmin(axis=0), np.arange(last - first)
        ranks[first:last, 0], ranks[first:last, 1] = best[0], gaps[best]
        gaps[best] = np.inf
        ranks[first:last, 2] = gaps.min(axis=0)
    return ranks
