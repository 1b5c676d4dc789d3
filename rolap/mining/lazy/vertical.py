"""The training rows as bit slices, and the sharing of the rows to classify among threads."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import types

from rolap.mining.bitmaps import ByClass
from rolap.mining.features import shuffle
from rolap.mining.threads import in_parallel, spans
from rolap.ptree import peano_order
from rolap.ptree.bits import Integers, Words

R = TypeVar("R")

tuple_type: Any = types.NamedTuple
"""For the signature of a kernel that takes a named tuple."""

_PIECE_ROWS = 128


class Vertical(NamedTuple):
    """The leaves of each feature's basic P-trees, spelled out, since every row to classify reads them all."""

    slices: Words  # by bit and leaf; a feature's lowest bit comes first
    first_slices: Integers  # by feature, and one more
    present: Words  # by leaf, the rows that are not padding
    first_leaves: Integers  # by class, and one more

    @staticmethod
    def of(codes: np.ndarray, labels: np.ndarray, classes: int) -> "Vertical":
        """`codes` is by feature and row. The rows of a class keep their order."""
        layout, widths = ByClass.of(labels, classes), [int(top).bit_length() or 1 for top in codes.max(axis=1)]
        slices: list[Words] = []
        for column, width in zip(codes, widths, strict=True):
            slices.extend(layout.bitmaps(column[layout.rows] & 1 << np.arange(width, dtype=codes.dtype)[:, None] > 0))
        return Vertical(np.array(slices), np.cumsum([0, *widths]), layout.present, layout.starts)


def kept_rows(codes: np.ndarray, labels: np.ndarray, leading: Iterable[int]) -> dict[str, np.ndarray]:
    """The rows, for a model's state: in Peano order of the `leading` features, so that like rows share leaves."""
    order = shuffle([*codes, labels])
    order = order[peano_order([codes[at, order] for at in leading])]
    return {"codes": codes.take(order, axis=1), "labels": labels[order].astype(np.int16)}


def in_pieces(work: Callable[[slice], R], rows: int) -> list[R]:
    """DuckDB gives a small table one thread, however long a row takes. There is always at least one piece."""
    return list(in_parallel(work, [slice(*span) for span in spans(rows, _PIECE_ROWS) or [(0, 0)]]))
