"""Running a star join: select rows by their P-trees, then group them in the kernels or hand them over as they are."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rolap.index import kernels
from rolap.index.carriers import INTEGER, Carrier, Flags
from rolap.index.current import Current
from rolap.index.formulas import Formula
from rolap.index.segment import Segment
from rolap.ptree import Condition, Ranges
from rolap.ptree.bits import Integers, Rows
from rolap.ptree.kernels import gather
from rolap.ptree.slices import LEAST, MOST
from rolap.ptree.tree import row_batches

T = TypeVar("T")

_BATCH_ROWS = 32_768  # so that a batch's arrays stay in the processor's cache
_MOST_NODES_PER_TASK = 512
_FEWEST_NODES_PER_THREAD = 96
_MOST_GROUPS = 2**22
_FEW_GROUPS = 4096
# For each kind of partial: the kernel, an empty group's value, and what merges the threads' results.
_ACCUMULATORS: dict[str, tuple[Callable[..., None], Any, np.ufunc]] = {
    "sum": (kernels.add, 0, np.add),
    "float_sum": (kernels.add_floats, 0.0, np.add),
    "min": (kernels.least, MOST, np.minimum),
    "max": (kernels.greatest, LEAST, np.maximum),
}
_helpers = ThreadPoolExecutor(thread_name_prefix="rolap index")


@dataclass(frozen=True)
class Measure:
    """A column of the result: a partial of a formula or, for the kind "value", the formula itself."""

    kind: str
    formula: Formula
    carrier: Carrier


@dataclass(frozen=True, eq=False)
class Grouping:
    """How one axis divides the selected rows. Only the labels that can occur have a place."""

    field: int
    entries: Rows  # by code
    places: Rows  # by entry
    labels: Rows  # by place
    columns: Sequence[pa.Array]  # by label

    def arrays(self, places: NDArray[Any]) -> list[pa.Array]:
        labels = INTEGER.array(self.labels[places])
        return [
            column.take(labels) if len(labels) <= len(column) * 4 else _repeated(labels, column)
            for column in self.columns
        ]


@dataclass(frozen=True, eq=False)
class Scan:
    """One run, with the constants of one statement. Its columns are the groupings' and then the measures."""

    current: Current
    conditions: Mapping[int, Ranges]  # by field
    groupings: Sequence[Grouping]
    measures: Sequence[Measure]
    may_group: bool
    threads: int

    @cached_property
    def expected_rows(self) -> float:
        return sum(segment.rows * segment.share(self.conditions) for segment in self.current.segments)

    @cached_property
    def groups(self) -> int | None:
        """How many groups the kernels keep. None if each row is to be its own, which DuckDB then merges."""
        count = prod(len(grouping.labels) for grouping in self.groupings)
        if count > _MOST_GROUPS or not self.may_group:
            return None
        return count if count <= _FEW_GROUPS or count <= 2 * self.expected_rows else None

    @cached_property
    def candidates(self) -> list[tuple[Segment, list[Condition], Integers]]:
        """For each segment, the nodes that their bounds alone don't rule out."""
        found = []
        for segment in self.current.segments:
            conditions = [Condition(segment.fields[at].codes, ranges) for at, ranges in self.conditions.items()]
            numbers = segment.alive.occupied()
            for condition in conditions:
                numbers = condition.candidates(numbers)
            found.append((segment, conditions, numbers))
        return found

    def run(self) -> pa.Table:
        """Raises Refusal if a file is no longer what it was."""
        self.current.check_files()
        arrays = self._ungrouped() if self.groups is None else self._grouped(self.groups)
        return pa.Table.from_arrays(arrays, [f"c{at}" for at in range(len(arrays))])

    def _grouped(self, count: int) -> list[pa.Array]:
        sizes = [len(grouping.labels) for grouping in self.groupings]
        strides = [prod(sizes[at + 1 :]) for at in range(len(sizes))]
        moves = [(g, g.places * np.uint32(stride)) for g, stride in zip(self.groupings, strides, strict=True)]
        moves = [(grouping, places) for grouping, places in moves if len(grouping.labels) > 1]
        nullable = [self._nullable(measure) for measure in self.measures]

        def accumulate(batches: Iterator[_Batch]) -> dict[object, NDArray[Any]]:
            """Counts by the fields that must not be NULL, and totals by measure. The last group takes the NULLs."""
            totals: dict[object, NDArray[Any]] = {fields: np.zeros(count + 1, np.int64) for fields in ((), *nullable)}
            counted = list(dict.fromkeys([(), *nullable]))
            added = [(at, _ACCUMULATORS[m.kind]) for at, m in enumerate(self.measures) if m.kind != "count"]
            totals |= {at: np.full(count + 1, empty) for at, (_, empty, _) in added}
            for batch in batches:
                every = batch.places(moves)
                groups = {
                    fields: np.where(batch.known(fields), every, count) if fields else every for fields in counted
                }
                for fields in counted:
                    kernels.count(groups[fields], totals[fields])
                for at, (add, _, _) in added:
                    add(groups[nullable[at]], self.measures[at].formula.compute(batch), totals[at])
            return totals

        shares = self._in_parallel(accumulate)
        used = reduce(np.add, (share[()] for share in shares))[:count].nonzero()[0]

        def merged(key: object, merge: np.ufunc) -> Any:
            with np.errstate(all="ignore"):
                return reduce(merge, (share[key][used] for share in shares))

        places = (used // stride % size for stride, size in zip(strides, sizes, strict=True))
        arrays = [array for g, own in zip(self.groupings, places, strict=True) for array in g.arrays(own)]
        for at, (measure, fields) in enumerate(zip(self.measures, nullable, strict=True)):
            if measure.kind == "count":
                arrays.append(measure.carrier.array(merged(fields, np.add)))
            else:
                known = merged(fields, np.add) > 0 if fields else None
                arrays.append(measure.carrier.array(merged(at, _ACCUMULATORS[measure.kind][2]), known))
        return arrays

    def _ungrouped(self) -> list[pa.Array]:
        nullable = [self._nullable(measure) for measure in self.measures]

        def columns(batch: _Batch) -> Iterator[NDArray[Any]]:
            yield from (batch.places([(grouping, grouping.places)]) for grouping in self.groupings)
            for measure, fields in zip(self.measures, nullable, strict=True):
                known = batch.known(fields)
                yield from (
                    known.astype(np.int64) if measure.kind == "count" else measure.formula.compute(batch),
                    known,
                )

        found = [
            part for share in self._in_parallel(lambda batches: [list(columns(b)) for b in batches]) for part in share
        ]
        if not found:
            kinds = [c.type for g in self.groupings for c in g.columns] + [m.carrier.arrow for m in self.measures]
            return [pa.nulls(0, kind) for kind in kinds]
        whole = (np.concatenate(parts) for parts in zip(*found, strict=True))
        arrays = [array for grouping in self.groupings for array in grouping.arrays(next(whole))]
        for measure, fields in zip(self.measures, nullable, strict=True):
            values, known = next(whole), next(whole)
            arrays.append(measure.carrier.array(values, known if fields and measure.kind != "count" else None))
        return arrays

    def _nullable(self, measure: Measure) -> tuple[int, ...]:
        segments = self.current.segments
        return tuple(at for at in sorted(measure.formula.fields) if any(s.fields[at].has_nulls for s in segments))

    def _in_parallel(self, work: Callable[[Iterator[_Batch]], T]) -> list[T]:
        """Each thread takes tasks until none is left, so one that starts late, or never, holds nothing up."""
        nodes = sum(len(numbers) for *_, numbers in self.candidates)
        threads = max(1, min(self.threads, nodes // _FEWEST_NODES_PER_THREAD))
        step = _MOST_NODES_PER_TASK if threads == 1 else min(_MOST_NODES_PER_TASK, nodes // threads // 2 + 1)
        tasks = [
            (segment, conditions, numbers[start : start + step])
            for segment, conditions, numbers in self.candidates
            for start in range(0, len(numbers), step)
        ]
        waiting, bases = iter(tasks), [field.base for field in self.current.index.fields]

        def batches() -> Iterator[_Batch]:
            for segment, conditions, numbers in waiting:
                words = segment.alive.words(numbers)
                for condition in conditions:
                    condition.narrow(numbers, words)
                yield from (_Batch(segment, bases, rows) for rows in row_batches(numbers, words, _BATCH_ROWS))

        def share() -> T:
            with np.errstate(all="ignore"):  # infinities and NaNs are values like any other
                return work(batches())

        helpers = [_helpers.submit(share) for _ in range(threads - 1)]
        try:
            return [share(), *(helper.result() for helper in helpers if not helper.cancel())]
        finally:
            tasks.clear()  # after an interrupt, the helpers stop too


class _Batch(dict[int, Integers]):
    """Some selected rows of a segment. A field's values are gathered when they are first asked for."""

    def __init__(self, segment: Segment, bases: Sequence[int], rows: Rows) -> None:
        self._fields, self._bases, self._rows = segment.fields, bases, rows

    def __missing__(self, at: int) -> Integers:
        codes = self._fields[at].codes
        self[at] = gather(codes.packed, codes.width, codes.base + self._bases[at], self._rows)
        return self[at]

    def known(self, fields: tuple[int, ...]) -> Flags:
        """The rows in which none of these fields is NULL."""
        return reduce(np.logical_and, (self[at] != self._bases[at] for at in fields), np.ones(len(self._rows), bool))

    def places(self, moves: Sequence[tuple[Grouping, Rows]]) -> Rows:
        groups = np.zeros(len(self._rows), np.uint32)
        for grouping, places in moves:
            codes = self._fields[grouping.field].codes
            kernels.add_places(codes.packed, codes.width, codes.base, self._rows, grouping.entries, places, groups)
        return groups


def _repeated(labels: pa.Array, column: pa.Array) -> pa.Array:
    """Text that repeats is not copied for each row."""
    return (
        pa.DictionaryArray.from_arrays(labels, column, safe=False)
        if column.type == pa.string()
        else column.take(labels)
    )
