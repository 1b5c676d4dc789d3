"""Counting the rows that rules cover, on bitmaps."""

import numpy as np

from rolap.ptree.bits import ONE, count_ones, kernel, lowest_one, reads, u64, writes


@kernel(reads("uint8", 2), reads("int64"), reads("int64"), writes("uint64", 2), allocates=False)
def mark_rows(values: np.ndarray, places: np.ndarray, starts: np.ndarray, below: np.ndarray) -> None:
    """Fill in, for each gene and each of its bits, the rows whose value has a lower bit. `places` are the rows' own."""
    for gene in range(len(values)):
        for row, place in enumerate(places):
            below[starts[gene] + values[gene, row] + 1, place >> 6] |= ONE << u64(place & 63)
        for bitmap in range(starts[gene] + 1, starts[gene + 1]):
            for word in range(below.shape[1]):
                below[bitmap, word] |= below[bitmap - 1, word]


@kernel(reads("int64", 2), reads("int64"), reads("int64"), reads("uint64", 2), reads("int64"))
def count_covered(
    rules: np.ndarray, anything: np.ndarray, starts: np.ndarray, below: np.ndarray, class_starts: np.ndarray
) -> np.ndarray:
    """For each rule, its rows of each class. The rows of a class fill the words from its start."""
    counts = np.zeros((len(rules), len(class_starts) - 1))
    words = below.shape[1]
    covered, passing = np.empty(words, np.uint64), np.empty(words, np.uint64)
    for rule in range(len(rules)):
        for word in range(words):
            covered[word] = below[starts[1] - 1, word]
        for gene, bits in enumerate(rules[rule]):
            if bits == anything[gene]:
                continue
            # A run of bits holds the rows that are below its end and not below its start.
            ends = u64(bits ^ (bits << 1))
            passing.fill(0)
            while ends:
                bitmap = below[starts[gene] + np.int64(lowest_one(ends))]
                for word in range(words):
                    passing[word] ^= bitmap[word]
                ends &= ends - ONE
            for word in range(words):
                covered[word] &= passing[word]
        for label in range(counts.shape[1]):
            count = u64(0)
            for bits in covered[class_starts[label] : class_starts[label + 1]]:
                count += count_ones(bits)
            counts[rule, label] = count
    return counts
