"""The kernel of lazy rules: follow the best tests from all training rows down to a few like the row to classify."""

from typing import NamedTuple

import numpy as np

from rolap.mining.lazy.counting import SCRATCH, VERTICAL, Scratch, choose, count_passing, mark
from rolap.mining.lazy.vertical import Vertical, tuple_type
from rolap.ptree.bits import Integers, Words, inlined, kernel, reads, subroutine, u64, writes


class Search(NamedTuple):
    """What is the same for every row to classify."""

    features: Integers  # by test; those of a feature are adjacent
    least_gains: np.ndarray  # by test
    sizes: Integers  # by class
    log_factorials: np.ndarray


class _Room(NamedTuple):
    """Made once for many rows, so that their loop counts no references."""

    first_gains: np.ndarray  # by test
    gains: np.ndarray
    first_counts: Integers  # by test and class
    visits: Words  # the fingerprints of the sets of rows that paths came to
    visitors: Integers  # those paths


_SEARCH = tuple_type([writes("int64"), writes("float64"), writes("int64"), writes("float64")], Search)
_ROOM = tuple_type([*[writes("float64")] * 2, writes("int64", 2), writes("uint64"), writes("int64")], _Room)


@subroutine(_SEARCH, reads("int64", 2), reads("int64"), writes("float64"))
def _best_test(search: Search, counts: Integers, sizes: Integers, gains: np.ndarray) -> int:
    """Fill in by how much each test's gain exceeds the least that it needs, or -inf if it splits nothing.

    The exact information in a set is the logarithm of the number of ways to deal its classes to its rows.
    """
    logs, rows, information = search.log_factorials, 0, 0.0
    for label in range(len(sizes)):
        rows += sizes[label]
        information -= logs[u64(sizes[label])]
    information += logs[u64(rows)]
    best, best_gain = 0, -np.inf
    for test in range(len(gains)):
        inside, gain = 0, information - search.least_gains[test]
        for label in range(len(sizes)):
            count = counts[label, test]
            inside += count
            gain += logs[u64(count)] + logs[u64(sizes[label] - count)]
        gain -= logs[u64(inside)] + logs[u64(rows - inside)]
        gains[test] = gain = gain if 0 < inside < rows else -np.inf
        if gain > best_gain:
            best, best_gain = test, gain
    return best


@inlined
def _fingerprint(scratch: Scratch) -> np.uint64:
    total, chosen = u64(0), scratch.chosen
    for at in range(chosen.starts[-1]):
        mixed = (chosen.words[at] ^ chosen.leaves[at] * u64(0x9E3779B97F4A7C15)) * u64(0xBF58476D1CE4E5B9)
        total += (mixed ^ mixed >> u64(31)) * u64(0x94D049BB133111EB)
    return total


@inlined
def _place(wanted: np.uint64, values: Words) -> int:
    at = 0
    while at < len(values) and values[at] != wanted:
        at += 1
    return at


@inlined
def _copy(source: Integers, target: Integers) -> None:
    """Assigning to a slice takes seconds to compile."""
    for at in range(len(target)):
        target[at] = source[at]


@inlined
def _is_pure(sizes: Integers) -> bool:
    classes = 0
    for label in range(len(sizes)):
        classes += sizes[label] > 0
    return classes < 2


@subroutine(SCRATCH, _SEARCH, _ROOM, writes("int64", 2), writes("boolean", 2))
def _follow(scratch: Scratch, search: Search, room: _Room, ends: Integers, used: np.ndarray) -> None:
    paths, classes = ends.shape
    tests, counts = len(search.features), scratch.counts
    first_gains, gains, first_counts, visits, visitors = room
    count_passing(scratch, scratch.everything)
    _best_test(search, counts, search.sizes, first_gains)
    for test in range(tests):
        is_repeated = test > 0 and search.features[test] == search.features[test - 1]
        for label in range(classes):
            first_counts[test, label] = counts[label, test]
            is_repeated = is_repeated and counts[label, test] == counts[label, test - 1]
        if is_repeated:  # a feature's intervals are nested, so this one holds the same rows as the last
            first_gains[test] = -np.inf
    steps = 0
    for path in range(paths):
        test = int(first_gains.argmax())
        if first_gains[test] == -np.inf:
            break
        first_gains[test], used[path, test] = -np.inf, True
        sizes, rows = ends[path], scratch.everything
        _copy(first_counts[test], sizes)
        while not _is_pure(sizes):
            choose(scratch, rows, test)
            rows, visit = scratch.chosen, _fingerprint(scratch)
            step = _place(visit, visits[:steps])
            if step < steps:  # an earlier path came to the same rows, and this one would end as it did
                _copy(ends[visitors[step]], sizes)
                break
            if steps < len(visits):
                visits[steps], visitors[steps] = visit, path
                steps += 1
            count_passing(scratch, rows)
            test = _best_test(search, counts, sizes, gains)
            if gains[test] <= 0:
                break
            used[path, test] = True
            _copy(counts[:, test], sizes)


@kernel(VERTICAL, SCRATCH, _SEARCH, reads("int64", 3), writes("int64", 3), writes("boolean", 3))
def follow_paths(
    table: Vertical, scratch: Scratch, search: Search, ranges: Integers, ends: Integers, used: np.ndarray
) -> None:
    """`ranges` has each test's low and high level, by row.

    By row and path, `ends` gets the count of each class where the path stops, and `used` the tests on the way there.
    Of paths that meet, only the first has them all.
    """
    tests, steps = len(search.features), 16 * ends.shape[1]
    first_counts = np.empty((tests, len(search.sizes)), np.int64)
    room = _Room(np.empty(tests), np.empty(tests), first_counts, np.empty(steps, np.uint64), np.empty(steps, np.int64))
    for row in range(len(ranges)):
        for test, feature in enumerate(search.features):
            mark(table, scratch, test, feature, ranges[row, test, 0], ranges[row, test, 1])
        _follow(scratch, search, room, ends[row], used[row])
