"""The depth-first search for itemsets, by ANDing bitmaps (Zaki's Eclat).

Each itemset is found under its rarest item, the root. The bitmaps there have a bit only for the baskets that hold
the root, so they are short and dense however sparse the data is.

A node of the search is an itemset, with the items that can extend it. An item that all of the node's baskets hold is
*free*: it changes no count, so it is not branched on. A node and its free items make a *family* of itemsets, which is
written out as its count, the numbers of its items and of its free items, and then the ranks of both.
"""

from typing import Any

import numpy as np

from rolap.mining.itemsets.baskets import END
from rolap.ptree.bits import ONE, count_ones, inlined, kernel, prefetch, reads, sort_by, subroutine, u64, writes

ALL, CLOSED, MAXIMAL = range(3)
SETS, ITEMS, ROOTS = range(3)  # the tally of what has been found and done
HEADER = 3

_RANK, _COUNT, _BITMAP = range(3)  # of an extension
# A node's extensions lie from _FIRST to _LAST, and those before _NEXT have been tried, here or further up.
_FIRST, _NEXT, _LAST, _FREE, _TOP = range(5)
_AHEAD = 8


@inlined
def _intersect(pool: np.ndarray, left: int, right: int, into: int, width: int) -> Any:
    count = u64(0)
    for word in range(u64(width)):
        both = pool[u64(left) + word] & pool[u64(right) + word]
        pool[u64(into) + word] = both
        count += count_ones(both)
    return np.int64(count)


@inlined
def _insert(extensions: np.ndarray, first: int, last: int, rank: int, count: int, bitmap: int) -> None:
    """Keep the rarest first: that makes for the smallest search."""
    while last > first and extensions[last - 1, _COUNT] > count:
        for field in range(3):
            extensions[last, field] = extensions[last - 1, field]
        last -= 1
    extensions[last, _RANK], extensions[last, _COUNT], extensions[last, _BITMAP] = rank, count, bitmap


@subroutine(reads("int32"), reads("int64"), "int64", writes("int64"), writes("int64"))
def _count_partners(
    contents: np.ndarray, places: np.ndarray, min_count: int, counts: np.ndarray, partners: np.ndarray
) -> int:
    """List the items that are frequent beside the root, the rarest first. Only their counts are left in `counts`."""
    seen = frequent = 0
    for at in range(len(places)):
        prefetch(contents, u64(4 * places[min(at + _AHEAD, len(places) - 1)]))
        place = u64(places[at]) + ONE
        while contents[place] != END:
            rank = contents[place]
            partners[u64(seen)] = rank
            seen += counts[u64(rank)] == 0
            counts[u64(rank)] += 1
            place += ONE
    for at in range(seen):
        rank = partners[at]
        partners[frequent] = rank
        frequent += counts[rank] >= min_count
        counts[rank] *= counts[rank] >= min_count
    sort_by(counts, partners[:frequent])
    return frequent


@subroutine(reads("int32"), reads("int64"), reads("int64"), writes("uint64"))
def _draw_bitmaps(contents: np.ndarray, places: np.ndarray, bitmaps: np.ndarray, pool: np.ndarray) -> None:
    """Items that have no bitmap share a spare one at 0, which saves a branch."""
    for at in range(len(places)):
        prefetch(contents, u64(4 * places[min(at + _AHEAD, len(places) - 1)]))
        place, word, bit = u64(places[at]) + ONE, u64(at >> 6), ONE << u64(at & 63)
        while contents[place] != END:
            pool[u64(bitmaps[u64(contents[place])]) + word] |= bit
            place += ONE


@subroutine(writes("int64", 2), "int64", writes("int64", 2), writes("int32"), writes("uint64"), *["int64"] * 3)
def _branch(
    nodes: np.ndarray,
    depth: int,
    extensions: np.ndarray,
    free: np.ndarray,
    pool: np.ndarray,
    width: int,
    min_count: int,
    kind: int,
) -> bool:
    """Make the next child of a node. False if it would have an item free that was tried, and so has been covered."""
    chosen, first = nodes[depth, _NEXT], nodes[depth, _LAST]
    nodes[depth, _NEXT] += 1
    untried, last, frees, top = first, first, nodes[depth, _FREE], nodes[depth, _TOP]
    for other in range(chosen + 1 if kind == ALL else nodes[depth, _FIRST], first):
        if other == chosen:
            untried = last
            continue
        count = _intersect(pool, extensions[chosen, _BITMAP], extensions[other, _BITMAP], top, width)
        if count == extensions[chosen, _COUNT]:
            if other < chosen:
                return False
            free[frees] = extensions[other, _RANK]
            frees += 1
        elif count >= min_count:
            _insert(extensions, untried, last, extensions[other, _RANK], count, top)
            last, top = last + 1, top + width
    for field, value in enumerate((first, untried, last, frees, top)):
        nodes[depth + 1, field] = value
    return True


@subroutine(writes("int64", 2), "int64", reads("int64", 2), writes("int32"), writes("uint64"), *["int64"] * 3)
def _leap(
    nodes: np.ndarray,
    depth: int,
    extensions: np.ndarray,
    free: np.ndarray,
    pool: np.ndarray,
    width: int,
    min_count: int,
    count: int,
) -> int:
    """If a node is frequent with all its untried items, nothing less can be maximal: make them its own.

    Returns the count of the itemset that this leaves at the node if it is maximal, and else 0.
    """
    first, untried, last, top = nodes[depth, _FIRST], nodes[depth, _NEXT], nodes[depth, _LAST], nodes[depth, _TOP]
    if untried == last:
        return count if first == last else 0
    for at in range(untried, last):
        count = _intersect(pool, extensions[at, _BITMAP] if at == untried else top, extensions[at, _BITMAP], top, width)
        if count < min_count:
            return 0
    for at in range(untried, last):
        free[nodes[depth, _FREE]] = extensions[at, _RANK]
        nodes[depth, _FREE] += 1
    nodes[depth, _NEXT] = last
    for at in range(first, untried):
        if _intersect(pool, top, extensions[at, _BITMAP], top + width, width) >= min_count:
            return 0
    return count


