"""The compiled search of bit slices for the rows whose values lie in some ranges. See `kernels` for the terms."""

from typing import Any

import numpy as np

from rolap.ptree import lanes
from rolap.ptree.bits import (
    ALL,
    FAN_OUT,
    NODE_ROWS,
    ONE,
    ZERO,
    Integers,
    Rows,
    Words,
    inlined,
    kernel,
    leading_zeros,
    lowest_one,
    prefetch,
    reads,
    subroutine,
    u64,
    unpack,
    unpack_at,
    writes,
)
from rolap.ptree.kernels import START, list_node, spread

_WORDS, _TREE = reads("uint64"), reads("uint64", 2)
_LOOK_UP = (_WORDS, "uint64", _WORDS, _WORDS, _WORDS)
_MOST_RANGES_BY_SLICES = 3  # in one node; with more, or with few rows left, it is quicker to look at each row
_FEWEST_ROWS_BY_SLICES = 48
_MOST_ROWS_LISTED = 768  # of one node; more are quicker to test where they are
_AHEAD = 2  # nodes
_DOUBTFUL_ROWS = 2 * NODE_ROWS  # that are listed at a time
_LINE_BYTES, _NODE_BYTES = 64, 24


@inlined
def _first_reaching(highs: Words, value: Any) -> int:
    """The first of the sorted ranges that ends at or after a value."""
    first, last = 0, len(highs)
    while first < last:
        middle = (first + last) >> 1
        first, last = (middle + 1, last) if highs[middle] < value else (first, middle)
    return first


@kernel(_TREE, _WORDS, _WORDS, reads("int64"))
def overlapping(bounds: Words, lows: Words, highs: Words, numbers: Integers) -> Integers:
    """Those of the nodes whose values may lie in a range."""
    kept, used = np.empty(len(numbers), np.int64), 0
    for number in numbers:
        first = _first_reaching(highs, bounds[number, 0])
        kept[used] = number
        used += first < len(lows) and lows[first] <= bounds[number, 1]
    return kept[:used]


