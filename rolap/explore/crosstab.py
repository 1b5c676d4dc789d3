"""Cross-tabs. Totals come from the facts and not from the cells, so averages and distinct counts are right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from rolap.errors import ModelError
from rolap.explore.charts import Chart, Drawable, label
from rolap.explore.grid import TOTAL, Cells, Grid, box, html, is_numeric
from rolap.explore.star import Measure, headings
from rolap.model import Level
from rolap.plan import Route, Source

if TYPE_CHECKING:
    import pandas

    from rolap.explore.view import View

_MOST_COLUMNS = 1000


@dataclass(frozen=True)
class CrossTab(Drawable):
    """`cells[r][c]` is the measure for `rows[r]` and `columns[c]`, or None where there are no facts."""

    measure: str
    row_levels: list[str]
    column_levels: list[str]
    rows: list[tuple[Any, ...]]
    columns: list[tuple[Any, ...]]
    cells: list[list[Any]]
    row_totals: list[Any]
    column_totals: list[Any]
    total: Any
    sql: str = field(repr=False)
    sources: list[Source] = field(repr=False)
    grid: Grid = field(repr=False)

    def df(self) -> pandas.DataFrame:
        """The cells, without the totals. Decimals become floats, as in a result's frame."""
        import pandas

        def axis(members: list[tuple[Any, ...]], names: list[str]) -> Any:
            index = pandas.MultiIndex.from_tuples(members, names=names) if names else None
            return index.get_level_values(0) if index is not None and len(names) == 1 else index

        rows = self.cells if self.row_levels else [self.column_totals]
        cells = [[float(cell) if isinstance(cell, Decimal) else cell for cell in row] for row in rows]
        return pandas.DataFrame(cells, axis(self.rows, self.row_levels), axis(self.columns, self.column_levels))

    def chart(self, value: str | None = None) -> Chart:
        """The cells, without the totals."""
        if value not in (None, self.measure):
            raise ModelError(f"This cross-tab shows only {self.measure}.")
        depth = len(self.row_levels)
        rows = list(self.grid.rows)[:-1] if depth else self.grid.rows
        points = [
            [*row[:depth], heading, cell or None]
            for row in rows
            for heading, cell in zip(self.grid.columns[depth:-1], row[depth:-1], strict=True)
        ]
        names = [*self.row_levels, ", ".join(self.column_levels), self.measure]
        numeric = [*self.grid.numeric[:depth], False, self.grid.numeric[-1]]
        return Chart.of(Grid(names, numeric, points), dimensions=[*["rows"] * depth, "columns"])

    def __str__(self) -> str:
        return "\n".join(box(self.grid))

    def _repr_html_(self) -> str:
        return html(self.grid, most_rows=len(self.rows) + 1)


class _Group(NamedTuple):
    """One row of the query: its levels, its measure and the measure that ranks it, as values and as text."""

    values: Sequence[Any]
    texts: Cells


def cross_tabulate(view: View, level: Level, measure: Measure, route: Route) -> CrossTab:
    """Put a level across the top, with those of its ancestors that the rows don't need."""
    others = view.star.with_ancestors(other for other in view.levels if other != level)
    down = [other for other in others if other != level]
    across = [other for other in view.star.with_ancestors([level]) if other not in down]
    sql = _query(view, down, across, measure)
    result = view.db.sql(f"SELECT *, COLUMNS(*)::VARCHAR FROM (\n{sql}\n)", route=route)
    size = len(down) + len(across) + 2
    groups = {row[size : size + 2]: _Group(row[:size], row[size + 2 : -2]) for row in result.fetchall()}

    # Place 1 is the total. The measure is the last but one of a group's values.
    rows, columns = sorted({r for r, _ in groups} - {1}), sorted({c for _, c in groups} - {1})
    if len(columns) > _MOST_COLUMNS:
        raise ModelError(f"{level} would make {len(columns):,} columns. Dice it first, or pivot on a coarser level.")
    if view.best:
        ranked = [r for r in rows if groups[r, 1].values[-1] is not None]
        rows = sorted(ranked, key=lambda r: groups[r, 1].values[-1], reverse=True)[: view.best[0]]

    def value(r: int, c: int) -> Any:
        return groups[r, c].values[-2] if (r, c) in groups else None

    def line(r: int) -> Cells:
        labels = [TOTAL] * len(down) if r == 1 else groups[r, 1].texts[: len(down)]
        return [*labels, *(groups[r, c].texts[-2] if (r, c) in groups else "" for c in [*columns, 1])]

    names, types = headings([*down, *across], [measure]), result.types
    top = [label(groups[1, c].texts[len(down) : -2]) for c in columns]
    numeric = [*map(is_numeric, types[: len(down)]), *[is_numeric(types[size - 2])] * (len(columns) + 1)]
    return CrossTab(
        measure=measure.name,
        row_levels=names[: len(down)],
        column_levels=names[len(down) :],
        rows=[tuple(groups[r, 1].values[: len(down)]) for r in rows],
        columns=[tuple(groups[1, c].values[len(down) : -2]) for c in columns],
        cells=[[value(r, c) for c in columns] for r in rows],
        row_totals=[value(r, 1) for r in rows],
        column_totals=[value(1, c) for c in columns],
        total=value(1, 1),
        sql=sql,
        sources=result.sources,
        grid=Grid([*names[: len(down)], *top, TOTAL], numeric, [line(r) for r in [*rows, 1]]),
    )


def _query(view: View, down: Sequence[Level], across: Sequence[Level], measure: Measure) -> str:
    """Cells and all totals in one scan. DuckDB numbers the rows and columns, so its collations order and match them."""
    star = view.star
    axes = [", ".join(map(star.column, levels)) for levels in (down, across) if levels]
    places = [f"dense_rank() OVER (ORDER BY grouping({keys}) DESC, {keys})" for keys in axes]
    measures = [star.expression(measure), star.expression(view.best[1] if view.best else measure)]
    items = [*axes, *(sql for sql, _ in measures), *([] if down else ["1"]), *places]
    lines = star.select(items, [*down, *across, *(level for _, used in measures for level in used)], view.filters)
    sets = dict.fromkeys([", ".join(axes), *axes, ""])
    return "\n".join([*lines, f"GROUP BY GROUPING SETS ({', '.join(f'({keys})' for keys in sets)})"])
