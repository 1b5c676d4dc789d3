"""The rows that pass a scan's conditions, a batch at a time and on all cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from rolap.index import kernels
from rolap.index.carriers import Flags
from rolap.index.current import Current
from rolap.index.segment import Segment
from rolap.ptree import Condition, Ranges
from rolap.ptree.bits import NODE_ROWS, Integers, Rows
from rolap.ptree.kernels import gather
from rolap.ptree.tree import row_batches

T = TypeVar("T")

BATCH_ROWS = 12 * NODE_ROWS
"""Few enough for a batch's arrays to stay in the processor's cache. A batch may have a node's rows more."""

_MOST_NODES_PER_TASK = 1024
_FEWEST_NODES_PER_THREAD = 128
_helpers = ThreadPoolExecutor(thread_name_prefix="rolap index")


class Batch(dict[int, Integers]):
    """Some selected rows of a segment. A field's values are gathered when they are first asked for."""

    def __init__(self, segment: Segment, bases: Sequence[int], rows: Rows) -> None:
        self._fields, self._bases, self.rows = segment.fields, bases, rows

    def __missing__(self, at: int) -> Integers:
        codes = self._fields[at].codes
        self[at] = gather(codes.packed, codes.width, codes.base + self._bases[at], self.rows)
        return self[at]

    def known(self, fields: tuple[int, ...]) -> Flags:
        """The rows in which none of these fields is NULL."""
        return reduce(np.logical_and, (self[at] != self._bases[at] for at in fields), np.ones(len(self.rows), bool))

    def without_nulls(self, fields: tuple[int, ...], groups: Rows, other: int) -> Rows:
        """The rows' groups, with another for those in which any of these fields is NULL."""
        for at in fields:
            groups = kernels.set_aside(groups, self[at], self._bases[at], other)
        return groups

    def add_places(self, field: int, entries: Rows, places: Rows, groups: Rows) -> Rows:
        codes = self._fields[field].codes
        kernels.add_places(codes.packed, codes.width, codes.base, self.rows, entries, places, groups)
        return groups


class Selection:
    """Making one looks only at the bounds of the nodes, which rule out most of them."""

    def __init__(self, current: Current, ranges: Mapping[int, Ranges], threads: int) -> None:
        """`ranges` are the codes that pass, by field."""
        self.current, self.threads = current, threads
        # Few ranges are quick to search, and leave fewer rows to be looked at one by one for the others.
        self.ranges = dict(sorted(ranges.items(), key=lambda condition: len(condition[1].lows)))
        self._candidates = []
        for segment in current.segments:
            conditions = [Condition(segment.fields[at].codes, passing) for at, passing in self.ranges.items()]
            numbers = segment.occupied
            for condition in conditions:
                numbers = condition.candidates(numbers)
            self._candidates.append((segment, conditions, numbers))
        self.nodes = sum(len(numbers) for *_, numbers in self._candidates)
        self.most_rows = self.nodes * NODE_ROWS

    @cached_property
    def rows_left(self) -> list[float]:
        """Before each condition, and after the last. From a sample, and so never quite none while there are nodes."""
        none = np.zeros(len(self.ranges) + 1)
        sampled = sum((segment.rows * segment.shares(self.ranges) for segment in self.current.segments), none)
        return [min(max(rows, self.nodes), self.most_rows) for rows in sampled.tolist()]

    @property
    def expected_rows(self) -> float:
        return self.rows_left[-1]

    def nullable(self, fields: frozenset[int]) -> tuple[int, ...]:
        return tuple(at for at in sorted(fields) if any(s.fields[at].has_nulls for s in self.current.segments))

    def share_out(self, work: Callable[[Iterator[Batch]], T]) -> list[T]:
        """Each thread takes tasks until none is left, so one that starts late, or never, holds nothing up."""
        threads = max(1, min(self.threads, self.nodes // _FEWEST_NODES_PER_THREAD))
        step = _MOST_NODES_PER_TASK if threads == 1 else min(_MOST_NODES_PER_TASK, self.nodes // threads // 3 + 1)
        tasks = [
            (segment, conditions, part)
            for segment, conditions, numbers in self._candidates
            for part in (numbers[start : start + step] for start in range(0, len(numbers), step))
        ]
        waiting, bases = iter(tasks), [field.base for field in self.current.index.fields]

        def batches() -> Iterator[Batch]:
            for segment, conditions, numbers in waiting:
                words = segment.alive.words(numbers)
                for condition in conditions:
                    condition.narrow(numbers, words)
                yield from (Batch(segment, bases, rows) for rows in row_batches(numbers, words, BATCH_ROWS))

        def share() -> T:
            with np.errstate(all="ignore"):  # infinities and NaNs are values like any other
                return work(batches())

        helpers = []
        with suppress(RuntimeError):  # once the main thread has ended, Python starts no more
            helpers = [_helpers.submit(share) for _ in range(threads - 1)]
        try:
            return [share(), *(helper.result() for helper in helpers if not helper.cancel())]
        finally:
            tasks.clear()  # after an interrupt, the helpers stop too
