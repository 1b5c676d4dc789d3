"""Cutting numbers into bins.

Values are float64, with NaN for NULL. Edges are the cuts between bins, in rising order, so n edges make n + 1 bins.
A value that equals an edge is in the bin above it. No result depends on the order of the values.
"""

import heapq
import math

import numpy as np

_MOST_COUNTS = 2**22


def bin_numbers(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each value's bin, from 0. NULL has the number after the last bin's."""
    return np.searchsorted(np.append(edges, np.nan), values, side="right").astype(np.int32)  # NaN sorts last


def equal_width(values: np.ndarray, bins: int) -> np.ndarray:
    known = values[~np.isnan(values)]
    if not len(known) or (least := known.min()) == (most := known.max()):
        return np.zeros(0)
    step = most / bins - least / bins  # the range itself may overflow
    halves = least / 2 + step / 2 * np.arange(1, bins)
    # Rounding puts the edge at 0.3, where people look for it, and not at 0.30000000000000004.
    digits = 9 - math.floor(math.log10(step)) if step else 0
    edges = np.unique([round(2 * half, digits) for half in halves.tolist()])
    return np.asarray(edges[(least < edges) & (edges <= most)])


def equal_frequency(values: np.ndarray, bins: int) -> np.ndarray:
    """Equal values share a bin. One that overfills its bin leaves the other values to share the other bins."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    below = np.append(0, np.cumsum(counts))
    cuts = [0]
    for left in range(min(bins, len(distinct)), 1, -1):
        wanted = below[cuts[-1]] + (below[-1] - below[cuts[-1]]) / left
        after = int(np.searchsorted(below, math.ceil(wanted)))
        nearest = after - int(wanted - below[after - 1] < below[after] - wanted)
        cuts.append(min(max(nearest, cuts[-1] + 1), len(distinct) - left + 1))
    return _edges_before(distinct, cuts[1:])


def by_entropy(values: np.ndarray, labels: np.ndarray, most_bins: int | None = None) -> np.ndarray:
    """Cut where it tells most about the labels, which are codes from 0, for as long as a cut pays for itself.

    The test is that of minimum description length (Fayyad and Irani 1993), so a useless column gets no edge at all.
    """
    is_known = ~np.isnan(values)
    distinct, places = np.unique(values[is_known], return_inverse=True)
    if len(distinct) < 2:
        return np.zeros(0)
    classes = int(labels.max()) + 1
    stride = math.ceil(len(distinct) * classes / _MOST_COUNTS)  # above 1, only every so many values may start a bin
    size = math.ceil(len(distinct) / stride)
    counts = np.bincount(places // stride * classes + labels[is_known], minlength=size * classes)
    below = np.vstack([np.zeros(classes), counts.reshape(size, classes).cumsum(axis=0)])

    cuts: list[int] = []
    offers = _best_cut(below, 0, size)
    while offers and len(cuts) + 1 < (most_bins or size):
        _, start, cut, end = heapq.heappop(offers)
        cuts.append(cut * stride)
        for offer in _best_cut(below, start, cut) + _best_cut(below, cut, end):
            heapq.heappush(offers, offer)
    return _edges_before(distinct, sorted(cuts))


def cut_between(low: float, high: float) -> float:
    """A number with few digits that is near the middle, above `low`, and not above `high`."""
    middle, leeway = low / 2 + high / 2, high / 20 - low / 20
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((cut for cut in rounded if abs(cut - middle) <= leeway and low < cut <= high), high)


def _edges_before(distinct: np.ndarray, places: list[int]) -> np.ndarray:
    return np.array([cut_between(float(distinct[at - 1]), float(distinct[at])) for at in places], np.float64)


def _best_cut(below: np.ndarray, start: int, end: int) -> list[tuple[float, int, int, int]]:
    """The best cut of a run of values, after the bits that it saves, negated. Nothing, if it does not pay."""
    if end - start < 2:
        return []
    whole = below[end] - below[start]
    lefts = below[start + 1 : end] - below[start]
    after = _bits(lefts) + _bits(whole - lefts)
    best = int(after.argmin())
    parts = np.array([whole, lefts[best], whole - lefts[best]])
    classes = np.count_nonzero(parts, axis=1)
    of_whole, of_left, of_right = classes * _bits(parts) / parts.sum(axis=1)
    cost = math.log2(whole.sum() - 1) + math.log2(3 ** int(classes[0]) - 2) - (of_whole - of_left - of_right)
    saved = float(_bits(whole) - after[best])
    return [(-saved, start, start + 1 + best, end)] if saved > cost else []


def _bits(counts: np.ndarray) -> np.ndarray:
    """The entropy of counts by class, times their total."""
    total = counts.sum(axis=-1)
    return np.asarray(total * np.log2(np.maximum(total, 1)) - (counts * np.log2(np.maximum(counts, 1))).sum(axis=-1))
