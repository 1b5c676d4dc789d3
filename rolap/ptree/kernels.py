"""The compiled loops behind P-trees and bit slices.

A *node* covers 4,096 rows as 64 leaves of 64 bits. It is three words: which leaves are all ones, which are mixed, and
where its mixed leaves start in an array of leaves. A *selection* is some nodes' numbers with 64 plain words for each.
"""

from typing import Any

import numpy as np

from rolap.ptree.bits import (
    ALL,
    FAN_OUT,
    NODE_ROWS,
    ONE,
    ZERO,
    Integers,
    Rows,
    Words,
    count_ones,
    inlined,
    kernel,
    lowest_one,
    reads,
    u64,
    unpack,
    writes,
)

ONES, MIXED, START = range(3)
AND, OR, XOR, AND_NOT = range(4)

_WORDS, _TREE = reads("uint64"), reads("uint64", 2)
_MOST_RANGES_BY_SLICES = 3  # in one node; with more, or with few rows left, it is quicker to look at each row
_FEWEST_ROWS_BY_SLICES = 32


@inlined
def _add_leaf(node: Words, child: int, word: Any, leaves: Words, used: int) -> int:
    if word == ALL:
        node[ONES] |= ONE << u64(child)
    elif word:
        node[MIXED] |= ONE << u64(child)
        leaves[used] = word
        used += 1
    return used


@inlined
def _leaf(node: Words, child: Any, leaves: Words) -> Any:
    bit = ONE << u64(child)
    if node[MIXED] & bit:
        return leaves[node[START] + count_ones(node[MIXED] & (bit - ONE))]
    return ALL if node[ONES] & bit else ZERO


@inlined
def _apply(operator: int, left: Any, right: Any) -> Any:
    if operator == AND:
        return left & right
    if operator == OR:
        return left | right
    return left ^ right if operator == XOR else left & ~right


@inlined
def _copy(source: Words, target: Words) -> None:
    for child in range(FAN_OUT):
        target[child] = source[child]


@kernel("int64", reads("int64"), _TREE)
def compress(count: int, numbers: Integers, words: Words) -> tuple[Words, Words]:
    """A selection as the `count` nodes and the leaves of a tree."""
    nodes, leaves, used = np.zeros((count, 3), np.uint64), np.empty(words.size, np.uint64), 0
    for at, number in enumerate(numbers):
        nodes[number, START] = used
        for child in range(FAN_OUT):
            used = _add_leaf(nodes[number], child, words[at, child], leaves, used)
    return nodes, leaves[:used].copy()


@kernel(_TREE, _WORDS, reads("int64"))
def expand(nodes: Words, leaves: Words, numbers: Integers) -> Words:
    """The plain words of some nodes."""
    words = np.empty((len(numbers), FAN_OUT), np.uint64)
    for at, number in enumerate(numbers):
        for child in range(FAN_OUT):
            words[at, child] = _leaf(nodes[number], child, leaves)
    return words


@kernel("int64", _TREE, _WORDS, _TREE, _WORDS)
def combine(operator: int, left: Words, left_leaves: Words, right: Words, right_leaves: Words) -> tuple[Words, Words]:
    """Two trees as one. A leaf is read only where the pure children leave the result open."""
    nodes, used = np.zeros((len(left), 3), np.uint64), 0
    leaves = np.empty(len(left_leaves) + len(right_leaves), np.uint64)
    for number in range(len(left)):
        a, b, node = left[number], right[number], nodes[number]
        # Try each mixed child as all zeros and as all ones: where the four results agree, the leaves don't matter.
        always, ever = ALL, ZERO
        for ours in (a[ONES], a[ONES] | a[MIXED]):
            for theirs in (b[ONES], b[ONES] | b[MIXED]):
                always &= _apply(operator, ours, theirs)
                ever |= _apply(operator, ours, theirs)
        node[ONES], node[START], unsettled = always, used, ever & ~always
        while unsettled:
            child = lowest_one(unsettled)
            word = _apply(operator, _leaf(a, child, left_leaves), _leaf(b, child, right_leaves))
            used = _add_leaf(node, child, word, leaves, used)
            unsettled &= unsettled - ONE
    return nodes, leaves[:used].copy()


