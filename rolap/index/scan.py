"""Running a star join: the selected rows are grouped in the kernels, or handed over as they are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rolap.index import kernels
from rolap.index.carriers import BIGINT, DOUBLE, Carrier, Flags
from rolap.index.formulas import Formula
from rolap.index.grouping import Grouping
from rolap.index.selection import BATCH_ROWS, Batch, Selection
from rolap.ptree.bits import NODE_ROWS
from rolap.ptree.slices import LEAST, MOST
from rolap.query.refusal import Refusal

MOMENTS = "STRUCT(n BIGINT, x DOUBLE, y DOUBLE, xy DOUBLE)"
"""The type of the partial that variances are finished from."""

MOST_GROUPS = 2**22
"""That the kernels keep totals for."""

_FEW_GROUPS = 4096
# Neighbouring rows are often of one group, and each addition to a total would wait for the last. So where there are
# few groups, rows take turns among several copies of the totals.
_LANES = 4
_TURNS = np.arange(BATCH_ROWS + NODE_ROWS, dtype=np.uint32) % _LANES


class _Accumulator(NamedTuple):
    kernel: Callable[..., None]
    empty: float
    merge: Callable[[NDArray[Any]], NDArray[Any]]  # several totals of each group, along the first axis
    shape: tuple[int, ...] = ()  # of one total


def _merged_moments(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """Means are taken from one of their own, so that the variance of equal values is exactly 0."""
    rows, means, squares = np.moveaxis(totals, -1, 0)
    origin = np.take_along_axis(means, rows.argmax(0)[None], 0)[0]
    distances = np.where(rows > 0, means - origin, 0)
    shift = (rows * distances).sum(0) / np.maximum(rows.sum(0), 1)
    return np.stack([rows.sum(0), origin + shift, (squares + rows * (distances - shift) ** 2).sum(0)], -1)


_ACCUMULATORS = {
    "sum": _Accumulator(kernels.add, 0, np.add.reduce),
    "float_sum": _Accumulator(kernels.add_floats, 0.0, np.add.reduce),
    "min": _Accumulator(kernels.least, MOST, np.minimum.reduce),
    "max": _Accumulator(kernels.greatest, LEAST, np.maximum.reduce),
    "moments": _Accumulator(kernels.add_moments, 0.0, _merged_moments, (3,)),
}


@dataclass(frozen=True)
class Measure:
    """A column of the result: a partial of a formula or, for the kind "value", the formula itself."""

    kind: str
    formula: Formula
    carrier: Carrier

    def array(self, values: NDArray[Any], known: Flags | None) -> pa.Array:
        """`values` are totals, or the formula's value in each row. Raises Refusal."""
        if self.kind != "moments":
            return self.carrier.array(values, known)
        rows, mean, squares = values.T if values.ndim > 1 else (np.ones_like(values), values, np.zeros_like(values))
        if not np.isfinite(values if known is None else values[known]).all():
            raise Refusal("a variance is not finite")
        parts = [BIGINT.array(rows.astype(np.int64), known), *(DOUBLE.array(x, known) for x in (mean, mean, squares))]
        return pa.StructArray.from_arrays(parts, ["n", "x", "y", "xy"])


