"""Finding and counting patterns, on a bitmap for each test. A pattern is a row of tests' numbers, and then -1s."""

import numpy as np

from rolap.ptree.bits import ALL, Integers, Words, count_ones, kernel, reads, u64, writes


@kernel(reads("uint64", 2), reads("int64"), "int64", "int64", writes("int8", 2), writes("int32", 2))
def find_frequent(
    bitmaps: Words, starts: Integers, first_class: int, least: int, patterns: np.ndarray, counts: np.ndarray
) -> int:
    """Fill in the patterns with `least` rows from `first_class` on, and their counts by class. Returns how many.

    Each class has the words from its start on. A test that takes no row away from those before it is never added.
    """
    most, words = patterns.shape[1], bitmaps.shape[1]
    covers, path, sizes = np.empty((most + 1, words), np.uint64), np.empty(most, np.int64), np.empty(most + 1, np.int64)
    for word in range(words):
        covers[0, word] = ALL
    found, depth, path[0], sizes[0] = 0, 0, -1, -1
    while depth >= 0:
        path[depth] += 1
        if path[depth] == len(bitmaps):
            depth -= 1
            continue
        before, after, test, size, support = u64(depth), u64(depth + 1), u64(path[depth]), 0, 0
        for label in range(len(starts) - 1):
            count = u64(0)
            for place in range(u64(starts[label]), u64(starts[label + 1])):
                count += count_ones(covers[before, place] & bitmaps[test, place])
            counts[label, found] = count
            size += counts[label, found]
            support += counts[label, found] * (label >= first_class)
        if support < least or size == sizes[depth]:
            continue
        for at in range(most):
            patterns[found, at] = path[at] if at <= depth else -1
        found += 1
        if depth + 1 < most:
            for word in range(words):
                covers[after, word] = covers[before, word] & bitmaps[test, word]
            depth += 1
            path[depth], sizes[depth] = path[depth - 1], size
    return found


@kernel(reads("uint64", 2), reads("int8", 2))
def count_rows(bitmaps: Words, patterns: np.ndarray) -> Integers:
    counts = np.empty(len(patterns), np.int64)
    for at in range(len(patterns)):
        first, last, count = patterns[at, 0], patterns.shape[1] - 1, u64(0)
        # A pattern has four tests at most, and to repeat one changes nothing.
        second, third = max(first, patterns[at, min(1, last)]), max(first, patterns[at, min(2, last)])
        a, b, c, d = u64(first), u64(second), u64(third), u64(max(first, patterns[at, last]))
        for word in range(bitmaps.shape[1]):
            count += count_ones(bitmaps[a, word] & bitmaps[b, word] & bitmaps[c, word] & bitmaps[d, word])
        counts[at] = count
    return counts
