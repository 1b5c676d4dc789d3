"""The P-tree: a set of rows, in which runs of ones and of zeros take no room and no time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rolap.ptree import kernels
from rolap.ptree.bits import ALL, FAN_OUT, NODE_ROWS, Integers, Rows, Words, count_nodes
from rolap.ptree.kernels import MIXED, ONES


@dataclass(frozen=True, eq=False)
class PTree:
    """A bit for each of `size` rows. The root lists a node for every 4,096 rows, and a node has 64 leaves of 64 bits.

    A node says which of its leaves are all ones and which are mixed. Only the mixed ones are stored.

    >>> tree = PTree.of([True, False, True, True])
    >>> (tree & ~PTree.of_rows([0], size=4)).rows().tolist()
    [2, 3]
    """

    size: int
    nodes: Words
    leaves: Words

    @staticmethod
    def of(bits: ArrayLike) -> PTree:
        """The tree of a sequence of booleans."""
        flags = np.asarray(bits, dtype=bool)
        if flags.ndim != 1:
            raise ValueError(f"A P-tree is made of one sequence of booleans, not of {flags.ndim} dimensions.")
        numbers = np.arange(count_nodes(len(flags)))
        octets = np.zeros(len(numbers) * NODE_ROWS // 8, np.uint8)
        octets[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
        return PTree.of_words(len(flags), numbers, octets.view("<u8").reshape(-1, FAN_OUT))

    @staticmethod
    def of_rows(rows: ArrayLike, size: int) -> PTree:
        """The tree in which just these rows are set."""
        wanted = checked_rows(rows, size)
        numbers, places = np.unique(wanted // NODE_ROWS, return_inverse=True)
        words = np.zeros((len(numbers), FAN_OUT), np.uint64)
        np.bitwise_or.at(words, (places, wanted // FAN_OUT % FAN_OUT), np.uint64(1) << wanted % FAN_OUT)
        return PTree.of_words(size, numbers.astype(np.int64), words)

    @staticmethod
    def of_words(size: int, numbers: Integers, words: Words) -> PTree:
        """The tree with 64 plain words for each of these nodes, and zeros elsewhere."""
        return PTree(size, *kernels.compress(count_nodes(size), numbers, words))

    @staticmethod
    def zeros(size: int) -> PTree:
        return PTree.of_rows([], size)

    @staticmethod
    def ones(size: int) -> PTree:
        whole, rest = divmod(size, NODE_ROWS)
        last = PTree.of(np.ones(rest, bool))
        nodes = np.zeros((count_nodes(size), 3), np.uint64)
        nodes[:whole, ONES], nodes[whole:] = ALL, last.nodes
        return PTree(size, nodes, last.leaves)

    def __and__(self, other: PTree) -> PTree:
        return self._combine(kernels.AND, other)

    def __or__(self, other: PTree) -> PTree:
        return self._combine(kernels.OR, other)

    def __xor__(self, other: PTree) -> PTree:
        return self._combine(kernels.XOR, other)

    def __sub__(self, other: PTree) -> PTree:
        return self._combine(kernels.AND_NOT, other)

    def __invert__(self) -> PTree:
        return PTree.ones(self.size) - self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PTree) and self.size == other.size and not (self ^ other).count()

    def __repr__(self) -> str:
        return f"<PTree: {self.count():,} of {self.size:,} rows>"

    def count(self, within: PTree | None = None) -> int:
        """The rows that are set: the root count. With `within`, that of the AND, which is never built."""
        other = self if within is None else within
        check_size(other, self.size)
        return int(kernels.count_both(self.nodes, self.leaves, other.nodes, other.leaves))

    def rows(self) -> Rows:
        """The numbers of the rows that are set, in order."""
        numbers = self.occupied()
        batches = row_batches(numbers, self.words(numbers), self.count())
        return next(batches, np.empty(0, np.uint32))

    def to_bools(self) -> NDArray[np.bool_]:
        words = self.words(np.arange(len(self.nodes))).astype("<u8", copy=False)
        return np.unpackbits(words.reshape(-1).view(np.uint8), count=self.size, bitorder="little").view(bool)

    def occupied(self) -> Integers:
        """The numbers of the nodes that have a row set."""
        return np.flatnonzero(self.nodes[:, ONES] | self.nodes[:, MIXED])

    def words(self, numbers: Integers) -> Words:
        """The 64 plain words of each of these nodes."""
        words: Words = kernels.expand(self.nodes, self.leaves, numbers)
        return words

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes + self.leaves.nbytes

    def _combine(self, operator: int, other: PTree) -> PTree:
        check_size(other, self.size)
        return PTree(self.size, *kernels.combine(operator, self.nodes, self.leaves, other.nodes, other.leaves))


def row_batches(numbers: Integers, words: Words, batch_rows: int) -> Iterator[Rows]:
    """The rows that are set in some nodes' plain words, about `batch_rows` at a time."""
    at = 0
    while at < len(numbers):
        rows = np.empty(batch_rows + NODE_ROWS + 8, np.uint32)  # the kernel writes up to eight rows past the end
        at, count = kernels.list_rows(numbers, words, at, rows[:-8])
        if count:
            yield rows[:count]


def check_size(tree: PTree, size: int) -> None:
    if tree.size != size:
        raise ValueError(f"A tree of {tree.size:,} rows can't be used with {size:,} rows.")


def checked_rows(rows: ArrayLike, size: int) -> Rows:
    wanted = np.asarray(rows)
    if wanted.size and (wanted.dtype.kind not in "iu" or wanted.max() >= size or wanted.min() < 0):
        raise IndexError(f"Rows must be whole numbers from 0 to {size - 1:,}.")
    return np.ascontiguousarray(wanted, np.uint32)