@kernel(_TREE, _WORDS, _TREE, _WORDS)
def count_both(left: Words, left_leaves: Words, right: Words, right_leaves: Words) -> Any:
    """The rows that are in both trees."""
    total = ZERO
    for number in range(len(left)):
        a, b = left[number], right[number]
        if a[MIXED] & b[MIXED] == ALL:
            for at in range(FAN_OUT):
                total += count_ones(left_leaves[a[START] + u64(at)] & right_leaves[b[START] + u64(at)])
            continue
        total += u64(FAN_OUT) * count_ones(a[ONES] & b[ONES])
        unsettled = (a[ONES] | a[MIXED]) & (b[ONES] | b[MIXED]) & (a[MIXED] | b[MIXED])
        while unsettled:
            child = lowest_one(unsettled)
            total += count_ones(_leaf(a, child, left_leaves) & _leaf(b, child, right_leaves))
            unsettled &= unsettled - ONE
    return total


@kernel(reads("int64"), _TREE, "int64", writes("uint32"))
def list_rows(numbers: Integers, words: Words, at: int, rows: Rows) -> tuple[int, int]:
    """Fill `rows` from a selection's nodes, starting with one, while a whole node fits: the next, and the count."""
    used = ZERO
    while at < len(numbers) and used + u64(NODE_ROWS) <= u64(len(rows)):
        for child in range(FAN_OUT):
            word, first = words[at, child], u64(numbers[at] * NODE_ROWS + child * FAN_OUT)
            if word == ALL:
                for bit in range(FAN_OUT):
                    rows[used + u64(bit)] = first + u64(bit)
                used += u64(FAN_OUT)
            elif word:
                # Eight at a time, wanted or not, costs less than a branch that can't be predicted.
                end = used + count_ones(word)
                while used < end:
                    for step in range(8):
                        rows[used + u64(step)] = first + lowest_one(word)
                        word &= word - ONE
                    used += u64(8)
                used = end
        at += 1
    return at, int(used)


