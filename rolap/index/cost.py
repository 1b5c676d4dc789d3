"""Whether the index is worth using: estimates in seconds, for the index and for what would answer in its place.

Work that is done once, such as loading the kernels, is like buying skis instead of renting them. It is put off until
the queries that went without have together taken as long as it will.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rolap.query.refusal import Refusal
from rolap.query.star import StarQuery, attributes_of

if TYPE_CHECKING:
    from rolap.index.scan import Scan

STARTUP = 0.7
"""Importing Numba, and loading the compiled kernels."""

# Seconds of one core, measured on the Star Schema Benchmark. DuckDB's are on the low side, so a doubt goes its way.
_STATEMENT, _INDEX_STATEMENTS = 0.5e-3, 1.5e-3
_TABLE_VALUE, _TABLE_JOIN, _TABLE_KEY, _AGGREGATE_ROW = 0.6e-9, 0.6e-9, 3e-9, 10e-9
_SLICED_ROW, _PROBED_ROW, _SELECTED_ROW, _GATHERED_VALUE = 0.1e-9, 1.5e-9, 1.2e-9, 0.9e-9
_HANDED_VALUE, MEMBER_VALUE, LOGGED_ROW = 6e-9, 55e-9, 4e-6  # these hardly gain from more cores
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

    def check_at_all(self, query: StarQuery) -> None:
        """Raise Refusal if the index can't win, whatever the filters select."""
        if self.seconds < 2 * _INDEX_STATEMENTS + self.fixed * bool(self.per_share):
            raise Refusal(f"there is too little to read for it to beat {self.name}; {_ADVICE}")
        if not (query.filters or query.groups or query.joins):
            raise Refusal(f"with nothing to filter, join or group, it would not beat {self.name}; {_ADVICE}")
        self.check_once("load its kernels", _KERNELS, STARTUP)

    def check_once(self, doing: str, work: object, seconds: float) -> None:
        """Raise Wait unless some work that later queries can reuse is small, or has been waited for."""
        reason = f"it would first have to {doing}, which waits until queries like this have taken {seconds:.2f} s"
        wait = Wait(f"{reason}; {_ADVICE}", work, seconds)
        if seconds > self.seconds and not wait.is_over:
            raise wait

    def check(self, scan: Scan) -> None:
        """Raise Refusal unless the scan is likely to be quicker."""
        selection, current = scan.selection, scan.selection.current
        segments, rows = current.segments, max(1, sum(segment.rows for segment in current.segments))
        read = sum(segment.rows * segment.share_of_zones(selection.ranges) for segment in segments) / rows
        theirs = self.fixed + self.per_share * read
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
