"""Dendrograms and scatter plots, which draw a result's rows as they are."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from rolap.explore.charts import ChartError, File, column_named, label, rows_within
from rolap.explore.grid import Cells, Grid
from rolap.explore.plots import colour_of, legend, new_plot, short
from rolap.explore.text import harmless
from rolap.explore.trees import Tree

_MOST_DOTS = 200_000
_MOST_LEAF_LABELS = 100
_MOST_IN_LEGEND = 20
_GROUPS = re.compile(r"(cluster|prediction)$", re.IGNORECASE)
_KEYS = re.compile(r"(^|_)(id|key)$", re.IGNORECASE)


def draw_rows(grid: Grid, kind: str, columns: Sequence[str], file: File) -> Figure:
    with new_plot(file) as (figure, axes):
        (_scatter if kind == "scatter" else _dendrogram)(axes, grid, columns)
    return figure


def _dendrogram(axes: Axes, grid: Grid, labels: Sequence[str]) -> None:
    tree = Tree.of(grid, labels)
    if not tree.heights:
        raise ChartError("A dendrogram needs a column height, of numbers from 0 up.")
    places = {leaf: float(at) for at, leaf in enumerate(tree.leaves)}
    below: dict[int, list[float]] = defaultdict(list)
    for node, parent in reversed(list(enumerate(tree.parents))):
        if node not in places:
            places[node] = (below[node][0] + below[node][-1]) / 2
        below[parent].append(places[node])
    spots = [(places[node], height) for node, height in enumerate(tree.heights)]
    elbows = [
        [spots[node], (places[node], tree.heights[parent]), spots[parent]]
        for node, parent in enumerate(tree.parents)
        if parent >= 0
    ]
    axes.add_collection(LineCollection(elbows, linewidths=1))
    axes.set(xlim=(-1, len(tree.leaves)), ylim=(0, max(tree.heights) * 1.05 or 1), ylabel="height", xticks=[])
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    if len(tree.leaves) <= _MOST_LEAF_LABELS:
        texts = tree.leaf_labels()
        named = [at for at, name in enumerate(texts.columns) if labels or name != "node" or len(texts.columns) == 1]
        ticks = [short(label([row[at] for at in named if row[at] is not None])) for row in texts.rows]
        is_crowded = len(ticks) * (max(map(len, ticks)) + 1) > 100
        axes.set_xticks(range(len(ticks)), ticks, rotation=90 * is_crowded, fontsize=min(10, 600 / len(ticks)))
        axes.set_xlabel(", ".join(texts.columns[at] for at in named))


def _scatter(axes: Axes, grid: Grid, names: Sequence[str]) -> None:
    """`names` are the columns for across, up and colour. Noise, whose cluster is NULL, is grey."""
    x, y, colours = _scatter_columns(grid, names)
    rows = rows_within(grid, _MOST_DOTS, "A scatter plot", "Draw some of them, as with USING SAMPLE 50000.")
    if not rows:
        raise ChartError("There are no rows to draw.")
    groups: dict[str | None, list[Cells]] = defaultdict(list)
    for row in rows:
        groups["" if colours is None else row[colours]].append(row)
    named = sorted((name for name in groups if name is not None), key=lambda name: (len(name), name))
    size = min(36, max(1, 20_000 / len(rows)))

    def dots(members: list[Cells], colour: ColorType, order: int) -> None:
        across, up = ([float(row[at] or math.nan) for row in members] for at in (x, y))
        axes.scatter(across, up, size, color=colour, linewidths=0, zorder=order, rasterized=len(rows) > 5000)

    for at in range(min(len(named), _MOST_IN_LEGEND)):  # the colours come round again after that
        dots([row for name in named[at::_MOST_IN_LEGEND] for row in groups[name]], colour_of(at, len(named)), 2)
    if None in groups:
        dots(groups[None], "0.8", 1)
    axes.set(xlabel=harmless(grid.columns[x]), ylabel=harmless(grid.columns[y]))
    axes.spines[["top", "right"]].set_visible(False)
    if colours is not None and len(named) <= _MOST_IN_LEGEND:
        texts = [label([name]) for name in named] + ["NULL"] * (None in groups)
        legend(axes, list(axes.collections), texts, harmless(grid.columns[colours]), math.sqrt(36 / size))


def _scatter_columns(grid: Grid, names: Sequence[str]) -> tuple[int, int, int | None]:
    if len(names) not in (0, 2, 3):
        raise ChartError("A scatter plot takes two columns of numbers, across and up, and may take one for colour.")
    groups = [at for at, name in enumerate(grid.columns) if _GROUPS.search(name)]
    numbers = [at for at, numeric in enumerate(grid.numeric) if numeric and at not in groups]
    numbers.sort(key=lambda at: bool(_KEYS.search(grid.columns[at])))
    chosen = [column_named(grid, name) for name in names] or numbers[:2]
    if len(chosen) < 2 or not all(grid.numeric[at] for at in chosen[:2]):
        raise ChartError("A scatter plot needs two columns of numbers.")
    return chosen[0], chosen[1], next(iter([*chosen[2:], *reversed(groups)]), None)
