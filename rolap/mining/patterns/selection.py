"""Choosing each class's patterns: high in gain, and with little overlap (Cheng, Yan, Han and Hsu, ICDE 2007)."""

from collections.abc import Iterator

import numpy as np

from rolap.mining.levels import Levels
from rolap.mining.patterns.candidates import Sample, candidates
from rolap.mining.patterns.kernels import count_rows
from rolap.mining.patterns.pattern import Pattern

_SPLITS = 32
_SHORTLIST = 4000


def best_patterns(
    levels: Levels, codes: np.ndarray, is_own: np.ndarray, weights: np.ndarray, min_support: float, max_size: int
) -> Iterator[Pattern]:
    """Those that are frequent in one class and speak for it, the best first.

    Patterns that match the same rows are forms of one closed pattern. Only the shortest of them is ever chosen.
    """
    sample = Sample.of(codes, np.arange(len(is_own)), is_own.astype(np.int32), weights)
    found = candidates(sample, levels, _SPLITS, min_support, max_size, first_class=1)
    shares = found.counts / sample.sizes[:, None]
    listed = np.flatnonzero((shares[1] > shares[0]) & (found.worths > 0))
    listed = listed[np.argsort(-found.worths[listed], kind="stable")[:_SHORTLIST]]
    patterns, worths, sizes = found.patterns[listed], found.worths[listed], found.counts[:, listed].sum(axis=0)

    news = worths  # what each adds to the chosen pattern that it is most like
    while news.max(initial=0) > 0:
        best = int(news.argmax())
        yield found.pattern(listed[best])
        cover = np.bitwise_and.reduce(found.bitmaps[found.numbers(listed[best])])
        shared = count_rows(found.bitmaps & cover, patterns)
        jaccard = shared / (sizes + sizes[best] - shared)
        news = np.minimum(news, worths - jaccard * np.minimum(worths, worths[best]))
