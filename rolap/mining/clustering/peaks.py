"""The maxima of a kernel density, after Denton's hierarchical density clustering and Hinneburg and Keim's DENCLUE."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from rolap.errors import MiningError
from rolap.mining.clustering.boxes import Boxes
from rolap.mining.clustering.distances import transposed
from rolap.mining.clustering.distinct import connected
from rolap.mining.clustering.hierarchy import ROOT, Hierarchy
from rolap.mining.clustering.measure import LARGEST
from rolap.mining.clustering.peak_kernels import BLOCK, shift_to_means
from rolap.mining.clustering.scales import LEAST_SHARE, count_large, lasting, steady_runs
from rolap.mining.ranks import ranked
from rolap.mining.threads import in_pieces
from rolap.progress import Progress

_CELL = 0.5  # these two in bandwidths
_SAME_PEAK = 0.5
_MOST_STEPS = 500
_PAIRS_BETWEEN_MEETINGS = 600_000  # of a climber and a cell: fewer take less time than it does to see who has met
_TRIAL_ROWS = 1000
_RUNG = 2 ** (1 / 8)


@dataclass(frozen=True)
class Masses:
    """Points that each stand for some rows: the cells of a grid, or the peaks that they climb to."""

    points: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def of(points: np.ndarray) -> "Masses":
        return Masses(points, np.ones(len(points)))

    def binned(self, bandwidth: float) -> "Masses":
        """Each occupied cell, at the mean of its rows."""
        cells, _ = ranked(_cell_numbers(self.points, bandwidth * _CELL))
        sizes = np.bincount(cells, self.sizes)
        return Masses(np.array([np.bincount(cells, axis * self.sizes) / sizes for axis in self.points.T]).T, sizes)

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class Landscape:
    bandwidth: float
    cells: Masses
    peaks: Masses

    @staticmethod
    def of(rows: np.ndarray, bandwidth: float | None, min_share: float | None, progress: Progress) -> "Landscape":
        """`rows` are in random order."""
        min_share = LEAST_SHARE * (bandwidth is None) if min_share is None else min_share
        bandwidth = bandwidth or _usual_bandwidth(rows[:_TRIAL_ROWS], progress)
        if abs(rows).max() > bandwidth * LARGEST:
            raise MiningError(f"A bandwidth of {bandwidth:g} is too small for numbers as large as these.")
        cells = _affordable_cells(rows, bandwidth)
        peaks, _ = _climb(cells, cells, bandwidth, progress)
        kept = peaks.sizes >= min(min_share * peaks.sizes.sum(), peaks.sizes.max())
        return Landscape(bandwidth, cells, Masses(peaks.points[kept], peaks.sizes[kept]))

    def hierarchy(self, peak_of_leaf: np.ndarray, progress: Progress) -> Hierarchy:
        """Leaves join their peak at the bandwidth. Each doubling merges some peaks, the closest first."""
        used, peak_of_leaf = np.unique(peak_of_leaf, return_inverse=True)
        peaks = Masses(self.peaks.points[used], self.peaks.sizes[used])
        names, merges = np.arange(len(used)), [np.empty((0, 3))]  # a peak is named for the first one under it
        for bandwidth, higher, goes_to in _smoothed(self.cells, peaks, self.bandwidth, 2, progress):
            leaders = _greatest(peaks.sizes, goes_to)
            order = np.argsort(np.linalg.norm(peaks.points - peaks.points[leaders[goes_to]], axis=1), kind="stable")
            order = order[leaders[goes_to[order]] != order]
            merges.append(np.c_[names[order], names[leaders[goes_to[order]]], np.full(len(order), bandwidth)])
            peaks, names = higher, names[leaders]
        top, leaves = Hierarchy.of_merges(np.concatenate(merges), len(used)), len(peak_of_leaf)
        parents = np.append(peak_of_leaf + leaves, np.where(top.parents == ROOT, ROOT, top.parents + leaves))
        return Hierarchy(parents, np.append(np.zeros(leaves), np.maximum(top.heights, self.bandwidth)), leaves)


def _usual_bandwidth(rows: np.ndarray, progress: Progress) -> float:
    """One amid a wide range that gives the same number of peaks. Failing that, about Scott's rule."""
    distinct = rows[ranked(rows.T)[1]]
    if len(distinct) < 2:
        return 1.0
    finest = max(np.median(KDTree(distinct).query(distinct, k=2)[0][:, 1]) / 3, abs(rows).max() * 1e-50)
    bandwidths, counts, every = [], [], Masses.of(rows)
    for bandwidth, peaks, _ in _smoothed(every, every, finest, _RUNG, progress):
        bandwidths.append(bandwidth)
        counts.append(count_large(peaks.sizes, len(rows)))
        if peaks.sizes.max() > (1 - LEAST_SHARE) * len(rows):
            break
    scott = rows.var(axis=0).mean() ** 0.5 * len(rows) ** (-1 / (rows.shape[1] + 4))
    enough = (bandwidth for bandwidth, count in zip(bandwidths, counts, strict=True) if count and bandwidth > scott)
    return float(lasting(steady_runs(bandwidths, counts), 1.9) or next(enough, bandwidths[-1]))