@inlined
def _tally_family(size: int, frees: int, max_size: int, tally: np.ndarray) -> None:
    ways = 1.0
    for taken in range(min(frees, max_size - size) + 1):
        tally[SETS] += ways
        tally[ITEMS] += ways * (size + taken)
        ways = ways * (frees - taken) / (taken + 1)


@inlined
def _copy(source: np.ndarray, length: int, target: np.ndarray, start: int) -> int:
    for at in range(length):
        target[u64(start + at)] = source[at]
    return start + length


@inlined
def _doubled(array: np.ndarray, needed: int) -> np.ndarray:
    larger = np.empty(2 * needed, array.dtype)
    for at in range(len(array)):
        larger[at] = array[at]
    return larger


@kernel(reads("int32"), reads("int64"), reads("int64"), *["int64"] * 6, reads("float64"), writes("float64"))
def families(
    contents: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    first_root: int,
    last_root: int,
    min_count: int,
    kind: int,
    max_size: int,
    too_long: int,
    limits: np.ndarray,
    tally: np.ndarray,
) -> np.ndarray:
    """The families under some roots. CLOSED and MAXIMAL ones have no free items, and heed no item rarer than the root.

    It gives up once the tally passes the limits, which another thread may lower, or an itemset is `too_long`.
    """
    ranks = len(starts)
    counts, bitmaps, partners = np.zeros(ranks, np.int64), np.zeros(ranks, np.int64), np.zeros(ranks, np.int64)
    path, free, nodes = np.zeros(ranks, np.int32), np.zeros(ranks, np.int32), np.zeros((ranks, 5), np.int64)
    extensions, pool, found, written = np.zeros((0, 3), np.int64), np.zeros(0, np.uint64), np.zeros(0, np.int32), 0
    for root in range(first_root, last_root):
        own = places[starts[root] : starts[root + 1]]
        count, width = len(own), (len(own) + 63) // 64
        frequent = _count_partners(contents, own, min_count, counts, partners) if max_size > 1 else 0
        if len(extensions) < frequent:
            extensions = np.zeros((2 * frequent, 3), np.int64)
        last, frees, top = 0, 0, width
        for rank in partners[:frequent]:
            together, counts[rank] = counts[rank], 0
            if together == count:
                free[frees] = rank
                frees += 1
            else:
                _insert(extensions, last, last, rank, together, top)
                bitmaps[rank], last, top = top, last + 1, top + width
        if len(pool) < top:
            pool = np.zeros(2 * top, np.uint64)
        pool[:top] = 0
        if last and (kind != ALL or (last > 1 and max_size > 2)):  # else no AND is to come
            _draw_bitmaps(contents, own, bitmaps, pool)
        for at in range(last):
            bitmaps[extensions[at, _RANK]] = 0
        for field, value in enumerate((0, 0, last, frees, top)):
            nodes[0, field] = value

        depth, path[0], is_new = 0, root, True
        while depth >= 0:
            if tally[SETS] > limits[SETS] or tally[ITEMS] > limits[ITEMS]:
                return found[:0]
            breadth = nodes[depth, _LAST] - nodes[depth, _FIRST]
            if len(pool) < nodes[depth, _TOP] + (breadth + 2) * width:
                pool = _doubled(pool, nodes[depth, _TOP] + (breadth + 2) * width)
            if len(extensions) < nodes[depth, _LAST] + breadth:
                extensions = _doubled(extensions.ravel(), 3 * (nodes[depth, _LAST] + breadth)).reshape((-1, 3))
            if is_new:
                if kind == MAXIMAL:
                    count = _leap(nodes, depth, extensions, free, pool, width, min_count, count)
                frees = nodes[depth, _FREE]
                size = depth + 1 if kind == ALL else depth + 1 + frees
                if count and size <= max_size:
                    _tally_family(size, depth + 1 + frees - size, max_size, tally)
                    if depth + 1 + frees >= too_long:
                        tally[SETS] = np.inf
                    if len(found) < written + HEADER + depth + 1 + frees:
                        found = _doubled(found, written + HEADER + depth + 1 + frees)
                    found[written], found[written + 1], found[written + 2] = count, size, depth + 1 + frees - size
                    written = _copy(free, frees, found, _copy(path, depth + 1, found, written + HEADER))
                if size >= max_size:
                    nodes[depth, _NEXT] = nodes[depth, _LAST]
            chosen = nodes[depth, _NEXT]
            if chosen == nodes[depth, _LAST]:
                depth, is_new = depth - 1, False
                continue
            count, path[depth + 1] = extensions[chosen, _COUNT], extensions[chosen, _RANK]
            if kind == ALL and depth + 2 == max_size:  # the child is a leaf, and its count is known
                nodes[depth, _NEXT] += 1
                nodes[depth + 1, :], is_new = 0, True
            else:
                is_new = _branch(nodes, depth, extensions, free, pool, width, min_count, kind)
            depth += is_new
        tally[ROOTS] += 1
    return found[:written]
