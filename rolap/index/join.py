"""The star join that a plan keeps: all that is known before a statement's constants are."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import duckdb
import numpy as np
import pyarrow as pa

from rolap.aggregates.state import State
from rolap.index.bounds import ranges_for
from rolap.index.carriers import Flags
from rolap.index.cost import Rival
from rolap.index.current import Current
from rolap.index.direct import passing_directly
from rolap.index.levels import ENTRY, Axis, Labels, Level, expected_entries, identity
from rolap.index.memory import is_kept, keep, thread_count
from rolap.index.scan import Grouping, Measure, Scan
from rolap.index.selection import Selection
from rolap.query.binder import Binder, fill
from rolap.query.joins import where
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, Term
from rolap.store.session import Session

_NO_ROWS = pa.Table.from_arrays([], [])


@dataclass(frozen=True)
class Arm:
    """One axis of the join: what its rows must pass, and the attributes that the result takes from it."""

    field: int
    axis: Axis
    filters: tuple[Term, ...]
    outputs: tuple[Attribute, ...]


@dataclass(eq=False)
class StarJoin:
    current: Current
    name: str  # what stands for its rows in the rewritten SQL
    arms: Sequence[Arm]
    comparisons: Mapping[int, tuple[list[Term], list[str]]]  # by field: filters, and their constants
    measures: Sequence[Measure]
    may_group: bool
    rival: Rival | None  # what it has to beat; None if it is to be used at any cost

    def __post_init__(self) -> None:
        self._levels: _Levels | None = None
        self._outlets: dict[tuple[pa.DataType, ...], tuple[_Outlet, duckdb.DuckDBPyRelation]] = {}

    @property
    def no_rows(self) -> str:
        """What can stand for its rows when the SQL is only bound."""
        width = sum(len(arm.outputs) for arm in self.arms) + len(self.measures)
        return f"(SELECT {', '.join(f'NULL AS c{at}' for at in range(width))})"

    def prepare(self, state: State, binder: Binder) -> Scan:
        """Evaluate the filters with one statement's constants. Reads no fact rows. Raises Refusal."""
        self.current.check_files()
        ranges, groupings = {}, []
        for at, (filters, constants) in self.comparisons.items():
            ranges[at] = ranges_for(state.session, binder, self.current.index.fields[at], filters, constants)
        if self.rival and ranges:
            self.rival.reading(self.current.segments, ranges).check_size()
        levels = self._levels or _Levels(state, self.arms, self.rival, binder)
        self._levels = None if levels.partial else levels
        for arm, level, labels, passes in zip(
            self.arms, levels.each, levels.labels, levels.passing(binder), strict=True
        ):
            if level.drops_codes or not passes[:-1].all():
                ranges[arm.field] = level.ranges(passes)
            if labels:
                groupings.append(_grouping(arm, level, labels, passes))
        selection = Selection(self.current, ranges, thread_count(state.session))
        scan = Scan(selection, groupings, self.measures, self.may_group)
        if self.rival:
            rival = self.rival.reading(self.current.segments, ranges)
            for purchase in levels.partial:
                purchase.add(rival.seconds)
            rival.check(scan)
        return scan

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


class _Levels:
    """The level of each arm, and the filters on them.

    A large level is dear to read. So until it has paid for itself, only the part that passes a statement's filters is.
    """

    def __init__(self, state: State, arms: Sequence[Arm], rival: Rival | None, binder: Binder) -> None:
        session, keys = state.session, [identity(arm.axis, state) for arm in arms]
        missing = {key: arm for arm, key in zip(arms, keys, strict=True) if not is_kept(session.catalog, key)}

        def entries(key: object) -> int:
            return keep(session.catalog, (key, "entries"), expected_entries, session, missing[key].axis)

        put_off = rival.check_levels(missing, entries) if rival else {}
        self.partial = list(put_off.values())
        self.each: list[Level] = []
        self.labels: list[Labels | None] = []
        self._filters: list[tuple[Term, ...]] = []  # that are still to be evaluated
        for arm, key in zip(arms, keys, strict=True):
            if key in put_off:
                level = Level(state, replace(arm.axis, attributes=arm.outputs), arm.filters, binder)
            else:
                level = keep(session.catalog, key, Level, state, arm.axis)
            self.each.append(level)
            self.labels.append(level.labels(session, arm.outputs) if arm.outputs else None)
            self._filters.append(() if key in put_off else arm.filters)

    def passing(self, binder: Binder) -> list[Flags]:
        """For each arm, which of its level's entries pass. All the levels' entries are numbered in one series."""
        firsts = list(accumulate((level.count + 1 for level in self.each), initial=0))
        passes, selects = np.zeros(firsts[-1], bool), []
        for first, level, filters in zip(firsts, self.each, self._filters, strict=False):
            found = passing_directly(level, filters, binder) if filters else True
            if found is None:
                selects.append(f"SELECT {ENTRY} + {first} FROM {level.sql}{where(term.operand for term in filters)}")
            else:
                passes[first : first + level.count] = found
        if selects:
            sql, parameters = fill(" UNION ALL ".join(selects), binder.literals, binder.parameters)
            (entries,) = binder.catalog.connection.execute(sql, parameters or None).fetchnumpy().values()
            passes[entries] = True
        return [passes[first:end] for first, end in pairwise(firsts)]


class _Outlet:
    """An Arrow source whose rows can be swapped, so that a plan's SQL stays the same and is prepared only once."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self.rows = schema, _NO_ROWS

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__()


def _grouping(arm: Arm, level: Level, labels: Labels, passes: Flags) -> Grouping:
    occurs = np.zeros(labels.count + 1, bool)
    occurs[labels.of_entry[passes]] = True
    used = occurs.nonzero()[0].astype(np.uint32)
    places = np.zeros(len(occurs), np.uint32)
    places[used] = np.arange(len(used))
    return Grouping(arm.field, level.of_code, places.take(labels.of_entry), used, labels.columns)
