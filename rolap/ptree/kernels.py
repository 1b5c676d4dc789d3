"""The compiled loops behind P-trees and bit slices.

A *node* covers 4,096 rows as 64 leaves of 64 bits. It is three words: which leaves are all ones, which are mixed, and
where its mixed leaves start in an array of leaves. A *selection* is some nodes' numbers with 64 plain words for each.
"""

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
    count_ones,
    inlined,
    kernel,
    lowest_one,
    reads,
    u64,
    unpack_at,
    writes,
)

ONES, MIXED, START = range(3)
AND, OR, XOR, AND_NOT = range(4)

_WORDS, _TREE = reads("uint64"), reads("uint64", 2)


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
def spread(node: Words, leaves: Words) -> Any:
    """A node's 64 plain words, as lanes."""
    start = min(node[START], u64(len(leaves)) - count_ones(node[MIXED]))  # even a damaged file can't lead astray
    return lanes.scatter(leaves, start, node[MIXED], lanes.full(node[ONES]))


@inlined
def _apply(operator: int, left: Any, right: Any) -> Any:
    if operator == AND:
        return left & right
    if operator == OR:
        return left | right
    return left ^ right if operator == XOR else left & ~right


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
        lanes.store(words, at, spread(nodes[number], leaves))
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


@kernel(_TREE, _WORDS, _TREE, _WORDS, allocates=False)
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


@inlined
def list_node(words: Words, at: int, first: Any, rows: Rows, used: Any) -> Any:
    """Append a node's rows, numbered from `first`, and count on. It may write up to eight more."""
    children = lanes.occupied(lanes.load(words, at))
    while children:
        child, children = lowest_one(children), children & (children - ONE)
        word, start = words[at, child], first + child * u64(FAN_OUT)
        end = used + count_ones(word)
        if word == ALL:
            for bit in range(FAN_OUT):
                rows[used + u64(bit)] = start + u64(bit)
        else:
            # Eight at a time, wanted or not, costs less than a branch that can't be predicted.
            while used < end:
                for step in range(8):
                    rows[used + u64(step)] = start + lowest_one(word)
                    word &= word - ONE
                used += u64(8)
        used = end
    return used


@kernel(reads("int64"), _TREE, "int64", writes("uint32"), allocates=False)
def list_rows(numbers: Integers, words: Words, at: int, rows: Rows) -> tuple[int, int]:
    """Fill `rows` from a selection's nodes, starting with one, while a whole node fits: the next, and the count."""
    used = ZERO
    while at < len(numbers) and used + u64(NODE_ROWS) <= u64(len(rows)):
        used = list_node(words, at, u64(numbers[at] * NODE_ROWS), rows, used)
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
        values[at] = unpack_at(packed, width, rows, at) + u64(base)
    return values
