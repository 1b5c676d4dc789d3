"""Kernels on lists of itemsets. Each list is its sets' items end to end, ascending within a set, and their offsets."""

from typing import Any

import numpy as np

from rolap.mining.itemsets.search import HEADER
from rolap.ptree.bits import ONE, inlined, kernel, reads, u64, writes

_ABSENT = -1
_LIST = (reads("int32"), reads("int32"))


@kernel(reads("int32"), reads("int32"), "int64", writes("int32"), writes("int32"), writes("int64"), allocates=False)
def spell_out(
    families: np.ndarray, names: np.ndarray, max_size: int, items: np.ndarray, offsets: np.ndarray, counts: np.ndarray
) -> None:
    """Write every itemset of the families, with `names` in place of ranks."""
    at = made = 0
    while at < len(families):
        count, size, frees = families[at], families[at + 1], families[at + 2]
        at, eldest, start = at + HEADER, made, offsets[made]
        for end in range(start, start + size):
            item, place = names[u64(families[u64(at + end - start)])], end
            while place > start and items[u64(place - 1)] > item:
                items[u64(place)] = items[u64(place - 1)]
                place -= 1
            items[u64(place)] = item
        counts[made], offsets[made + 1], made = count, start + size, made + 1
        parents = made  # those before this one may have room for another item
        for free in range(at + size, at + size + frees if size < max_size else 0):
            item = names[families[free]]
            for parent in range(eldest, parents):
                first, length, start = offsets[parent], offsets[parent + 1] - offsets[parent], offsets[made]
                if length < max_size:
                    carried = item
                    for step in range(length):
                        items[u64(start + step)] = min(carried, items[u64(first + step)])
                        carried = max(carried, items[u64(first + step)])
                    items[start + length] = carried
                    counts[made], offsets[made + 1], made = count, start + length + 1, made + 1
            parents = made if size + 1 < max_size else parents
        at += size + frees


@inlined
def _mixed(digest: np.uint64, item: int) -> Any:
    digest = (digest + u64(item) + ONE) * u64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> u64(32))


@kernel(*_LIST, writes("int32"), allocates=False)
def _fill(items: np.ndarray, offsets: np.ndarray, slots: np.ndarray) -> None:
    mask = u64(len(slots) - 1)
    for number in range(len(offsets) - 1):
        slot = u64(0)
        for at in range(offsets[number], offsets[number + 1]):
            slot = _mixed(slot, items[u64(at)])
        while slots[slot & mask] != _ABSENT:
            slot += ONE
        slots[slot & mask] = number


def hash_table(items: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For finding an itemset's number from its items."""
    slots = np.full(2 << len(offsets).bit_length(), _ABSENT, np.int32)
    _fill(items, offsets, slots)
    return slots


@kernel(*_LIST, reads("int32"), reads("int32"), "int64", allocates=False)
def _find(items: np.ndarray, offsets: np.ndarray, slots: np.ndarray, wanted: np.ndarray, size: int) -> int:
    mask, slot = u64(len(slots) - 1), u64(0)
    for at in range(size):
        slot = _mixed(slot, wanted[at])
    while slots[slot & mask] != _ABSENT:
        number = slots[slot & mask]
        if offsets[number + 1] - offsets[number] == size:
            differences = 0
            for at in range(size):
                differences |= items[u64(offsets[number] + at)] ^ wanted[at]
            if not differences:
                break
        slot += ONE
    return int(slots[slot & mask])


@kernel(*_LIST, reads("int32"), reads("int64"), "int64", "int64", writes("int64"))
def find_tails(
    items: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    ranks: np.ndarray,
    first: int,
    last: int,
    tails: np.ndarray,
) -> None:
    """For some itemsets, the number of the one that lacks only their rarest item, or -1."""
    tail = np.empty(len(ranks), np.int32)
    for number in range(first, last):
        rarest, size = items[offsets[number]], 0
        for at in range(offsets[number], offsets[number + 1]):
            rarest = items[at] if ranks[items[at]] < ranks[rarest] else rarest
        for at in range(offsets[number], offsets[number + 1]):
            tail[size] = items[at]
            size += items[at] != rarest
        tails[number] = _find(items, offsets, slots, tail, size)


@kernel(*_LIST, reads("int32"), reads("int64"), "int64", "int64", "float64", "int64", writes("int32", 2))
def find_rules(
    items: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    counts: np.ndarray,
    first: int,
    last: int,
    min_confidence: float,
    max_consequent: int,
    rules: np.ndarray,
) -> int:
    """Split some itemsets in two, among all frequent ones. Each rule is the numbers of the whole and of its two sides.

    Returns how many there are, but stops when `rules` is full.
    """
    moved, antecedent, consequent = np.empty(64, np.int64), np.empty(64, np.int32), np.empty(64, np.int32)
    made = 0
    for whole in range(first, last):
        start, size = offsets[whole], offsets[whole + 1] - offsets[whole]
        depth, moved[0] = 0 if size > 1 else -1, 0  # the places of the consequent's items are moved[: depth + 1]
        while depth >= 0 and made < len(rules):
            if moved[depth] == size:
                depth -= 1
                moved[max(depth, 0)] += 1
                continue
            left = right = 0
            for at in range(size):
                if right <= depth and at == moved[right]:
                    consequent[right], right = items[start + at], right + 1
                else:
                    antecedent[left], left = items[start + at], left + 1
            body = _find(items, offsets, slots, antecedent, left)
            if counts[whole] / counts[body] >= min_confidence:
                rules[made, 0], rules[made, 1] = whole, body
                rules[made, 2] = _find(items, offsets, slots, consequent, right)
                made += 1
                if right < max_consequent and left > 1:  # moving more can only lower the confidence
                    moved[depth + 1] = moved[depth]
                    depth += 1
            moved[depth] += 1
    return made
