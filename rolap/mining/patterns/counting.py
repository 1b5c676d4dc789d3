"""Counting each class's rows that match a pattern, on bitmaps."""

import numpy as np

from rolap.ptree.bits import count_ones, kernel, reads, u64


@kernel(reads("uint64", 2), reads("int64"), reads("int32"), reads("int32"))
def class_counts(bitmaps: np.ndarray, starts: np.ndarray, tests: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """By pattern and class. There is a bitmap for each test, in which each class has the words from its start on."""
    counts, both = np.zeros((len(offsets) - 1, len(starts) - 1), np.int64), np.empty(bitmaps.shape[1], np.uint64)
    for pattern in range(len(counts)):
        first, last = u64(tests[offsets[pattern]]), u64(tests[offsets[pattern + 1] - 1])
        for word in range(len(both)):
            both[word] = bitmaps[first, word] & bitmaps[last, word]
        for at in range(offsets[pattern] + 1, offsets[pattern + 1] - 1):
            test = u64(tests[at])
            for word in range(len(both)):
                both[word] &= bitmaps[test, word]
        for label in range(len(starts) - 1):
            count = u64(0)
            for place in range(u64(starts[label]), u64(starts[label + 1])):
                count += count_ones(both[place])
            counts[pattern, label] = count
    return counts
