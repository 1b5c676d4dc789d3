"""Whether the index is worth using: estimates in seconds, for the index and for what would answer in its place.

Work that is done once, such as loading the kernels, is like buying skis instead of renting them. It is put off until
the queries that went without have together taken as long as it will.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rolap.query.refusal import Refusal
from rolap.query.star import Call, StarQuery, attributes_of

if TYPE_CHECKING:
    from rolap.aggregates.state import State
    from rolap.index.arm import Arm
    from rolap.index.scan import Scan
    from rolap.index.segment import Segment
    from rolap.ptree import Ranges

STARTUP = 0.7
"""Importing Numba, and loading the compiled kernels."""

PLAIN_FUNCTIONS = ("count", "sum", "avg", "min", "max")
"""Over a whole table, DuckDB computes these sooner than the index does."""

LARGEST_SHARE_AT_A_GLANCE = 0.25
"""A filtered query that reads more of its table than this is always planned."""

# Seconds of one core, measured on the Star Schema Benchmark. DuckDB's are on the low side, so a doubt goes its way.
_STATEMENT, _INDEX_STATEMENTS = 0.5e-3, 1.5e-3
_TABLE_VALUE, _FIRST_JOIN, _TABLE_JOIN, _AGGREGATE_ROW = 0.6e-9, 1e-9, 0.6e-9, 10e-9
_JOINED_ROW, _GROUPED_VALUE, _DISTINCT_VALUE = 4e-9, 3e-9, 12e-9
_SLICED_ROW, _PROBED_ROW, _SELECTED_ROW, _GATHERED_VALUE = 0.1e-9, 1.3e-9, 1.2e-9, 1e-9
_HANDED_VALUE, _MEMBER, _MEMBER_VALUE, LOGGED_ROW = 6e-9, 25e-9, 10e-9, 4e-6  # these hardly gain from more cores
_VALUES_IN_MOMENTS = 10  # as it were: DuckDB merges them with a dozen aggregate functions
_LIKELY_SHARE = 0.1  # of the rows, that pass filters which are yet to be evaluated

_SMALL_LEVEL = 15e-3  # seconds; it is read whole at once
_MOST_ENTRIES = 50_000  # in a level that is kept for filtering
_PART_OF_A_LEVEL = 1 / 3  # of the whole's time
_LEVEL_PAYBACK = 2  # times its own, that queries must have been worth before a large level is read whole

_FEW_ROWS, _SOME_ROWS = 500_000, 5_000_000  # too few for the index to win; and to make up for planning
_PLANNING_PAYBACK = 0.1  # seconds

_KERNELS = "rolap.index.kernels"
_MANY_RANGES = 64
_MOST_WAITS = 1000
_ADVICE = 'route="index" uses it'
_NOTHING_TO_DO = "with nothing to filter, join or group, it would not beat"
_waited: dict[object, float] = {}  # by the work that was put off


class Wait(Refusal):
    """The index might be quicker, but for some work that is done once."""

    def __init__(self, reason: str, work: object, seconds: float) -> None:
        super().__init__(reason)
        self._work, self._seconds = work, seconds

    def add(self, seconds: float) -> None:
        """Count the time of a query that went without the index."""
        if len(_waited) > _MOST_WAITS:
            _waited.clear()
        _waited[self._work] = _waited.get(self._work, 0) + seconds

    @property
    def is_over(self) -> bool:
        return _waited.get(self._work, 0) >= self._seconds or (self._work == _KERNELS and _KERNELS in sys.modules)


@dataclass(frozen=True)
class Rival:
    """The base tables, or an aggregate."""

    name: str
    fixed: float
    per_share: float = 0  # for all of the table, of which DuckDB may skip a share
    per_joined: float = 0  # for each selected row, which it has to join
    per_grouped: float = 0  # and to group
    likely_rows: float = 0  # that are selected, as far as that shows before the filters are evaluated

    @staticmethod
    def base_tables(query: StarQuery, rows: int, threads: int) -> Rival:
        keys = (key.term for join in query.joins for key in join.foreign_key)
        values = sum(not attribute.table.parent for attribute in attributes_of([*query.terms, *keys]))
        joins, hard_calls = len(query.joins), sum(not _is_plain(call) for call in query.calls)
        distinct = sum(call.distinct for call in query.calls)
        return Rival(
            "the base tables",
            fixed=_STATEMENT * (1 + joins),
            per_share=rows * (values * _TABLE_VALUE + bool(joins) * _FIRST_JOIN + joins * _TABLE_JOIN) / threads,
            per_joined=joins * _JOINED_ROW / threads,
            per_grouped=((len(query.groups) + hard_calls) * _GROUPED_VALUE + distinct * _DISTINCT_VALUE) / threads,
            likely_rows=rows * _LIKELY_SHARE ** sum(not term.is_flag for term in query.filters),
        )

    @staticmethod
    def aggregate(name: str, rows: int, threads: int) -> Rival:
        return Rival(name, _STATEMENT + rows * _AGGREGATE_ROW / threads)

    @property
    def seconds(self) -> float:
        return self.fixed + self.per_share + self.likely_rows * (self.per_joined + self.per_grouped)

    def reading(self, segments: Sequence[Segment], ranges: Mapping[int, Ranges]) -> Rival:
        """The rival once it has skipped the row groups that have none of these codes."""
        share = share_read(segments, ranges)
        return replace(self, per_share=self.per_share * share, likely_rows=self.likely_rows * share)

    def check_size(self) -> None:
        """The index has its own statements to run, so the base tables must have more than theirs to do."""
        is_base = bool(self.per_share or self.per_joined)
        if self.seconds < _INDEX_STATEMENTS + (self.fixed if is_base else _INDEX_STATEMENTS):
            raise Refusal(f"there is too little to read for it to beat {self.name}; {_ADVICE}")

    def check_at_all(self, query: StarQuery) -> None:
        """Raise Refusal if the index can't win, whatever the filters select."""
        self.check_size()
        if not (query.filters or query.groups or query.joins) and all(map(_is_plain, query.calls)):
            raise Refusal(f"{_NOTHING_TO_DO} {self.name}; {_ADVICE}")
        self.check_once("load its kernels", _KERNELS, STARTUP)

    def check_once(self, doing: str, work: object, seconds: float) -> None:
        """Raise Wait unless some work that later queries can reuse is small, or has been waited for."""
        reason = f"it would first have to {doing}, which waits until queries like this have taken {seconds:.2f} s"
        wait = Wait(f"{reason}; {_ADVICE}", work, seconds)
        if seconds > self.seconds and not wait.is_over:
            raise wait

    def check_levels(self, missing: Sequence[Arm], state: State) -> dict[Arm, Wait]:
        """Of the arms whose levels are yet to be read, those to read only in part for now. Raises Wait.

        A level with very many entries is ten times as dear to read, and no quicker to filter than its dimension.
        """
        put_off, seconds = {}, 0.0
        for arm in missing:
            codes = arm.axis.field.most
            whole = codes * (_MEMBER + len(arm.axis.attributes) * _MEMBER_VALUE)
            wait = Wait("", arm.key(state), whole * _LEVEL_PAYBACK)
            is_too_soon = whole > _SMALL_LEVEL and not wait.is_over
            if arm.filters and (is_too_soon or (codes > _MOST_ENTRIES and arm.expected_entries(state) > _MOST_ENTRIES)):
                put_off[arm] = wait
            seconds += whole * (_PART_OF_A_LEVEL if arm in put_off else 1)
        self.check_once("read the dimensions", frozenset(arm.key(state) for arm in missing), seconds)
        return put_off

    def check(self, scan: Scan) -> None:
        """Raise Refusal unless the scan is likely to be quicker."""
        selection, theirs = scan.selection, self.fixed + self.per_share
        if not (selection.nodes or selection.current.pending):
            return  # finding that no row passes was all the work
        # Most scans win even if every row of their nodes passes, which saves looking at the sample.
        if self._seconds_of(scan, [selection.most_rows] * (len(selection.ranges) + 1)) < theirs:
            return
        ours, selected = self._seconds_of(scan, selection.rows_left), selection.expected_rows
        theirs += self.per_joined * selected
        theirs += 0 if scan.groups is None else self.per_grouped * max(0, selected - scan.groups)
        if ours > theirs:
            times = f"about {ours * 1000:,.0f} ms, and {self.name} {theirs * 1000:,.0f} ms"
            raise Refusal(f"it would take {times}; {_ADVICE}")

    def _seconds_of(self, scan: Scan, rows_left: Sequence[float]) -> float:
        """`rows_left` are those before each condition, and after the last."""
        selection, current, selected = scan.selection, scan.selection.current, rows_left[-1]
        searching = sum(
            selection.most_rows * _SLICED_ROW + (len(ranges.lows) > _MANY_RANGES) * rows * _PROBED_ROW
            for ranges, rows in zip(selection.ranges.values(), rows_left, strict=False)
        )
        values = len(scan.groupings) + sum(len(m.formula.fields) for m in scan.measures if m.kind != "count")
        kernels = searching + selected * (_SELECTED_ROW + values * _GATHERED_VALUE)
        handed = values + 1 + _VALUES_IN_MOMENTS * sum(measure.kind == "moments" for measure in scan.measures)
        handing = (selected if scan.groups is None else min(selected, scan.groups)) * handed * _HANDED_VALUE
        pending = self.per_share * current.pending / max(1, current.index.rows)
        return _INDEX_STATEMENTS + kernels / selection.threads + handing + pending


