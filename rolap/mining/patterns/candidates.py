"""The frequent patterns of some labelled rows, and how much each says of the class."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from rolap.mining.bitmaps import ByClass
from rolap.mining.features import commonest
from rolap.mining.itemsets.baskets import least_count
from rolap.mining.levels import Levels
from rolap.mining.odds import disorder
from rolap.mining.patterns.kernels import find_frequent
from rolap.mining.patterns.pattern import Pattern, Test, passes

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
        heaviest = np.sort(commonest(masses, _MOST_CLASSES))
        numbers = np.full(len(masses), len(heaviest))
        numbers[heaviest] = np.arange(len(heaviest))
        labels = numbers[labels]
        chosen = stratified(labels, MOST_ROWS)
        means = np.bincount(labels, weights) / np.bincount(labels)
        return Sample(codes.take(rows[chosen], axis=1), labels[chosen], means / means[labels[chosen]].mean())

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    def gains(self, inside: np.ndarray) -> np.ndarray:
        """The information gain of splitting off so many rows, by class and split, in nats over all rows."""
        whole, inside = (self.sizes * self.weights)[:, None], inside * self.weights[:, None]
        return np.asarray(disorder(whole) - disorder(inside) - disorder(whole - inside))


@dataclass(frozen=True)
class Candidates:
    tests: list[Test]
    bitmaps: np.ndarray  # by test and word
    patterns: np.ndarray  # rows of numbers in `tests`, filled up with -1
    counts: np.ndarray  # by class and pattern
    worths: np.ndarray  # each pattern's gain, less the cost of its tests

    def numbers(self, at: int) -> list[int]:
        return [number for number in self.patterns[at].tolist() if number >= 0]

    def pattern(self, at: int) -> Pattern:
        return tuple(self.tests[number] for number in self.numbers(at))


def candidates(
    sample: Sample, levels: Levels, splits: int, min_support: float, max_size: int, first_class: int = 0
) -> Candidates:
    """The patterns that are frequent from `first_class` on, made of the two sides of the sample's best few `splits`."""
    tests, layout = _promising_tests(sample, levels, splits), ByClass.of(sample.labels, len(sample.sizes))
    bitmaps = layout.bitmaps(passes(tests, levels, sample.codes.take(layout.rows, axis=1)))
    # With the rarest tests first the search ends soonest, and of two sides that tie, the smaller is the pattern.
    order = np.bitwise_count(bitmaps[:, layout.starts[first_class] :]).sum(axis=1).argsort(kind="stable")
    tests, bitmaps = [tests[at] for at in order.tolist()], bitmaps[order]
    room = sum(comb(len(tests), size) for size in range(max_size + 1))
    patterns, counts = np.empty((room, max_size), np.int8), np.empty((len(sample.sizes), room), np.int32)
    least = least_count(min_support, int(sample.sizes[first_class:].sum()))
    found = find_frequent(bitmaps, layout.starts, first_class, least, patterns, counts)
    patterns, counts = patterns[:found], counts[:, :found]

    worths = sample.gains(counts) - _FIRST_COST - _FURTHER_COST * sum(column >= 0 for column in patterns.T[1:])
    sizes = counts.sum(axis=0)
    worths[np.minimum(sizes, len(sample.labels) - sizes) < _FEWEST_ROWS] = 0
    return Candidates(tests, bitmaps, patterns, counts, worths)


def stratified(labels: np.ndarray, most: int) -> np.ndarray:
    """At most so many evenly spaced places, by class. Large classes are cut down, so that rare ones stay whole."""
    sizes, order = np.bincount(labels), np.argsort(labels.astype(np.int16), kind="stable")
    if len(labels) <= most:
        return order
    ascending = np.sort(sizes)
    quota = ((most - np.cumsum(ascending) + ascending) // np.arange(len(sizes), 0, -1)).max()
    parts = zip(np.cumsum(sizes) - sizes, sizes, np.minimum(sizes, quota), strict=True)
    places = np.concatenate([start + np.arange(kept) * size // max(kept, 1) for start, size, kept in parts])
    return np.asarray(order[places])


def _promising_tests(sample: Sample, levels: Levels, splits: int) -> list[Test]:
    """Each level that occurs offers a split in two. The best are taken, with an eye to their being of many features."""
    sizes, histograms = levels.sizes, levels.histograms(sample.codes, sample.labels, len(sample.weights))
    counts = np.concatenate(histograms).T.copy()  # by class and level, since NumPy is quick along long rows
    occurs = np.flatnonzero(counts.any(axis=0))
    feature = np.arange(len(sizes)).repeat(sizes)[occurs]
    level, counts = occurs - (np.cumsum(sizes) - sizes)[feature], counts.take(occurs, axis=1)
    is_number = np.array([one.is_number for one in levels.features])[feature]
    is_null = level == sizes[feature] - np.where(is_number, 1, 2)
    up_to = counts.cumsum(axis=1) - feature * sample.sizes[:, None]  # every feature counts every row once

    # A number is cut after a level, and a category's value, or NULL, is set against the rest.
    is_cut = is_number & ~is_null
    values = np.bincount(feature, ~is_null)[feature]
    is_last = np.append((feature[1:] != feature[:-1]) | is_null[1:], True)
    gains = sample.gains(np.where(is_cut, up_to, counts))
    is_split = np.where(is_null, values > 0, ~is_last | (~is_number & (values > 2)))
    offers = np.flatnonzero(is_split & (is_cut | (counts.sum(axis=0) >= _FEWEST_ROWS)))
    offers = offers[np.argsort(-gains[offers], kind="stable")]

    # Neighbouring cuts say the same, so each stretch of a number offers only its best.
    stretch = np.where(is_cut, _CUTS_PER_NUMBER * up_to.sum(axis=0) // len(sample.labels), _CUTS_PER_NUMBER + level)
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
