"""A way of looking at a cube. Every step gives a new view, and a view is only ever SQL for the engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from rolap.errors import ModelError, QueryError
from rolap.explore import steps
from rolap.explore.charts import Chart, Drawable
from rolap.explore.crosstab import CrossTab, cross_tabulate
from rolap.explore.star import Filter, Measure, Star, headings, name_sql, table_sql, value_sql
from rolap.model import Level
from rolap.plan import Route
from rolap.quoting import fold

if TYPE_CHECKING:
    from rolap.result import Result
    from rolap.warehouse import Warehouse


def open_cube(db: Warehouse, name: str | None = None) -> View:
    """A cube's grand totals, for all its measures."""
    model = db.model
    if model is None:
        raise ModelError("There is no model yet. `rolap define` or `db.define()` infers one.")
    cube = model.cube(name)
    tables = {cube.fact, *(role.dimension.table for role in model.roles(cube))}
    star = Star(model, cube, {table: _columns(db, table) for table in tables})
    star.with_ancestors(())  # raises if a table is gone
    return View(db, star).measures()


@dataclass(frozen=True, repr=False)
class View(Drawable):
    db: Warehouse = field(compare=False)
    star: Star
    levels: tuple[Level, ...] = ()  # those that were asked for; each brings its ancestors
    shown: tuple[Measure, ...] = ()
    filters: tuple[Filter, ...] = ()
    best: tuple[int, Measure] | None = None

    def by(self, *levels: str) -> View:
        """Group by these levels, in place of the present ones."""
        return replace(self, levels=tuple(dict.fromkeys(map(self.star.level, levels))))

    def measures(self, *measures: str, **named: str) -> View:
        """Show these measures: the cube's by name, or any aggregate in SQL. With none, all of the cube's."""
        chosen = [self.star.measure(measure) for measure in measures or (() if named else self.star.cube.measures)]
        chosen += [Measure(name, self.star.measure(sql).sql) for name, sql in named.items()]
        return replace(self, shown=tuple(dict.fromkeys(chosen)) or (Measure("count", "count(*)"),))

    def drill_down(self, target: str | None = None) -> View:
        """One level finer in a dimension (by default the last), or down to a level. Raises Fork if it can't tell."""
        return replace(self, levels=steps.down(self.star, self.levels, target))

    def roll_up(self, target: str | None = None) -> View:
        """One level coarser in a dimension (by default the last), or up to a level. Raises Fork if it can't tell."""
        return replace(self, levels=steps.up(self.star, self.levels, target))

    def slice(self, level: str, value: object) -> View:
        """Keep the facts whose level has this value. None is NULL."""
        return self.dice({level: [value]})

    def dice(self, members: Mapping[str, object]) -> View:
        """Keep the facts that have one of the values listed for each level, in place of any earlier choice of it."""
        filters = {kept.level: kept for kept in self.filters}
        for name, values in members.items():
            listed = (
                tuple(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else (values,)
            )
            for value in listed:
                value_sql(value)  # a value that SQL lacks is refused here, not when the view runs
            level = self.star.level(name)
            filters[level] = Filter(level, listed)
        return replace(self, filters=tuple(filters.values()))

    def top(self, count: int | None, by: str | None = None) -> View:
        """Keep the groups that are largest by a measure, by default the first. None keeps all again."""
        if count is not None and (not isinstance(count, int) or count < 1):
            raise ModelError(f"top takes a whole number above zero, not {count!r}.")
        return replace(self, best=None if count is None else (count, self.measure(by)))

    def pivot(self, level: str | None = None, measure: str | None = None, *, route: Route = "auto") -> CrossTab:
        """Run the view as a cross-tab of one measure, with a level (by default the last) across the top."""
        if level is None and not self.levels:
            raise ModelError("Name a level to put across the top, or group by one first.")
        across = self.levels[-1] if level is None else self.star.level(level)
        return cross_tabulate(self, across, self.measure(measure), route)

    def drill_through(self, cell: Mapping[str, object] | None = None, *, limit: int | None = None) -> Result:
        """The fact rows that the view's slices and dices keep, or those of one cell: `{"market.state": "Ohio"}`."""
        return self.db.sql(self.facts_sql(cell, limit))

    def facts_sql(self, cell: Mapping[str, object] | None = None, limit: int | None = None) -> str:
        """The query of `drill_through`."""
        filters = (*self.filters, *replace(self, filters=()).dice(cell or {}).filters)
        lines = self.star.select([f"{self.star.alias(None)}.*"], (), filters)
        return "\n".join([*lines, *([] if limit is None else [f"LIMIT {value_sql(limit)}"])])

    def to_sql(self) -> str:
        star, levels = self.star, self.grouping
        keys = [star.column(level) for level in levels]
        expressions = {measure: star.expression(measure) for measure in (*self.shown, *(self.best or ())[1:])}
        items = [
            key if heading == level.column else f"{key} AS {name_sql(heading)}"
            for key, level, heading in zip(keys, levels, headings(levels, self.shown), strict=True)
        ]
        items += [f"{expressions[measure][0]} AS {name_sql(measure.name)}" for measure in self.shown]
        lines = star.select(
            items, [*levels, *(level for _, used in expressions.values() for level in used)], self.filters
        )
        if keys:
            largest = [f"{expressions[self.best[1]][0]} DESC NULLS LAST"] if self.best else []
            lines += [f"GROUP BY {', '.join(keys)}", f"ORDER BY {', '.join([*largest, *keys])}"]
            lines += [f"LIMIT {self.best[0]}"] if self.best else []
        return "\n".join(lines)

    def run(self, *, route: Route = "auto") -> Result:
        return self.db.sql(self.to_sql(), route=route)

    def members(self, level: str, limit: int = 1000) -> list[str]:
        """The first values of a level, as text."""
        found = self.star.level(level)
        column = self.star.column(found)
        values = f"SELECT {column}::VARCHAR FROM {self.star.table(found.role)} WHERE {column} IS NOT NULL"
        return [text for (text,) in self.db.sql(f"{values} GROUP BY {column} ORDER BY {column} LIMIT ?", [limit])]

    def chart(self, value: str | None = None, *, route: Route = "auto") -> Chart:
        """One measure (by default the first), with an axis for each dimension."""
        view = replace(self, shown=(self.measure(value),))
        with view.run(route=route).grid() as grid:
            return Chart.of(grid, dimensions=[level.role or level for level in view.grouping])

    def measure(self, name: str | None = None) -> Measure:
        """The first measure shown, or the one named."""
        matches = (measure for measure in self.shown if name is None or fold(measure.name) == fold(name))
        return next(matches, None) or self.star.measure(name or "")

    @property
    def grouping(self) -> tuple[Level, ...]:
        return self.star.with_ancestors(self.levels)

    def __str__(self) -> str:
        parts = [self.star.cube.name]
        parts += [f"by {', '.join(map(str, self.levels))}"] if self.levels else []
        kept = (f"{level} is {' or '.join(map(value_sql, values)) or 'nothing'}" for level, values in self.filters)
        parts += [f"where {' and '.join(kept)}"] if self.filters else []
        parts += [f"(top {self.best[0]} by {self.best[1].name})"] if self.best else []
        return " ".join(parts)

    def __repr__(self) -> str:
        return f"<View of {self}>"

    def _repr_html_(self) -> str | None:
        return self.run()._repr_html_()


def _columns(db: Warehouse, table: str) -> list[str] | None:
    try:
        return [row[0] for row in db.sql(f"DESCRIBE {table_sql(table)}").fetchall()]
    except QueryError:
        return None
