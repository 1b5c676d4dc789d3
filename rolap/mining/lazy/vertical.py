"""The training rows as bit slices, and the sharing of the rows to classify among threads."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import types

from rolap.mining.features import shuffle
from rolap.mining.threads import in_parallel, spans
from rolap.ptree import BitSlices, PTree, peano_order
from rolap.ptree.bits import FAN_OUT, Integers, Words

R = TypeVar("R")

tuple_type: Any = types.NamedTuple
"""For the signature of a kernel that takes a named tuple."""

_PIECE_ROWS = 128


class Vertical(NamedTuple):
    """The leaves of each feature's basic P-trees, spelled out, since every row to classify reads them all.

    A class has leaves of its own, so a count by class takes no AND with the class's tree.
    """

    slices: Words  # by bit and leaf; a feature's lowest bit comes first
    first_slices: Integers  # by feature, and one more
    present: Words  # by leaf, the rows that are not padding
    first_leaves: Integers  # by class, and one more

    @staticmethod
    def of(codes: np.ndarray, labels: np.ndarray, classes: int) -> "Vertical":
        """`codes` is by feature and row. The rows of a class keep their order."""
        sizes = np.bincount(labels, minlength=classes)
        leaves = -(-sizes // FAN_OUT)
        first_leaves = np.append(0, leaves.cumsum())
        present = np.concatenate([np.arange(room) < size for size, room in zip(sizes, leaves * FAN_OUT, strict=True)])
        by_class = np.argsort(labels, kind="stable")

        def words(tree: PTree) -> Words:
            return tree.words(np.arange(len(tree.nodes))).ravel()[: first_leaves[-1]]

        slices: list[Words] = []
        first_slices, padded = [0], np.zeros(len(present), np.int64)
        for column in codes:
            padded[present] = column[by_class]
            sliced = BitSlices.of(padded, base=0)
            slices += [words(sliced.slice(bit)) for bit in range(sliced.width)]
            first_slices.append(len(slices))
        return Vertical(np.array(slices), np.array(first_slices), words(PTree.of(present)), first_leaves)


def kept_rows(codes: np.ndarray, labels: np.ndarray, leading: Iterable[int]) -> dict[str, np.ndarray]:
    """The rows, for a model's state: in Peano order of the `leading` features, so that like rows share leaves."""
    order = shuffle([*codes, labels])
    order = order[peano_order([codes[at, order] for at in leading])]
    return {"codes": codes.take(order, axis=1), "labels": labels[order].astype(np.int16)}


def in_pieces(work: Callable[[slice], R], rows: int) -> list[R]:
    """DuckDB gives a small table one thread, however long a row takes. There is always at least one piece."""
    return list(in_parallel(work, [slice(*span) for span in spans(rows, _PIECE_ROWS) or [(0, 0)]]))
