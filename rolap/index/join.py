"""The star join that a plan keeps: all that is known before a statement's constants are."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from rolap.aggregates.state import State
from rolap.index.arm import Arm
from rolap.index.bounds import ranges_for
from rolap.index.cost import Rival, Wait
from rolap.index.current import Current
from rolap.index.grouping import Grouping
from rolap.index.memory import keep, thread_count
from rolap.index.scan import Measure, Scan
from rolap.index.selection import Selection
from rolap.ptree import Ranges
from rolap.query.binder import Binder
from rolap.query.refusal import Refusal
from rolap.query.star import Term
from rolap.store.session import Session

_NO_ROWS = pa.Table.from_arrays([], [])


@dataclass(eq=False)
class StarJoin:
    current: Current
    name: str  # what stands for its rows in the rewritten SQL
    arms: Sequence[Arm]
    spans: Sequence[int]  # the fields that it groups by without a level
    comparisons: Mapping[int, tuple[list[Term], list[str]]]  # by field: filters, and their constants
    measures: Sequence[Measure]
    may_group: bool
    rival: Rival | None  # what it has to beat; None if it is to be used at any cost

    def __post_init__(self) -> None:
        self._in_turn = sorted(self.arms, key=lambda arm: (not arm.filters, arm.axis.field.most))
        self._outlets: dict[tuple[pa.DataType, ...], tuple[_Outlet, duckdb.DuckDBPyRelation]] = {}

    @property
    def no_rows(self) -> str:
        """What can stand for its rows when the SQL is only bound."""
        width = sum(len(arm.outputs) for arm in self.arms) + len(self.spans) + len(self.measures)
        return f"(SELECT {', '.join(f'NULL AS c{at}' for at in range(width))})"

    def prepare(self, state: State, binder: Binder) -> Scan:
        """Evaluate the filters with one statement's constants. Reads no fact rows. Raises Refusal."""
        current, rival, ranges = self.current, self.rival, {}
        current.check_files()
        for at, (filters, constants) in self.comparisons.items():
            ranges[at] = ranges_for(state.session, binder, current.index.fields[at], filters, constants)
        if rival and ranges:
            rival.reading(current.segments, ranges).check_size()
        put_off = self._levels_put_off(state, ranges)
        groupings: dict[Arm, Grouping | None] = {}
        for arm in self._in_turn:
            passing, groupings[arm] = arm.evaluate(state, binder, in_part=arm in put_off)
            if passing:
                ranges[arm.field] = passing
                if not len(passing.lows):
                    break  # no row is left, so the other dimensions need not be read
        axes = [groupings.get(arm) or arm.no_grouping() for arm in self.arms if arm.outputs]
        for at in self.spans:
            field = current.index.fields[at]
            axes.append(keep(state.session.catalog, (at, field), Grouping.of_span, at, field))
        selection = Selection(current, ranges, thread_count(state.session))
        scan = Scan(selection, axes, self.measures, self.may_group)
        if rival:
            rival = rival.reading(current.segments, ranges)
            for wait in put_off.values():
                wait.add(rival.seconds)
            rival.check(scan)
        return scan

    def _levels_put_off(self, state: State, ranges: Mapping[int, Ranges]) -> dict[Arm, Wait]:
        """The arms whose levels are too dear to read whole for now. Raises Wait if even their parts are."""
        missing = [arm for arm in self.arms if not arm.has_level(state)]
        if not (self.rival and missing):
            return {}
        return self.rival.reading(self.current.segments, ranges).check_levels(missing, state)

    @contextmanager
    def run(self, scan: Scan, session: Session) -> Iterator[str]:
        """A subquery of the scan's rows. Raises Refusal."""
        try:
            rows = scan.run()
        except (MemoryError, IndexError, pa.ArrowException) as error:
            raise Refusal(f"its rows could not be gathered ({error!r})") from error
        types = tuple(rows.schema.types)  # a prepared statement would misread others
        if types not in self._outlets:
            outlet = _Outlet(rows.schema)
            self._outlets[types] = outlet, session.connection.from_arrow(outlet)
        outlet, source = self._outlets[types]
        outlet.rows = rows
        try:
            yield f"({source.sql_query()})"
        finally:
            outlet.rows = _NO_ROWS


class _Outlet:
    """An Arrow source whose rows can be swapped, so that a plan's SQL stays the same and is prepared only once."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self.rows = schema, _NO_ROWS

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__()
