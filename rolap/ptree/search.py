"""The compiled search of bit slices for the rows whose values lie in some ranges. See `kernels` for the terms."""

from typing import Any

import numpy as np

from rolap.ptree.bits import (
    ALL,
    FAN_OUT,
    NODE_ROWS,
    ONE,
    ZERO,
    Integers,
    Words,
    count_ones,
    inlined,
    kernel,
    leading_zeros,
    lowest_one,
    prefetch,
    reads,
    u64,
    unpack,
    writes,
)
from rolap.ptree.kernels import START, spread

_WORDS, _TREE = reads("uint64"), reads("uint64", 2)
# Where `_compare` puts the rows that are at least and above the low bound, and at most and below the high one.
_FROM, _ABOVE, _UP_TO, _BELOW = range(FAN_OUT, 5 * FAN_OUT, FAN_OUT)
_MOST_RANGES_BY_SLICES = 3  # in one node; with more, or with few rows left, it is quicker to look at each row
_FEWEST_ROWS_BY_SLICES = 192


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
def _majority(a: Any, b: Any, c: Any) -> Any:
    return (a & b) | (c & (a | b))


@kernel(_TREE, _WORDS, "uint64", "uint64", "uint64", "uint64", writes("uint64"), allocates=False)
def _compare(nodes: Words, leaves: Words, width: Any, varying: Any, low: Any, high: Any, out: Words) -> None:
    """Compare a node's slices with two bounds, which agree with its rows in all but the `varying` bits.

    From the lowest slice up, a bit that differs from the bound's overrules what the lower ones said.
    """
    for child in range(FAN_OUT):
        out[_FROM + child], out[_ABOVE + child], out[_UP_TO + child], out[_BELOW + child] = ALL, ZERO, ALL, ZERO
    for level in range(len(nodes) - 1, -1, -1):
        bit = width - u64(level + 1)
        if not varying >> bit:
            break
        spread(nodes[level], leaves, out)
        low_is_clear, high_is_set = ((low >> bit) & ONE) - ONE, ZERO - ((high >> bit) & ONE)
        for child in range(FAN_OUT):
            out[_FROM + child] = _majority(out[_FROM + child], out[child], low_is_clear)
            out[_ABOVE + child] = _majority(out[_ABOVE + child], out[child], low_is_clear)
            out[_UP_TO + child] = _majority(out[_UP_TO + child], ~out[child], high_is_set)
            out[_BELOW + child] = _majority(out[_BELOW + child], ~out[child], high_is_set)


@kernel(_WORDS, "uint64", _WORDS, _WORDS, _WORDS, "int64", writes("uint64"), allocates=False)
def _probe(packed: Words, width: Any, lows: Words, highs: Words, table: Words, number: int, words: Words) -> None:
    """Test a node's rows one by one: in the table of bits if there is one, else among the ranges."""
    last = u64(len(table) * 64 - 1)
    for child in range(FAN_OUT):
        word, kept, first = words[child], ZERO, u64(number * NODE_ROWS + child * FAN_OUT)
        while word:
            row = lowest_one(word)
            value = unpack(packed, width, first + row)
            if len(table):
                value = min(value, last)
                kept |= ((table[value >> u64(6)] >> (value & u64(63))) & ONE) << row
            else:
                at = _first_reaching(highs, value)
                kept |= u64(at < len(lows) and lows[at] <= value) << row
            word &= word - ONE
        words[child] = kept


@kernel(_TREE, _WORDS, _WORDS, reads("int64"), _TREE)
def _undecided(bounds: Words, lows: Words, highs: Words, numbers: Integers, words: Words) -> Integers:
    """The places in a selection whose rows have to be tested, each with the ranges to search its slices for, if any."""
    work, used = np.empty((len(numbers), 3), np.int64), 0
    for at, number in enumerate(numbers):
        least, most, rows = bounds[number, 0], bounds[number, 1], ZERO
        first = last = _first_reaching(highs, least)
        if first < len(lows) and lows[first] <= least and most <= highs[first]:
            continue
        while last < len(lows) and lows[last] <= most and last - first <= _MOST_RANGES_BY_SLICES:
            last += 1
        for child in range(FAN_OUT):
            rows += count_ones(words[at, child])
        by_slices = last - first <= _MOST_RANGES_BY_SLICES and rows >= _FEWEST_ROWS_BY_SLICES
        work[used, 0], work[used, 1], work[used, 2] = at, first, last if by_slices else first
        used += int(rows > ZERO)
    return work[:used]


@inlined
def _send_for(packed: Words, width: Any, nodes: Words, leaves: Words, number: int, words: Words, sliced: bool) -> None:
    """Waiting for memory is most of a node's time, so the next one's is fetched while this one is searched."""
    if sliced and nodes.shape[1]:
        start, end = nodes[number, 0, START], nodes[number, nodes.shape[1] - 1, START] + u64(FAN_OUT)
        for line in range(min(end - start, u64(NODE_ROWS)) // u64(8)):
            prefetch(leaves, start * u64(8) + u64(line * 64))
    else:
        for child in range(FAN_OUT):
            if words[child]:
                prefetch(
                    packed, (u64(number * NODE_ROWS + child * FAN_OUT) + lowest_one(words[child])) * width >> u64(3)
                )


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
    """Clear the rows of a selection whose values lie in none of the ranges."""
    found, ties, out = np.empty(FAN_OUT, np.uint64), np.empty(FAN_OUT, np.uint64), np.empty(5 * FAN_OUT, np.uint64)
    unsliced = ALL >> (u64(64 + nodes.shape[1]) - width) if width > u64(nodes.shape[1]) else ZERO
    work = _undecided(bounds, lows, highs, numbers, words)
    for step in range(len(work)):
        if step + 1 < len(work):
            following, first, last = work[step + 1, 0], work[step + 1, 1], work[step + 1, 2]
            _send_for(packed, width, nodes, leaves, numbers[following], words[following], first < last)
        at, first, last = work[step, 0], work[step, 1], work[step, 2]
        number, own = numbers[at], words[at]
        if first == last:
            _probe(packed, width, lows, highs, table, number, own)
            continue
        least, most = bounds[number, 0], bounds[number, 1]
        varying = ALL >> leading_zeros((least ^ most) | ONE)
        for child in range(FAN_OUT):
            found[child] = ties[child] = ZERO
        for which in range(first, last):
            low = lows[which] if lows[which] > least else least & ~varying
            high = highs[which] if highs[which] < most else most | varying
            _compare(nodes[number], leaves, width, varying, low, high, out)
            # A row that ties with a bound in the slices is settled by its low bits, unless any of those would do.
            above, below = _ABOVE if low & unsliced else _FROM, _BELOW if ~high & unsliced else _UP_TO
            for child in range(FAN_OUT):
                found[child] |= out[above + child] & out[below + child]
                ties[child] |= out[_FROM + child] & out[_UP_TO + child]
        for child in range(FAN_OUT):
            ties[child] &= own[child] & ~found[child]
        if unsliced:
            _probe(packed, width, lows, highs, table, number, ties)
        for child in range(FAN_OUT):
            own[child] = (own[child] & found[child]) | ties[child]
