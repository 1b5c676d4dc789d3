"""Bar, line and heat-map charts. Figures are made without pyplot, so they need no screen and leave no state."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, get_args

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray

from rolap.errors import suggestion
from rolap.explore.charts import ROW_KINDS, Chart, ChartError, File, Kind, label
from rolap.explore.grid import Cells

_MOST_SERIES = 20
_MOST_BARS = 2000
_MOST_TICKS = 40
_MOST_WRITTEN_CELLS = 200
_LONGEST_LABEL = 40


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows other figures only once pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


@dataclass(frozen=True)
class _Table:
    """`sizes[s, x]` is the size of a series at a place."""

    measure: str
    place_name: str
    places: list[str]
    series_name: str
    series: list[str]
    sizes: NDArray[np.float64]


def draw(chart: Chart, kind: str, file: File) -> Figure:
    if kind in ROW_KINDS:
        raise ChartError(f"A {kind} plot is drawn from a result, such as run() returns.")
    if kind not in _KINDS:
        raise ChartError(f"There is no chart {kind!r}.{suggestion(kind, get_args(Kind))}")
    if not chart.points:
        raise ChartError("There are no rows to draw.")
    with new_plot(file) as (figure, axes):
        _KINDS[kind](axes, chart)
        axes.set_title(" by ".join(filter(None, [chart.measure, " and ".join(a.name for a in chart.axes)])), loc="left")
    return figure


@contextmanager
def new_plot(file: File) -> Iterator[tuple[Figure, Axes]]:
    """A figure to draw on, which is then saved if a file is named."""
    with matplotlib.rc_context({"text.parse_math": False}):  # dollar signs in the data are not formulas
        figure = _Figure(figsize=(10, 5.5), layout="constrained")
        yield figure, figure.subplots()
        if file is not None:
            try:
                figure.savefig(file, dpi=150)
            except ValueError as error:  # a suffix that is no picture's
                raise ChartError(str(error)) from error


def legend(axes: Axes, drawn: Sequence[Any], names: Sequence[str], title: str, scale: float = 1) -> None:
    texts = list(map(short, names))
    axes.legend(drawn, texts, title=title, markerscale=scale, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def colour_of(series: int, among: int) -> tuple[float, float, float, float]:
    return matplotlib.colormaps["tab10" if among <= 10 else "tab20"](series)


def short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _bar(axes: Axes, chart: Chart) -> None:
    if len(chart.points) > _MOST_BARS:
        raise ChartError(f"{len(chart.points):,} bars are too many. Draw a line or a heatmap, or keep the top rows.")
    table = _tabulate(chart, _fewest(chart, range(len(chart.axes))))
    thickness = 0.8 / len(table.series)
    centres = np.arange(len(table.places)) - 0.4 + thickness / 2
    bars = [
        axes.bar(centres + at * thickness, sizes, thickness, color=colour_of(at, len(table.series)))
        for at, sizes in enumerate(table.sizes)
    ]
    _dress(axes, table, bars)


def _line(axes: Axes, chart: Chart) -> None:
    unordered = [at for at, axis in enumerate(chart.axes) if not axis.is_ordered]
    table = _tabulate(chart, _fewest(chart, unordered or range(len(chart.axes))))
    marker = "o" if len(table.places) <= _MOST_TICKS else ""
    lines = [
        axes.plot(sizes, marker=marker, ms=4, color=colour_of(at, len(table.series)))[0]
        for at, sizes in enumerate(table.sizes)
    ]
    _dress(axes, table, lines)


def _heatmap(axes: Axes, chart: Chart) -> None:
    if len(chart.axes) < 2:
        raise ChartError("A heatmap needs two dimensions: one down the side and one across the top.")
    table = _tabulate(chart, len(chart.axes) - 1)
    image = axes.imshow(table.sizes.T, aspect="auto", cmap="Blues", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, label=table.measure, format=FuncFormatter(_number))
    _tick(axes.xaxis, table.series_name, table.series)
    _tick(axes.yaxis, table.place_name, table.places)
    if table.sizes.size <= _MOST_WRITTEN_CELLS and len(table.series) <= 12:
        low, high = image.get_clim()
        for (x, y), size in np.ndenumerate(table.sizes):
            if not math.isnan(size):
                colour = "white" if size > 0.4 * low + 0.6 * high else "black"
                axes.text(x, y, _number(size), ha="center", va="center", color=colour, fontsize=8)


_KINDS: dict[str, Callable[[Axes, Chart], None]] = {"bar": _bar, "line": _line, "heatmap": _heatmap}


def _fewest(chart: Chart, candidates: Sequence[int]) -> int | None:
    """The axis to give the colours to: the one with the fewest labels, if they are few enough to tell apart."""
    counts = {at: len({point.labels[at] for point in chart.points}) for at in reversed(candidates)}
    best = min(counts, key=counts.__getitem__, default=None)
    return best if best is not None and len(chart.axes) > 1 and counts[best] <= _MOST_SERIES else None


def _tabulate(chart: Chart, series_axis: int | None) -> _Table:
    rest = [at for at in range(len(chart.axes)) if at != series_axis]
    keys = [
        (() if series_axis is None else point.labels[series_axis], tuple(c for at in rest for c in point.labels[at]))
        for point in chart.points
    ]
    if len(set(keys)) < len(keys):  # rows that nothing tells apart still each get a place
        keys = [(series, (*place, str(number))) for number, (series, place) in enumerate(keys, 1)]
    series, places = (_numbered([key[side] for key in keys], sort=series_axis is not None) for side in (0, 1))
    sizes = np.full((len(series), len(places)), np.nan)
    for (one, place), point in zip(keys, chart.points, strict=True):
        sizes[series[one], places[place]] = point.size
    return _Table(
        chart.measure,
        ", ".join(chart.axes[at].name for at in rest),
        list(map(label, places)),
        "" if series_axis is None else chart.axes[series_axis].name,
        list(map(label, series)),
        sizes,
    )


def _numbered(labels: Sequence[Cells], sort: bool) -> dict[Cells, int]:
    """Labels in the order of the rows. With `sort`, numbers and dates are in their own: a series may lack the first."""
    distinct = list(dict.fromkeys(labels))
    if sort and all(cell and cell[0].isdigit() for cells in distinct for cell in cells):
        with suppress(ValueError):
            distinct.sort(key=lambda cells: [float((cell or "").replace("-", "")) for cell in cells])
    return {cells: at for at, cells in enumerate(distinct)}


def _dress(axes: Axes, table: _Table, drawn: Sequence[Any]) -> None:
    _tick(axes.xaxis, table.place_name, table.places)
    axes.set_ylabel(table.measure)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.12g}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis="y", color="0.9")
    if table.series_name:
        legend(axes, drawn, table.series, table.series_name)


def _tick(axis: Axis, name: str, labels: Sequence[str]) -> None:
    places = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
    texts = [short(labels[at]) for at in places]
    is_crowded = axis is axis.axes.xaxis and len(texts) * (max(map(len, texts)) + 1) > 100
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(places, texts, **(slanted if is_crowded else {}))
    axis.set_label_text(name)


def _number(size: float, _: object = None) -> str:
    return f"{size:,.0f}" if 1000 <= abs(size) < 1e15 else f"{size:.4g}"
