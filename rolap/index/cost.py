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
from rolap.query.star import StarQuery, attributes_of

if TYPE_CHECKING:
    from rolap.index.join import Arm
    from rolap.index.scan import Scan
    from rolap.index.segment import Segment
    from rolap.ptree import Ranges

STARTUP = 0.7
"""Importing Numba, and loading the compiled kernels."""
LARGEST_SHARE_AT_A_GLANCE = 0.25
"""A query that reads more of its table than this is always planned, so that the history knows of it."""

# Seconds of one core, measured on the Star Schema Benchmark. DuckDB's are on the low side, so a doubt goes its way.
_STATEMENT, _INDEX_STATEMENTS = 0.5e-3, 1.5e-3
_TABLE_VALUE, _TABLE_JOIN, _TABLE_KEY, _AGGREGATE_ROW = 0.6e-9, 0.6e-9, 3e-9, 10e-9
_SLICED_ROW, _PROBED_ROW, _SELECTED_ROW, _GATHERED_VALUE = 0.1e-9, 1.5e-9, 1.2e-9, 0.9e-9
_HANDED_VALUE, _MEMBER, _MEMBER_VALUE, LOGGED_ROW = 6e-9, 25e-9, 10e-9, 4e-6  # these hardly gain from more cores
_SMALL_LEVEL, _PART_OF_A_LEVEL, _LEVEL_PAYBACK = 15e-3, 1 / 3, 2
_FEW_ROWS, _SOME_ROWS, _PLANNING_PAYBACK = 500_000, 5_000_000, 0.1
_KERNELS = "rolap.index.kernels"
_MANY_RANGES = 64
_MOST_WAITS = 1000
_NODE_ROWS = 4096
_ADVICE = 'route="index" uses it'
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
    per_row: float = 0  # for each selected row that it has to group

    @staticmethod
    def base_tables(query: StarQuery, rows: int, threads: int) -> Rival:
        keys = (key.term for join in query.joins for key in join.foreign_key)
        values = sum(not attribute.table.parent for attribute in attributes_of([*query.terms, *keys]))
        scan = rows * (values * _TABLE_VALUE + len(query.joins) * _TABLE_JOIN)
        per_row = (len(query.groups) + len(query.joins)) * _TABLE_KEY
        return Rival("the base tables", _STATEMENT * (1 + len(query.joins)), scan / threads, per_row / threads)

    @staticmethod
    def aggregate(name: str, rows: int, threads: int) -> Rival:
        return Rival(name, _STATEMENT + rows * _AGGREGATE_ROW / threads)

    @property
    def seconds(self) -> float:
        return self.fixed + self.per_share

    def reading(self, segments: Sequence[Segment], ranges: Mapping[int, Ranges]) -> Rival:
        """The rival once it has skipped the row groups that have none of these codes."""
        return replace(self, per_share=self.per_share * share_read(segments, ranges))

    def check_size(self) -> None:
        if self.seconds < 2 * _INDEX_STATEMENTS + self.fixed * bool(self.per_row or self.per_share):
            raise Refusal(f"there is too little to read for it to beat {self.name}; {_ADVICE}")

    def check_at_all(self, query: StarQuery) -> None:
        """Raise Refusal if the index can't win, whatever the filters select."""
        self.check_size()
        if not (query.filters or query.groups or query.joins):
            raise Refusal(f"with nothing to filter, join or group, it would not beat {self.name}; {_ADVICE}")
        self.check_once("load its kernels", _KERNELS, STARTUP)

    def check_once(self, doing: str, work: object, seconds: float) -> None:
        """Raise Wait unless some work that later queries can reuse is small, or has been waited for."""
        reason = f"it would first have to {doing}, which waits until queries like this have taken {seconds:.2f} s"
        wait = Wait(f"{reason}; {_ADVICE}", work, seconds)
        if seconds > self.seconds and not wait.is_over:
            raise wait

    def check_levels(self, missing: Mapping[object, Arm]) -> dict[object, Wait]:
        """Of the levels that are yet to be read, those to read only in part for now. Raises Wait if that is too much."""
        put_off, seconds = {}, 0.0
        for key, arm in missing.items():
            whole = arm.axis.field.most * (_MEMBER + len(arm.axis.attributes) * _MEMBER_VALUE)
            wait = Wait("", key, whole * _LEVEL_PAYBACK)
            if arm.filters and whole > _SMALL_LEVEL and not wait.is_over:
                put_off[key] = wait
            seconds += whole * (_PART_OF_A_LEVEL if key in put_off else 1)
        self.check_once("read the dimensions", frozenset(missing), seconds)
        return put_off

    def check(self, scan: Scan) -> None:
        """Raise Refusal unless the scan is likely to be quicker."""
        selection, theirs = scan.selection, self.seconds
        # Most scans win even if every row of their nodes passes, which saves looking at the sample.
        if self._seconds_of(scan, selection.nodes * _NODE_ROWS) < theirs:
            return
        ours = self._seconds_of(scan, selection.expected_rows)
        theirs += 0 if scan.groups is None else self.per_row * max(0, selection.expected_rows - scan.groups)
        if ours > theirs:
            times = f"about {ours * 1000:,.0f} ms, and {self.name} {theirs * 1000:,.0f} ms"
            raise Refusal(f"it would take {times}; {_ADVICE}")

    def _seconds_of(self, scan: Scan, selected: float) -> float:
        selection, current = scan.selection, scan.selection.current
        search = sum(_PROBED_ROW if len(r.lows) > _MANY_RANGES else _SLICED_ROW for r in selection.ranges.values())
        values = len(scan.groupings) + sum(len(m.formula.fields) for m in scan.measures if m.kind != "count")
        kernels = selection.nodes * _NODE_ROWS * search + selected * (_SELECTED_ROW + values * _GATHERED_VALUE)
        handing = (selected if scan.groups is None else scan.groups) * (values + 1) * _HANDED_VALUE
        pending = self.per_share * current.pending / max(1, current.index.rows)
        return _INDEX_STATEMENTS + kernels / selection.threads + handing + pending


def check_worth_planning(shape: str, rows: float) -> None:
    """Raise Refusal if DuckDB reads so few rows that planning would show, until the shape has been asked for a while."""
    reason = f"DuckDB skips all but about {rows:,.0f} rows"
    if rows <= _FEW_ROWS:
        raise Refusal(f"{reason}, which is too little to read for it to beat the base tables; {_ADVICE}")
    waiting = f"so planning waits until queries like this have taken {_PLANNING_PAYBACK} s"
    if rows <= _SOME_ROWS and not (wait := Wait(f"{reason}, {waiting}; {_ADVICE}", shape, _PLANNING_PAYBACK)).is_over:
        raise wait


def share_read(segments: Sequence[Segment], ranges: Mapping[int, Ranges]) -> float:
    """About how much of the table DuckDB has to read, to find the rows with these codes."""
    read = sum(segment.rows * segment.share_of_zones(ranges) for segment in segments)
    return read / max(1, sum(segment.rows for segment in segments))
