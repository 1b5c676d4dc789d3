"""Sets of labelled rows as bitmaps. Each class has words of its own, so a count by class takes no AND with it."""

from dataclasses import dataclass

import numpy as np

_WORD = 64


@dataclass(frozen=True)
class ByClass:
    """Where the rows lie. Those of a class keep their order."""

    rows: np.ndarray  # by bit. Padding repeats row 0
    present: np.ndarray  # by word, the bits that are not padding
    starts: np.ndarray  # each class's first word, and one more

    @staticmethod
    def of(labels: np.ndarray, classes: int) -> "ByClass":
        sizes = np.bincount(labels, minlength=classes)
        words = -(-sizes // _WORD)
        starts = np.concatenate([[0], words.cumsum()])
        is_present = np.arange(starts[-1] * _WORD) < (starts[:-1] * _WORD + sizes).repeat(words * _WORD)
        rows = np.zeros(len(is_present), np.int64)
        rows[is_present] = labels.astype(np.int16).argsort(kind="stable")  # short integers get a radix sort
        return ByClass(rows, _packed(is_present), starts)

    def bitmaps(self, flags: np.ndarray) -> np.ndarray:
        """From flags whose last axis is in the order of `rows`."""
        return np.asarray(_packed(flags) & self.present)


def _packed(flags: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.packbits(flags, axis=-1, bitorder="little")).view(np.uint64)
