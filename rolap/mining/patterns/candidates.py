"""The frequent patterns of some labelled rows, and how much each says of the class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from rolap.mining.itemsets.baskets import Baskets
from rolap.mining.itemsets.frequent import Itemsets, frequent
from rolap.mining.lazy.levels import Levels
from rolap.mining.patterns.counting import class_counts
from rolap.mining.patterns.pattern import Pattern, Test, matches

MOST_ROWS = 10_000
"""Patterns are mined on a sample of more rows."""

_MOST_CLASSES = 16
_FEWEST_ROWS = 2  # on either side of a pattern: to single out one row is to learn it by heart
_CUTS_PER_NUMBER = 4
_FIRST_COST, _FURTHER_COST = 2.0, 4.0
"""What a pattern's tests must gain, in nats over all rows. The best of thousands gains a little by chance."""


@dataclass(frozen=True)
class Sample:
    """Rows in the order of their classes, each of which has some."""

    codes: np.ndarray  # by feature and row
    labels: np.ndarray
    weights: np.ndarray  # by class; the mean row weighs 1

    @staticmethod
    def of(codes: np.ndarray, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Sample":
        """Of these rows, with a label and a weight each. If there are many classes, the lightest count as one."""
        masses = np.bincount(labels, weights)
        heaviest = np.sort(np.argsort(-masses, kind="stable")[: min(np.count_nonzero(masses), _MOST_CLASSES)])
        numbers = np.full(len(masses), len(heaviest))
        numbers[heaviest] = np.arange(len(heaviest))
        labels = numbers[labels]
        chosen = stratified(labels, MOST_ROWS)
        means = np.bincount(labels, weights) / np.bincount(labels)
        return Sample(codes[:, rows[chosen]], labels[chosen], means / means[labels[chosen]].mean())

    def gains(self, inside: np.ndarray) -> np.ndarray:
        """The information gain of splitting off so many rows of each class, in nats over all rows."""
        whole, inside = np.bincount(self.labels) * self.weights, inside * self.weights
        return np.asarray(_disorder(whole) - _disorder(inside) - _disorder(whole - inside))


@dataclass(frozen=True)
class Candidates:
    tests: list[Test]
    bitmaps: np.ndarray  # by test and word
    starts: np.ndarray  # each class's first word
    sets: Itemsets  # of numbers in `tests`
    counts: np.ndarray  # by pattern and class
    worths: np.ndarray  # each pattern's gain, less the cost of its tests

    def numbers(self, at: int) -> np.ndarray:
        return self.sets.items[self.sets.offsets[at] : self.sets.offsets[at + 1]]

    def pattern(self, at: int) -> Pattern:
        return tuple(self.tests[number] for number in self.numbers(at))


def candidates(
    sample: Sample, levels: Levels, splits: int, min_support: float, max_size: int, among: np.ndarray | slice
) -> Candidates:
    """The patterns that are frequent `among` the sample's rows, made of the two sides of its best few `splits`."""
    tests = _promising_tests(sample, levels, splits)
    passes = np.array([matches((test,), levels, sample.codes) for test in tests], bool).reshape(-1, len(sample.labels))
    own = np.ascontiguousarray(passes[:, among].T)
    baskets = np.arange(len(own), dtype=np.int32).repeat(len(tests))
    sets = frequent(
        Baskets.of(baskets, np.where(own, np.arange(len(tests), dtype=np.int32), -1).ravel(), min_support),
        "all",
        max_size,
    )

    by_class = np.split(passes, np.cumsum(np.bincount(sample.labels))[:-1], axis=1)
    starts = np.cumsum([0, *(-(-part.shape[1] // 64) for part in by_class)])
    bitmaps = np.zeros((len(tests), starts[-1]), np.uint64)
    for start, packed in zip(8 * starts, (np.packbits(part, axis=1) for part in by_class), strict=False):
        bitmaps.view(np.uint8)[:, start : start + packed.shape[1]] = packed
    counts = class_counts(bitmaps, starts, sets.items, sets.offsets)
    worths = sample.gains(counts) - _FIRST_COST - _FURTHER_COST * (sets.sizes - 1)
    sizes = counts.sum(axis=1)
    worths[np.minimum(sizes, len(sample.labels) - sizes) < _FEWEST_ROWS] = 0
    return Candidates(tests, bitmaps, starts, sets, counts, worths)


def stratified(labels: np.ndarray, most: int) -> np.ndarray:
    """At most so many evenly spaced places, by class. Large classes are cut down, so that rare ones stay whole."""
    sizes, order = np.bincount(labels), np.argsort(labels.astype(np.int16), kind="stable")
    ascending = np.sort(sizes)
    quota = ((most - np.cumsum(ascending) + ascending) // np.arange(len(sizes), 0, -1)).max()
    parts = zip(np.cumsum(sizes) - sizes, sizes, np.minimum(sizes, quota), strict=True)
    places = np.concatenate([start + np.arange(kept) * size // max(kept, 1) for start, size, kept in parts])
    return np.asarray(order[places])


def _promising_tests(sample: Sample, levels: Levels, splits: int) -> list[Test]:
    """Each level that occurs offers a split in two. The best are taken, with an eye to their being of many features."""
    sizes, counts = levels.sizes, np.concatenate(levels.histograms(sample.codes, sample.labels, len(sample.weights)))
    occurs = np.flatnonzero(counts.any(axis=1))
    feature = np.searchsorted(np.cumsum(sizes), occurs, "right")
    level, counts = occurs - (np.cumsum(sizes) - sizes)[feature], counts[occurs]
    is_number = np.array([one.is_number for one in levels.features])[feature]
    is_null = level == sizes[feature] - np.where(is_number, 1, 2)
    whole = np.bincount(sample.labels)
    up_to = np.cumsum(counts, axis=0) - feature[:, None] * whole  # every feature counts every row once

    # A number is cut after a level, and a category's value, or NULL, is set against the rest.
    is_cut = is_number & ~is_null
    values = np.bincount(feature, ~is_null)[feature]
    is_last = np.append((feature[1:] != feature[:-1]) | is_null[1:], True)
    gains = sample.gains(np.where(is_cut[:, None], up_to, counts))
    is_split = np.where(is_null, values > 0, ~is_last | (~is_number & (values > 2)))
    offers = np.flatnonzero(is_split & (is_cut | (counts.sum(axis=1) >= _FEWEST_ROWS)))
    offers = offers[np.argsort(-gains[offers], kind="stable")]

    # Neighbouring cuts say the same, so each stretch of a number offers only its best.
    stretch = np.where(is_cut, _CUTS_PER_NUMBER * up_to.sum(axis=1) // len(sample.labels), _CUTS_PER_NUMBER + level)
    _, firsts = np.unique((feature << 32 | stretch)[offers], return_index=True)
    offers = offers[np.sort(firsts)]
    by_feature = offers[np.argsort(feature[offers], kind="stable")]
    betters = np.arange(len(offers)) - np.searchsorted(feature[by_feature], feature[by_feature])
    best = by_feature[np.argsort(-(gains[by_feature] + _FIRST_COST) / (1 + betters), kind="stable")[:splits]]

    tests = []
    for at in best.tolist():
        own, here, highest = int(feature[at]), int(level[at]), int(sizes[feature[at]]) - 2
        if is_cut[at]:
            cut = (here + int(level[at + 1]) + 1) // 2
            tests += [Test(own, 0, cut - 1, False), Test(own, cut, highest, False)]
        elif is_number[at]:
            tests += [Test(own, here, here, False), Test(own, 0, highest, False)]
        elif values[at] == 2 and not is_null[at]:
            tests += [Test(own, value, value, False) for value in level[at : at + 2].tolist()]
        else:
            tests += [Test(own, here, here, False), Test(own, here, here, True)]
    return tests


def _disorder(masses: np.ndarray) -> np.ndarray:
    """The entropy of the classes, times their mass."""
    total = masses.sum(axis=-1)
    return np.asarray(xlogy(total, total) - xlogy(masses, masses).sum(axis=-1))