def _smoothed(
    cells: Masses, peaks: Masses, bandwidth: float, factor: float, progress: Progress
) -> Iterator[tuple[float, Masses, np.ndarray]]:
    """Ever wider bandwidths, until one peak is left: their peaks, and the one that each earlier peak climbs to."""
    while len(peaks) > 1:
        bandwidth *= factor
        peaks, goes_to = _climb(cells.binned(bandwidth), peaks, bandwidth, progress)
        yield bandwidth, peaks, goes_to


def _affordable_cells(rows: np.ndarray, bandwidth: float) -> Masses:
    """A cell's neighbours multiply with each axis, so where there are many cells on many axes, fewer rows must do."""
    most = max(10_000, 100_000_000 // 12 ** rows.shape[1])
    for count in (4 * most, len(rows)):
        cells = Masses.of(rows[:count]).binned(bandwidth)
        if len(cells) > most:
            return Masses.of(rows[:most]).binned(bandwidth)
        if count >= len(rows):
            break
    return cells


def _climb(cells: Masses, starts: Masses, bandwidth: float, progress: Progress) -> tuple[Masses, np.ndarray]:
    """The peaks that the starts lead to, and each one's peak. Climbers that meet in a cell go on as one."""
    boxes = Boxes.around(cells.points / bandwidth, BLOCK)
    terrain = transposed(cells.points[boxes.order] / bandwidth), cells.sizes[boxes.order], boxes.lows, boxes.highs
    climbers, goes_to = starts.points / bandwidth, np.arange(len(starts))
    densities, is_moving, done = np.zeros(len(starts)), np.ones(len(starts), bool), 0
    while done < _MOST_STEPS and is_moving.any():
        steps = min(max(_PAIRS_BETWEEN_MEETINGS // (int(is_moving.sum()) * len(cells)), 1), _MOST_STEPS - done)
        climbers, done = _moved(terrain, climbers, densities, is_moving, steps, progress), done + steps
        if len(climbers) > BLOCK:
            met, _ = ranked(_cell_numbers(climbers, _CELL))
            kept = _greatest(densities, met)
            climbers, densities, is_moving, goes_to = climbers[kept], densities[kept], is_moving[kept], met[goes_to]
    met = connected(len(climbers), *KDTree(climbers).query_pairs(_SAME_PEAK, output_type="ndarray").T)
    peaks = Masses(climbers[_greatest(densities, met)] * bandwidth, np.bincount(met[goes_to], starts.sizes))
    return peaks, met[goes_to]


def _moved(
    terrain: tuple[np.ndarray, ...],
    climbers: np.ndarray,
    densities: np.ndarray,
    is_moving: np.ndarray,
    steps: int,
    progress: Progress,
) -> np.ndarray:
    """Where the climbers are after so many steps. It notes their densities, and which still move."""
    places, moving = transposed(climbers), np.flatnonzero(is_moving)

    def shift(first: int, last: int) -> None:
        shift_to_means(*terrain, places, densities, is_moving, moving[first:last], steps)

    in_pieces(shift, len(moving), max(10_000_000 // terrain[0].size, 256), progress, "Climbing to the peaks")
    return places.T


def _cell_numbers(points: np.ndarray, side: float) -> Iterator[np.ndarray]:
    for axis in points.T:
        numbers = np.floor(axis / side)
        yield (numbers - numbers.min()).astype(np.int64) if np.ptp(numbers) < 2**52 else numbers


def _greatest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group from 0, the member with the greatest value."""
    order = np.lexsort((values, groups))
    return order[np.cumsum(np.bincount(groups)) - 1]
