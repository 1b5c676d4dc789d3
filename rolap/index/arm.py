"""One axis of a star join: which of its codes pass a statement's filters, and how it divides their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rolap.aggregates.state import State
from rolap.index.carriers import Flags
from rolap.index.direct import passing_directly
from rolap.index.grouping import Grouping
from rolap.index.levels import ENTRY, Axis, Level, expected_entries, identity
from rolap.index.memory import is_kept, keep
from rolap.ptree import Ranges
from rolap.query.binder import Binder, fill
from rolap.query.joins import where
from rolap.query.star import Attribute, Term


@dataclass(eq=False)
class Arm:
    """It is a part of a plan, so it lasts only until the next commit."""

    field: int
    axis: Axis
    filters: tuple[Term, ...]
    outputs: tuple[Attribute, ...]  # what the result takes from it

    def __post_init__(self) -> None:
        self._level: Level | None = None

    def has_level(self, state: State) -> bool:
        return bool(self._level) or is_kept(state.session.catalog, self.key(state))

    def key(self, state: State) -> object:
        """What its level is kept under, for any plan."""
        return identity(self.axis, state)

    def expected_entries(self, state: State) -> int:
        return keep(state.session.catalog, (self.key(state), "entries"), expected_entries, state.session, self.axis)

    def evaluate(self, state: State, binder: Binder, in_part: bool) -> tuple[Ranges | None, Grouping | None]:
        """The codes that pass, unless all do; and the grouping, if it has outputs. Raises Refusal.

        A large level is dear to read. So until it has paid for itself, only the part that passes the filters is.
        """
        if in_part:
            level = Level(state, replace(self.axis, attributes=self.outputs), self.filters, binder)
        else:
            level = self._level = self._level or keep(state.session.catalog, self.key(state), Level, state, self.axis)
        passes = np.zeros(level.count + 1, bool)
        passes[:-1] = _passing(level, self.filters, binder) if self.filters and not in_part else True
        ranges = level.ranges(passes) if level.drops_codes or not passes[:-1].all() else None
        if not self.outputs:
            return ranges, None
        return ranges, Grouping.of_level(self.field, level.of_code, level.labels(self.outputs), passes)

    def no_grouping(self) -> Grouping:
        """What stands for its grouping when no row is left."""
        none = np.empty(0, np.uint32)
        return Grouping(self.field, none, none, none, [pa.nulls(0)] * len(self.outputs))


def _passing(level: Level, filters: Sequence[Term], binder: Binder) -> Flags:
    """Which of a level's entries pass."""
    if (passes := passing_directly(level, filters, binder)) is None:
        select = f"SELECT {ENTRY} FROM {level.sql}{where(term.operand for term in filters)}"
        sql, parameters = fill(select, binder.literals, binder.parameters)
        (entries,) = binder.catalog.connection.execute(sql, parameters or None).fetchnumpy().values()
        passes = np.zeros(level.count, bool)
        passes[entries] = True
    return passes