def check_worth_planning(shape: str, rows: float | None) -> None:
    """Raise Refusal if planning is likely to be wasted on a query that reads these rows; None for plain totals.

    Even so, a shape that takes up time is planned in the end, so that the history knows of it.
    """
    reason = f"{_NOTHING_TO_DO} the base tables" if rows is None else f"DuckDB skips all but about {rows:,.0f} rows"
    if rows is not None and rows <= _FEW_ROWS:
        raise Refusal(f"{reason}, so there is too little to read for it to beat the base tables; {_ADVICE}")
    waiting = f"so planning waits until queries like this have taken {_PLANNING_PAYBACK} s"
    wait = Wait(f"{reason}, {waiting}; {_ADVICE}", shape, _PLANNING_PAYBACK)
    if (rows is None or rows <= _SOME_ROWS) and not wait.is_over:
        raise wait


def share_read(segments: Sequence[Segment], ranges: Mapping[int, Ranges]) -> float:
    """About how much of the table DuckDB has to read, to find the rows with these codes."""
    read = sum(segment.rows * segment.share_of_zones(ranges) for segment in segments)
    return read / max(1, sum(segment.rows for segment in segments))


def _is_plain(call: Call) -> bool:
    return call.function in PLAIN_FUNCTIONS and not call.distinct
