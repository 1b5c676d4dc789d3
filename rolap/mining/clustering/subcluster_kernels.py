"""Zhang and others' tree of clustering features, built as scikit-learn's `Birch` builds it.

An entry sums up some rows. Those with no children are the subclusters. Entry 0 is the root, so 0 also means none.
"""

from typing import Any

import numpy as np

from rolap.ptree.bits import inlined, kernel, reads, subroutine, writes

FIRST_CHILD, NEXT_SIBLING, CHILDREN = range(3)  # an entry's links
ROWS, SCATTER = range(2)  # its totals: the second is of the squared distances from its mean, kept only in subclusters

_LINKS, _TABLE = writes("int64", 2), writes("float64", 2)


@inlined
def _square(ones: Any, one: int, others: Any, other: int) -> float:
    total = 0.0
    for axis in range(ones.shape[1]):
        total += (ones[one, axis] - others[other, axis]) ** 2
    return total


@inlined
def _absorb(totals: Any, means: Any, entry: int, points: Any, point: int, rows: float) -> None:
    totals[entry, ROWS] += rows
    share = rows / totals[entry, ROWS]
    for axis in range(means.shape[1]):
        means[entry, axis] += (points[point, axis] - means[entry, axis]) * share


@inlined
def _adopt(links: Any, parent: int, child: int) -> None:
    links[child, NEXT_SIBLING], links[parent, FIRST_CHILD] = links[parent, FIRST_CHILD], child
    links[parent, CHILDREN] += 1


@subroutine(_LINKS, _TABLE, _TABLE, "int64", "int64", "int64", allocates=True)
def _split(links: Any, totals: Any, means: Any, full: int, one: int, other: int) -> None:
    """Deal an entry's children to two entries, of which it may be one, by which of its farthest two they are nearer."""
    children, child = np.empty(links[full, CHILDREN], np.int64), links[full, FIRST_CHILD]
    for at in range(len(children)):
        children[at], child = child, links[child, NEXT_SIBLING]
    left, right, widest = 0, 0, -1.0
    for at, a in enumerate(children):
        for b in children[:at]:
            square = _square(means, a, means, b)
            if square > widest:
                left, right, widest = a, b, square
    links[full, FIRST_CHILD] = links[full, CHILDREN] = totals[one, ROWS] = 0
    means[one] = 0
    for child in children:
        lead = _square(means, child, means, right) - _square(means, child, means, left)
        parent = one if child == left or lead > 0 else other
        _adopt(links, parent, child)
        _absorb(totals, means, parent, means, child, totals[child, ROWS])


@kernel(reads("float64", 2), "float64", "int64", _LINKS, _TABLE, _TABLE, "int64")
def insert(
    rows: Any, threshold: float, branching: int, links: Any, totals: Any, means: Any, used: int
) -> tuple[int, int]:
    """Returns how many entries are in use, and how many rows went in: it stops if the entries may run out."""
    path = np.zeros(len(links), np.int64)
    for row in range(len(rows)):
        if 2 * used + 2 > len(links):
            return used, row
        depth = 0
        while True:
            _absorb(totals, means, path[depth], rows, row, 1.0)
            best, least, child = 0, np.inf, links[path[depth], FIRST_CHILD]
            while child:
                square = _square(rows, row, means, child)
                if square <= least:
                    best, least = child, square
                child = links[child, NEXT_SIBLING]
            if not (best and links[best, FIRST_CHILD]):
                break
            depth += 1
            path[depth] = best
        count = totals[best, ROWS]
        scatter = totals[best, SCATTER] + least * count / (count + 1)
        if best and scatter <= threshold * threshold * (count + 1):
            totals[best, SCATTER] = scatter
        else:
            best, used = used, used + 1
            _adopt(links, path[depth], best)
        _absorb(totals, means, best, rows, row, 1.0)
        while depth and links[path[depth], CHILDREN] > branching:
            _split(links, totals, means, path[depth], path[depth], used)
            _adopt(links, path[depth - 1], used)
            depth, used = depth - 1, used + 1
        if links[0, CHILDREN] > branching:
            _split(links, totals, means, 0, used, used + 1)
            _adopt(links, 0, used)
            _adopt(links, 0, used + 1)
            used += 2
    return used, len(rows)