@kernel(reads("int64"), "int64", "uint64", "int64")
def cut(values: Integers, base: int, width: Any, depth: int) -> tuple[Words, Words, Words, Words]:
    """Values less `base`: packed, each node's least and greatest, and the nodes and leaves of the top slices."""
    count = -(-len(values) // NODE_ROWS)
    packed = np.zeros(count * FAN_OUT * int(width) + 1, np.uint64)
    bounds, nodes = np.empty((count, 2), np.uint64), np.zeros((count, depth, 3), np.uint64)
    leaves, used = np.empty(count * depth * FAN_OUT, np.uint64), 0
    block = np.zeros(NODE_ROWS, np.uint64)
    for number in range(count):
        part = values[number * NODE_ROWS : (number + 1) * NODE_ROWS]
        least, most = ALL, ZERO
        for row in range(len(part)):
            block[row] = u64(part[row]) - u64(base)
            least, most = min(least, block[row]), max(most, block[row])
        block[len(part) :] = ZERO
        bounds[number, 0], bounds[number, 1] = least, most
        word, filled, out = ZERO, ZERO, u64(number * FAN_OUT) * width
        for value in block:
            word |= value << filled
            filled += width
            if filled >= u64(64):
                packed[out] = word
                out, filled = out + ONE, filled - u64(64)
                word = (value >> ONE) >> (width - filled - ONE)
        for level in range(depth):
            node, bit = nodes[number, level], width - u64(level + 1)
            node[START] = used
            for child in range(FAN_OUT):
                word = ZERO
                for row in range(FAN_OUT):
                    word |= ((block[u64(child * FAN_OUT + row)] >> bit) & ONE) << u64(row)
                used = _add_leaf(node, child, word, leaves, used)
    return packed, bounds, nodes, leaves[:used]


@kernel(_WORDS, "uint64", "int64", reads("uint32"))
def gather(packed: Words, width: Any, base: int, rows: Rows) -> Integers:
    values = np.empty(len(rows), np.int64)
    for at in range(len(rows)):
        values[at] = unpack(packed, width, rows[at]) + u64(base)
    return values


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


@kernel(_WORDS, "uint64", _TREE, _WORDS, "int64", "uint64", "uint64", _WORDS, writes("uint64", 2))
def _at_least(
    packed: Words,
    width: Any,
    nodes: Words,
    leaves: Words,
    number: int,
    varying: Any,
    bound: Any,
    within: Words,
    out: Words,
) -> None:
    """Set `out[0]` to those of a node's rows that reach a bound, which shares the bits that never vary in the node.

    From the top slice down, a row stays tied with the bound until one of its bits differs (O'Neil and Quass 1997).
    """
    above, tied, spread = out[0], out[1], out[2]
    for child in range(FAN_OUT):
        above[child], tied[child] = ZERO, within[child]
    rest = bound
    for level in range(len(nodes)):
        bit, node = width - u64(level + 1), nodes[level]
        wanted = ZERO - ((bound >> bit) & ONE)
        if not rest:  # so whatever is still tied reaches it
            break
        rest &= ~(ONE << bit)
        if not varying >> bit:
            continue
        start = min(node[START], u64(len(leaves)) - count_ones(node[MIXED]))  # even a damaged file can't lead astray
        if node[MIXED] == ALL:
            for child in range(FAN_OUT):
                spread[child] = leaves[start + u64(child)]
        else:
            for child in range(FAN_OUT):
                spread[child] = ZERO - ((node[ONES] >> u64(child)) & ONE)
            mixed = node[MIXED]
            while mixed:
                spread[lowest_one(mixed)] = leaves[start]
                start, mixed = start + ONE, mixed & (mixed - ONE)
        left = ZERO
        for child in range(FAN_OUT):
            above[child] |= tied[child] & spread[child] & ~wanted
            tied[child] &= ~(spread[child] ^ wanted)
            left |= tied[child]
        if not left:
            return
    for child in range(FAN_OUT):
        word, first = tied[child], u64(number * NODE_ROWS + child * FAN_OUT)
        while rest and word:  # the low bits have no slices
            row = lowest_one(word)
            tied[child] ^= u64(unpack(packed, width, first + row) < bound) << row
            word &= word - ONE
        above[child] |= tied[child]


@kernel(_WORDS, "uint64", _WORDS, _WORDS, _WORDS, "int64", writes("uint64"))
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
    found, inside, scratch = (
        np.empty(FAN_OUT, np.uint64),
        np.empty(FAN_OUT, np.uint64),
        np.empty((3, FAN_OUT), np.uint64),
    )
    for at, number in enumerate(numbers):
        least, most, own = bounds[number, 0], bounds[number, 1], words[at]
        first = last = _first_reaching(highs, least)
        if first < len(lows) and lows[first] <= least and most <= highs[first]:
            continue
        while last < len(lows) and lows[last] <= most and last - first <= _MOST_RANGES_BY_SLICES:
            last += 1
        rows = ZERO
        for child in range(FAN_OUT):
            rows += count_ones(own[child])
            found[child] = ZERO
        if last - first > _MOST_RANGES_BY_SLICES or rows < _FEWEST_ROWS_BY_SLICES:
            _probe(packed, width, lows, highs, table, number, own)
            continue
        for which in range(first, last):
            _copy(own, inside)
            if lows[which] > least:
                _at_least(packed, width, nodes[number], leaves, number, least ^ most, lows[which], inside, scratch)
                _copy(scratch[0], inside)
            if highs[which] < most:
                _at_least(
                    packed, width, nodes[number], leaves, number, least ^ most, highs[which] + ONE, inside, scratch
                )
                for child in range(FAN_OUT):
                    inside[child] &= ~scratch[0, child]
            for child in range(FAN_OUT):
                found[child] |= inside[child]
        _copy(found, own)
