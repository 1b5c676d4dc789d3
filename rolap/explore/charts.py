"""A result as points to draw, and as bars in the terminal."""

from __future__ import annotations

import math
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TYPE_CHECKING, Literal, NamedTuple

from rolap.errors import Error, suggestion
from rolap.explore.grid import Cells, Grid, is_total, shown
from rolap.explore.text import fit, harmless, width
from rolap.quoting import fold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kind = Literal["bar", "line", "heatmap", "scatter", "dendrogram"]
File = str | os.PathLike[str] | None

ROW_KINDS = ("scatter", "dendrogram")
"""The plots that draw rows as they are, and not one measure by its labels."""
MOST_POINTS = 20_000
_EIGHTHS = " ▏▎▍▌▋▊▉"


class ChartError(Error):
    """A result can't be drawn as asked."""


class Drawable(ABC):
    """What has a chart can be drawn."""

    @abstractmethod
    def chart(self, value: str | None = None) -> Chart: ...

    def bars(self, value: str | None = None, *, width: int | None = None) -> str:
        """Bars to print, as wide as the terminal."""
        return self.chart(value).bars(width)

    def plot(self, kind: Kind = "bar", value: str | None = None, *, file: File = None) -> Figure:
        """A matplotlib figure, which is also saved if a file is named."""
        return self.chart(value).plot(kind, file)


class Axis(NamedTuple):
    name: str
    is_ordered: bool  # its labels are numbers or dates, so a line may join them


class Point(NamedTuple):
    labels: tuple[Cells, ...]  # for each axis, the values of its columns
    text: str | None

    @property
    def size(self) -> float:
        """NaN where there is nothing to draw."""
        size = float(self.text or "nan")
        return size if math.isfinite(size) else math.nan


@dataclass(frozen=True)
class Chart:
    measure: str
    axes: list[Axis]
    points: list[Point]

    @staticmethod
    def of(grid: Grid, value: str | None = None, dimensions: Sequence[Hashable] | None = None) -> Chart:
        """The column `value`, by default the last of numbers. Totals are left out, since they would dwarf the rest.

        `dimensions` says which of the first columns belong together on an axis. Without it, each has its own.
        """
        rows = rows_within(grid, MOST_POINTS, "A chart", "Group by less, or keep the top ones.")
        rows = [row for row in rows if not is_total(row)]
        drawn = _value_column(grid, value)
        labels = _label_columns(grid, rows, drawn) if dimensions is None else range(len(dimensions))
        runs = groupby(labels, key=None if dimensions is None else dimensions.__getitem__)
        axes = [_needed(list(run), rows) for _, run in runs]
        return Chart(
            harmless(grid.columns[drawn]),
            [
                Axis(
                    harmless(", ".join(grid.columns[at] for at in axis)),
                    all((row[axis[-1]] or "0")[0].isdigit() for row in rows),
                )
                for axis in axes
            ],
            [Point(tuple(tuple(row[at] for at in axis) for axis in axes), row[drawn]) for row in rows],
        )

    def bars(self, room: int | None = None) -> str:
        """One bar a point, from zero. Negative ones grow to the left."""
        room = room or shutil.get_terminal_size().columns
        labels = [label(*point.labels) for point in self.points]
        texts = [shown(point.text) for point in self.points]
        title = ", ".join(axis.name for axis in self.axes)
        label_room, text_room = (
            min(max(map(width, [title, *labels])), room // 2),
            max(map(width, [self.measure, *texts])),
        )

        sizes = [0 if math.isnan(point.size) else point.size for point in self.points]
        low, high = min([0, *sizes]), max([0, *sizes])
        step = (high / 2 - low / 2) / max(room - label_room - text_room - 5, 8) * 2 or 1  # halved not to overflow
        zero = round(-low / step)

        def bar(size: float) -> str:
            if size < 0:
                return ("█" * round(-size / step)).rjust(zero)
            whole, eighths = divmod(round(size / step * 8), 8)
            return " " * zero + "█" * whole + _EIGHTHS[eighths]

        lines = zip([title, *labels], [self.measure, *texts], ["", *map(bar, sizes)], strict=True)
        return "\n".join(
            f"{fit(name, max(label_room, 1))}  {fit(text, text_room, right=True)}  {drawn}".rstrip()
            for name, text, drawn in lines
        )

    def plot(self, kind: str = "bar", file: File = None) -> Figure:
        with _needing_matplotlib():
            from rolap.explore.plots import draw
        return draw(self, kind, file)


def plot_rows(grid: Grid, kind: str, columns: Sequence[str], file: File) -> Figure:
    """One of `ROW_KINDS`."""
    with _needing_matplotlib():
        from rolap.explore.cluster_plots import draw_rows
    return draw_rows(grid, kind, columns, file)


def rows_within(grid: Grid, most: int, drawing: str, remedy: str) -> list[Cells]:
    rows = list(islice(grid.rows, most + 1))
    if len(rows) > most:
        raise ChartError(f"{drawing} takes at most {most:,} rows. {remedy}")
    return rows


def column_named(grid: Grid, name: str) -> int:
    for at, column in enumerate(grid.columns):
        if fold(column) == fold(name):
            return at
    raise ChartError(f"There is no column {name!r}.{suggestion(name, grid.columns)}")


def label(*axes: Cells) -> str:
    return " · ".join(shown(cell) for cells in axes for cell in cells)


@contextmanager
def _needing_matplotlib() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ChartError('Plots need matplotlib. In a clone of rolap, run: pip install ".[plot]"') from error


def _value_column(grid: Grid, name: str | None) -> int:
    numbers = [at for at, numeric in enumerate(grid.numeric) if numeric]
    if not numbers:
        raise ChartError("A chart needs a column of numbers.")
    for at in reversed(numbers):
        if name is None or fold(grid.columns[at]) == fold(name):
            return at
    raise ChartError(
        f"There is no column of numbers {name!r}.{suggestion(name or '', (grid.columns[at] for at in numbers))}"
    )


def _label_columns(grid: Grid, rows: Sequence[Cells], drawn: int) -> list[int]:
    """The columns of text, and the first columns of numbers that it takes to tell the rows apart, such as a year."""
    labels = [at for at, numeric in enumerate(grid.numeric) if not numeric]
    for at in range(drawn):
        if at not in labels and not (labels and _count_distinct(labels, rows) == len(rows)):
            labels.append(at)
    return sorted(labels)


def _needed(columns: list[int], rows: Sequence[Cells]) -> list[int]:
    """A level, and the ancestors that its members need to be told apart: a month's year, but not its quarter."""
    for ancestor in reversed(columns[:-1]):
        fewer = [at for at in columns if at != ancestor]
        if _count_distinct(fewer, rows) == _count_distinct(columns, rows):
            columns = fewer
    return columns


def _count_distinct(columns: Sequence[int], rows: Sequence[Cells]) -> int:
    return len({tuple(row[at] for at in columns) for row in rows})