@dataclass(frozen=True, eq=False)
class Scan:
    """One run, with the constants of one statement. Its columns are the groupings' and then the measures."""

    selection: Selection
    groupings: Sequence[Grouping]
    measures: Sequence[Measure]
    may_group: bool

    @cached_property
    def groups(self) -> int | None:
        """How many groups the kernels keep. None if each row is to be its own, which DuckDB then merges."""
        count = prod(len(grouping.labels) for grouping in self.groupings)
        if not (self.may_group and 0 < count <= MOST_GROUPS):  # an empty axis would hide how large the others are
            return None
        return count if count <= _FEW_GROUPS or count <= 2 * self.selection.expected_rows else None

    def run(self) -> pa.Table:
        """Raises Refusal if a file is no longer what it was."""
        self.selection.current.check_files()
        arrays = list(self._ungrouped() if self.groups is None else self._grouped(self.groups))
        return pa.Table.from_arrays(arrays, [f"c{at}" for at in range(len(arrays))])

    @cached_property
    def _nullable(self) -> list[tuple[int, ...]]:
        """For each measure, the fields that can make it NULL."""
        return [self.selection.nullable(measure.formula.fields) for measure in self.measures]

    def _grouped(self, count: int) -> Iterator[pa.Array]:
        """A group's number is made of its place on each axis, like a number of its digits."""
        sizes = [len(grouping.labels) for grouping in self.groupings]
        strides = [prod(sizes[at + 1 :]) for at in range(len(sizes))]
        lanes = _LANES if count <= _FEW_GROUPS else 1
        shares = self.selection.share_out(lambda batches: self._accumulate(batches, count, strides, lanes))

        def merged(key: object, accumulator: _Accumulator) -> Any:
            copies = [share[key][:-1].reshape(lanes, count, *accumulator.shape) for share in shares]
            with np.errstate(all="ignore"):
                return accumulator.merge(np.concatenate(copies))

        counts = {fields: merged(fields, _ACCUMULATORS["sum"]) for fields in {(), *self._nullable}}
        (used,) = counts[()].nonzero()
        for grouping, stride, size in zip(self.groupings, strides, sizes, strict=True):
            yield from grouping.arrays(used // stride % size)
        for at, (measure, fields) in enumerate(zip(self.measures, self._nullable, strict=True)):
            if measure.kind == "count":
                yield measure.carrier.array(counts[fields][used])
            else:
                totals = merged(at, _ACCUMULATORS[measure.kind])[used]
                yield measure.array(totals, counts[fields][used] > 0 if fields else None)

    def _accumulate(
        self, batches: Iterator[Batch], count: int, strides: Sequence[int], lanes: int
    ) -> dict[object, NDArray[Any]]:
        """Counts, by the fields that must not be NULL, and totals, by measure. A last group takes the NULLs."""
        counted, last = {(), *self._nullable}, count * lanes
        added = {at: _ACCUMULATORS[measure.kind] for at, measure in enumerate(self.measures) if measure.kind != "count"}
        totals: dict[object, NDArray[Any]] = {fields: np.zeros(last + 1, np.int64) for fields in counted}
        totals |= {at: np.full((last + 1, *own.shape), own.empty) for at, own in added.items()}
        moves = [
            (grouping.field, grouping.entries, grouping.places * np.uint32(stride))
            for grouping, stride in zip(self.groupings, strides, strict=True)
            if len(grouping.labels) > 1
        ]
        for batch in batches:
            every = _TURNS[: len(batch.rows)] * np.uint32(count if lanes > 1 else 0)
            for move in moves:
                batch.add_places(*move, every)
            groups = {fields: batch.without_nulls(fields, every, last) for fields in counted}
            for fields in counted:
                kernels.count(groups[fields], totals[fields])
            for at, accumulator in added.items():
                accumulator.kernel(groups[self._nullable[at]], self.measures[at].formula.compute(batch), totals[at])
        return totals

    def _ungrouped(self) -> Iterator[pa.Array]:
        shares = self.selection.share_out(lambda batches: [list(self._columns(batch)) for batch in batches])
        if not (found := [columns for share in shares for columns in share]):
            yield from (column[:0] for grouping in self.groupings for column in grouping.columns)
            yield from (measure.array(np.empty(0), None) for measure in self.measures)
            return
        whole = (np.concatenate(parts) for parts in zip(*found, strict=True))
        for grouping in self.groupings:
            yield from grouping.arrays(next(whole))
        for measure, fields in zip(self.measures, self._nullable, strict=True):
            yield measure.array(next(whole), next(whole) if fields and measure.kind != "count" else None)

    def _columns(self, batch: Batch) -> Iterator[NDArray[Any]]:
        """A batch's places on each axis, then each measure's values and, where it can be NULL, which are known."""
        for grouping in self.groupings:
            yield batch.add_places(grouping.field, grouping.entries, grouping.places, np.zeros_like(batch.rows))
        for measure, fields in zip(self.measures, self._nullable, strict=True):
            if measure.kind == "count":
                yield batch.known(fields).astype(np.int64)
            else:
                yield measure.formula.compute(batch)
                if fields:
                    yield batch.known(fields)