@kernel(_WORDS, _WORDS)
def tabulate(lows: Words, highs: Words) -> Words:
    """A bit for each value up to the end of the last range, and a clear one after it."""
    table = np.zeros(int(highs[-1] + ONE) // 64 + 1, np.uint64)
    for at in range(len(lows)):
        for value in range(lows[at], highs[at] + ONE):
            table[u64(value) >> u64(6)] |= ONE << (u64(value) & u64(63))
    return table


@inlined
def _compare(nodes: Words, leaves: Words, width: Any, varying: Any, low: Any, high: Any, unsliced: Any) -> Any:
    """The rows whose slices put them between two bounds, and those that may be. They differ in the `varying` bits.

    From the lowest slice up, a bit that differs from the bound's overrules what the lower ones said. A row that ties
    with a bound in all the slices is left to its unsliced bits, unless any of those would do.
    """
    may_reach = may_stay = lanes.full(ALL)
    reaches, stays = lanes.full(ZERO if low & unsliced else ALL), lanes.full(ZERO if ~high & unsliced else ALL)
    for level in range(len(nodes) - 1, -1, -1):
        bit = width - u64(level + 1)
        if not varying >> bit:
            break
        ones = spread(nodes[level], leaves)
        if (low >> bit) & ONE:
            reaches, may_reach = reaches & ones, may_reach & ones
        else:
            reaches, may_reach = reaches | ones, may_reach | ones
        if (high >> bit) & ONE:
            stays, may_stay = stays | ~ones, may_stay | ~ones
        else:
            stays, may_stay = stays & ~ones, may_stay & ~ones
    return reaches & stays, may_reach & may_stay


@subroutine(_TREE, _WORDS, _WORDS, reads("int64"), _TREE, allocates=True)
def _undecided(bounds: Words, lows: Words, highs: Words, numbers: Integers, words: Words) -> Integers:
    """The places in a selection whose rows have to be tested, each with the ranges to search its slices for, if any."""
    work, used = np.empty((len(numbers), 3), np.int64), 0
    for at, number in enumerate(numbers):
        least, most = bounds[number, 0], bounds[number, 1]
        first = last = _first_reaching(highs, least)
        if first < len(lows) and lows[first] <= least and most <= highs[first]:
            continue
        while last < len(lows) and lows[last] <= most and last - first <= _MOST_RANGES_BY_SLICES:
            last += 1
        rows = lanes.count_rows(lanes.load(words, at))
        by_slices = last - first <= _MOST_RANGES_BY_SLICES and rows >= _FEWEST_ROWS_BY_SLICES
        work[used, 0], work[used, 1], work[used, 2] = at, first, last if by_slices else first
        used += int(rows > ZERO)
    return work[:used]


@inlined
def _send_for(nodes: Words, leaves: Words, numbers: Integers, work: Integers, step: int) -> None:
    """Waiting for memory is most of a node's time, so later ones are fetched while this one is searched."""
    depth, last = nodes.shape[1], len(work) - 1
    later = numbers[work[min(step + 2 * _AHEAD, last), 0]]
    for offset in range(0, depth * _NODE_BYTES + _LINE_BYTES - 1, _LINE_BYTES):
        prefetch(nodes, u64(later * depth * _NODE_BYTES + offset))
    if step + _AHEAD <= last and work[step + _AHEAD, 1] < work[step + _AHEAD, 2]:
        number = numbers[work[step + _AHEAD, 0]]
        start, end = nodes[number, 0, START], nodes[number, depth - 1, START] + u64(FAN_OUT)
        for line in range(min(end - start, u64(NODE_ROWS)) // u64(8)):
            prefetch(leaves, start * u64(8) + u64(line * _LINE_BYTES))


@inlined
def _passes(value: Any, lows: Words, highs: Words, table: Words) -> Any:
    """1 or 0, from the table of bits if there is one, else from the ranges."""
    if len(table):
        place = min(value, u64(len(table) * 64 - 1))
        return (table[place >> u64(6)] >> (place & u64(63))) & ONE
    first = _first_reaching(highs, value)
    return u64(first < len(lows) and lows[first] <= value)


@subroutine(*_LOOK_UP, "int64", writes("uint64"))
def _probe_node(packed: Words, width: Any, lows: Words, highs: Words, table: Words, number: int, words: Words) -> None:
    """Clear the rows of a node that fail."""
    for child in range(FAN_OUT):
        word, kept, first = words[child], ZERO, u64(number * NODE_ROWS + child * FAN_OUT)
        while word:
            row, word = lowest_one(word), word & (word - ONE)
            kept |= _passes(unpack(packed, width, first + row), lows, highs, table) << row
        words[child] = kept


@subroutine(*_LOOK_UP, reads("uint32"), reads("int64"), writes("uint64", 2))
def _probe_rows(
    packed: Words, width: Any, lows: Words, highs: Words, table: Words, rows: Rows, numbers: Integers, words: Words
) -> None:
    """Set those of some rows that pass. They come in the order of the selection."""
    at = ZERO
    for step in range(len(rows)):
        passes, row = _passes(unpack_at(packed, width, rows, step), lows, highs, table), u64(rows[step])
        while u64(numbers[at]) != row // u64(NODE_ROWS):
            at += ONE
        words[at, row // u64(FAN_OUT) % u64(FAN_OUT)] |= passes << row % u64(FAN_OUT)


@kernel(
    _WORDS, "uint64", _TREE, reads("uint64", 3), _WORDS, _WORDS, _WORDS, _WORDS, reads("int64"), writes("uint64", 2)
)
def narrow(
    packed: Words,
    width: Any,
    bounds: Words,
    nodes: Words,
    leaves: Words,
    lows: Words,
    highs: Words,
    table: Words,
    numbers: Integers,
    words: Words,
) -> None:
    """Clear the rows of a selection whose values lie in none of the ranges.

    The rows that the slices leave in doubt are cleared too, and listed. Those are then looked up many at a time.
    """
    unsliced = ALL >> (u64(64 + nodes.shape[1]) - width) if width > u64(nodes.shape[1]) else ZERO
    work = _undecided(bounds, lows, highs, numbers, words)
    doubtful, count, since = np.empty(_DOUBTFUL_ROWS + 8, np.uint32), ZERO, 0
    for step in range(len(work)):
        if nodes.shape[1]:
            _send_for(nodes, leaves, numbers, work, step)
        at, first, last = work[step, 0], work[step, 1], work[step, 2]
        number = numbers[at]
        if first == last and lanes.count_rows(lanes.load(words, at)) > _MOST_ROWS_LISTED:
            _probe_node(packed, width, lows, highs, table, number, words[at])
            continue
        least, most = bounds[number, 0], bounds[number, 1]
        varying = ALL >> leading_zeros((least ^ most) | ONE)
        found, possible = lanes.full(ZERO), lanes.full(ALL if first == last else ZERO)
        for which in range(first, last):
            low = lows[which] if lows[which] > least else least & ~varying
            high = highs[which] if highs[which] < most else most | varying
            surely, maybe = _compare(nodes[number], leaves, width, varying, low, high, unsliced)
            found, possible = found | surely, possible | maybe
        own = lanes.load(words, at)
        lanes.store(words, at, own & possible & ~found)
        count = list_node(words, at, u64(number * NODE_ROWS), doubtful, count)
        lanes.store(words, at, own & found)
        if count > _DOUBTFUL_ROWS - NODE_ROWS:
            _probe_rows(packed, width, lows, highs, table, doubtful[:count], numbers[since:], words[since:])
            count, since = ZERO, at
    _probe_rows(packed, width, lows, highs, table, doubtful[:count], numbers[since:], words[since:])
