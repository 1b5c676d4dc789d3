"""The star join that a plan keeps: all that is known before a statement's constants are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rolap.aggregates.state import State
from rolap.index import cost
from rolap.index.bounds import ranges_for
from rolap.index.current import Current
from rolap.index.levels import ENTRY, Axis, Labels, Level, identity
from rolap.index.memory import is_kept, keep
from rolap.index.scan import Grouping, Measure, Scan
from rolap.ptree import Ranges
from rolap.query.binder import Binder, fill
from rolap.query.star import Attribute, Term


@dataclass(frozen=True)
class Arm:
    """One axis of the join: what its rows must pass, and the attributes that the result takes from it."""

    field: int
    axis: Axis
    filters: tuple[Term, ...]
    outputs: tuple[Attribute, ...]


@dataclass(frozen=True, eq=False)
class StarJoin:
    current: Current
    name: str  # what stands for its rows in the rewritten SQL
    arms: Sequence[Arm]
    comparisons: Mapping[int, tuple[list[Term], list[str]]]  # by field: filters, and their constants
    measures: Sequence[Measure]
    may_group: bool
    threads: int
    rival: cost.Rival | None  # what it has to beat; None if it is to be used at any cost
    _levels: list[tuple[Level, Labels | None]] = field(default_factory=list)

    @property
    def no_rows(self) -> str:
        """What can stand for its rows when the SQL is only bound."""
        width = sum(len(arm.outputs) for arm in self.arms) + len(self.measures)
        return f"(SELECT {', '.join(f'NULL AS c{at}' for at in range(width))})"

    def prepare(self, state: State, binder: Binder) -> Scan:
        """Have DuckDB evaluate the filters with one statement's constants. Reads no fact rows. Raises Refusal."""
        self.current.check_files()
        if len(self._levels) < len(self.arms):
            self._levels[:] = self._find_levels(state)
        conditions, groupings = {}, []
        for arm, (level, labels), passes in zip(self.arms, self._levels, self._passing(state, binder), strict=True):
            if level.drops_codes or not passes[:-1].all():
                starts, entries = level.runs
                conditions[arm.field] = Ranges.of_runs(starts, passes.take(entries))
            if labels:
                occurs = np.zeros(labels.count + 1, bool)
                occurs[labels.of_entry[passes]] = True
                used = occurs.nonzero()[0].astype(np.uint32)
                places = np.zeros(len(occurs), np.uint32)
                places[used] = np.arange(len(used))
                groupings.append(Grouping(arm.field, level.of_code, places.take(labels.of_entry), used, labels.columns))
        for at, (filters, constants) in self.comparisons.items():
            conditions[at] = ranges_for(state.session, binder, self.current.index.fields[at], filters, constants)
        # Few ranges are quick to search, and leave fewer rows to be looked at one by one for the others.
        ordered = dict(sorted(conditions.items(), key=lambda condition: len(condition[1].lows)))
        scan = Scan(self.current, ordered, groupings, self.measures, self.may_group, self.threads)
        if self.rival:
            self.rival.check(scan)
        return scan

    def _find_levels(self, state: State) -> list[tuple[Level, Labels | None]]:
        session, found = state.session, []
        keys = [identity(arm.axis, state) for arm in self.arms]
        if self.rival:
            missing = (arm.axis for arm, key in zip(self.arms, keys, strict=True) if not is_kept(session.catalog, key))
            self.rival.check_levels(sum(axis.field.most for axis in missing))
        for arm, key in zip(self.arms, keys, strict=True):
            level = keep(session.catalog, key, Level, session, arm.axis)
            found.append((level, level.labels(session, arm.outputs) if arm.outputs else None))
        return found

    def _passing(self, state: State, binder: Binder) -> list[np.ndarray[tuple[int], np.dtype[np.bool_]]]:
        """For each arm, which of its level's entries pass. It takes one statement."""
        selects, spans, first = [], [], 0
        for arm, (level, _) in zip(self.arms, self._levels, strict=True):
            if arm.filters:
                test = " AND ".join(term.operand for term in arm.filters)
                selects.append(f"SELECT {ENTRY} + {first} AS entry FROM {level.sql} WHERE {test}")
            spans.append(slice(first, first := first + level.count + 1))
        passes = np.zeros(first, bool)
        if selects:
            sql, parameters = fill(" UNION ALL ".join(selects), binder.literals, binder.parameters)
            passes[state.session.connection.execute(sql, parameters or None).fetchnumpy()["entry"]] = True
        for arm, span in zip(self.arms, spans, strict=True):
            if not arm.filters:
                passes[span][:-1] = True
        return [passes[span] for span in spans]
