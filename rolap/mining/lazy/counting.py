"""The parts that kernels share to count, by class, the rows of a set that pass each of many tests.

A test is a range of one feature's levels. The leaves of sixteen tests lie side by side, so that one vector
instruction counts them all, and only the leaves in which the set has a row are read.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rolap.mining.lazy.vertical import Vertical, tuple_type
from rolap.ptree.bits import ALL, ZERO, Integers, Words, kernel, subroutine, u64, writes

LANES = 16
VERTICAL = tuple_type([writes("uint64", 2), writes("int64"), writes("uint64"), writes("int64")], Vertical)


class Rows(NamedTuple):
    """A set of training rows, as its leaves that are not empty."""

    leaves: Words  # their numbers
    words: Words
    starts: Integers  # by class, and one more


class Scratch(NamedTuple):
    """What one thread works in."""

    passing: Words  # the rows that pass each test, by group of tests, leaf and lane
    ranges: Integers  # by test, the low and the high level that they were found for
    spare: Words
    everything: Rows
    chosen: Rows
    counts: Integers  # by class and test

    @staticmethod
    def of(table: Vertical, tests: int) -> "Scratch":
        groups, leaves, classes = -(-tests // LANES), len(table.present), len(table.first_leaves) - 1
        words = np.zeros(groups * leaves * LANES + 8, np.uint64)
        skip = -words.ctypes.data % 64 // 8  # a vector that straddles two cache lines takes two loads
        everything = Rows(np.arange(leaves, dtype=np.uint64), table.present, table.first_leaves)
        return Scratch(
            words[skip : skip - 8].reshape(groups, leaves, LANES),
            np.full((tests, 2), -1),
            np.empty((2, leaves), np.uint64),
            everything,
            Rows(np.empty(leaves, np.uint64), np.empty(leaves, np.uint64), np.zeros(classes + 1, np.int64)),
            np.zeros((classes, groups * LANES), np.int64),
        )


_ROWS = tuple_type([writes("uint64"), writes("uint64"), writes("int64")], Rows)
SCRATCH = tuple_type(
    [writes("uint64", 3), writes("int64", 2), writes("uint64", 2), _ROWS, _ROWS, writes("int64", 2)], Scratch
)


@subroutine(VERTICAL, SCRATCH, "int64", "int64", "int64", "int64")
def mark(table: Vertical, scratch: Scratch, test: int, feature: int, low: int, high: int) -> None:
    """Find the rows whose level is from `low` to `high`, comparing from the lowest bit up."""
    if scratch.ranges[test, 0] == low and scratch.ranges[test, 1] == high:
        return
    scratch.ranges[test, 0], scratch.ranges[test, 1] = low, high
    first, last = table.first_slices[feature], table.first_slices[feature + 1]
    top = (1 << last - first) - 1
    at_least, above, leaves = scratch.spare[0], scratch.spare[1], len(table.present)
    for leaf in range(leaves):
        at_least[leaf], above[leaf] = ALL, ZERO if low <= top else ALL
    for bit in range(last - first if low <= top else 0):
        ones = table.slices[first + bit]
        low_zero = ZERO if low >> bit & 1 else ALL
        high_zero = ZERO if min(high, top) >> bit & 1 else ALL
        for leaf in range(leaves):
            at_least[leaf] = (at_least[leaf] & ones[leaf]) | (low_zero & (at_least[leaf] | ones[leaf]))
            above[leaf] = (above[leaf] & ones[leaf]) | (high_zero & (above[leaf] | ones[leaf]))
    group, lane = u64(test // LANES), u64(test % LANES)
    for leaf in range(leaves):
        scratch.passing[group, leaf, lane] = at_least[leaf] & ~above[leaf]


@kernel(SCRATCH, _ROWS, "int64", allocates=False)
def choose(scratch: Scratch, rows: Rows, test: int) -> None:
    """Make those of the rows that pass a test the chosen ones. They may be the chosen ones already."""
    group, lane, chosen = u64(test // LANES), u64(test % LANES), scratch.chosen
    start, count = u64(0), u64(0)
    for label in range(len(rows.starts) - 1):
        end = u64(rows.starts[label + 1])
        for at in range(start, end):
            leaf = rows.leaves[at]
            word = rows.words[at] & scratch.passing[group, leaf, lane]
            chosen.leaves[count], chosen.words[count] = leaf, word
            count += u64(word != ZERO)
        start, chosen.starts[label + 1] = end, count


def _lane_counter(context: Any, passing: Any, leaves: Any, words: Any, start: Any, end: Any, counts: Any) -> Any:
    """`counts[lane] = sum(count_ones(passing[leaves[at], lane] & words[at]) for at in range(start, end))`

    Numba's own vectorizer would keep the sums in memory. LLVM splits the vector to suit the processor.
    """
    emit: Any = cgutils
    word, place = ir.IntType(64), ir.IntType(32)
    vector = ir.VectorType(word, LANES)

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        passing, leaves, words, counts = (
            target.make_array(signature.args[at])(target, builder, values[at]).data for at in (0, 1, 2, 5)
        )
        kind = ir.FunctionType(vector, [vector])
        count_ones = emit.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{LANES}i64")
        sums = emit.alloca_once_value(builder, vector(None))
        with emit.for_range(builder, values[4], start=values[3]) as loop:
            leaf, mask = (builder.load(builder.gep(array, [loop.index])) for array in (leaves, words))
            lanes = builder.load(builder.gep(builder.bitcast(passing, vector.as_pointer()), [leaf]), align=8)
            single = builder.insert_element(vector(None), mask, place(0))
            masks = builder.shuffle_vector(single, single, ir.VectorType(place, LANES)(None))
            builder.store(builder.add(builder.load(sums), builder.call(count_ones, [builder.and_(lanes, masks)])), sums)
        builder.store(builder.load(sums), builder.bitcast(counts, vector.as_pointer()), align=8)

    return types.void(passing, leaves, words, start, end, counts), generate


_count_lanes: Any = intrinsic(_lane_counter)


@kernel(SCRATCH, _ROWS, allocates=False)
def count_passing(scratch: Scratch, rows: Rows) -> None:
    """Fill in the counts."""
    for label in range(len(scratch.counts)):
        start, end = rows.starts[label], rows.starts[label + 1]
        for group in range(len(scratch.passing)):
            counts = scratch.counts[label, group * LANES :]
            _count_lanes(scratch.passing[group], rows.leaves, rows.words, start, end, counts)
