"""Rows with a `node` and a `parent` as a tree, and as text: an outline or, given a `height`, a dendrogram."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from rolap.explore.charts import ChartError, column_named, rows_within
from rolap.explore.grid import Cells, Grid, shown
from rolap.explore.text import fit, harmless, width
from rolap.quoting import fold

_MOST_NODES = 50_000
_DEEPEST_INDENT = 100
_WIDEST_LABEL = 60
_LEFT, _RIGHT, _UP, _DOWN = 1, 2, 4, 8
_STROKES = " ───│┘└┴│┐┌┬│┤├┼"  # by the sum of the ways that lines leave a cell


@dataclass(frozen=True)
class Tree:
    """Nodes are numbered depth first, so each comes after its parent, and a first child right after."""

    names: list[str]
    parents: list[int]  # -1 for a root
    heights: list[float] | None
    labels: Grid  # with a list of rows, one for each node

    @staticmethod
    def of(grid: Grid, labels: Sequence[str] = ()) -> "Tree":
        """Siblings keep the order of their rows. A row whose parent was filtered out is a root."""
        places = {fold(name): at for at, name in enumerate(grid.columns)}
        if not {"node", "parent"} <= places.keys():
            raise ChartError("A tree needs the columns node and parent, as dendrogram and model_tree return them.")
        node, parent, height = places["node"], places["parent"], places.get("height")
        rows = rows_within(grid, _MOST_NODES, "A tree", "Keep its top, as with WHERE size >= 100.")
        if not rows:
            raise ChartError("There are no rows to draw.")
        rows, parents = _depth_first(rows, node, parent)
        heights = _heights([row[height] for row in rows]) if height is not None and grid.numeric[height] else None
        unlabelled = {parent, height} if heights else {parent, node}
        columns = [column_named(grid, name) for name in labels]
        columns = columns or [at for at in range(len(grid.columns)) if at not in unlabelled] or [node]
        texts = [[row[at] for at in columns] for row in rows]
        return Tree(
            [shown(row[node]) for row in rows],
            parents,
            heights,
            Grid([harmless(grid.columns[at]) for at in columns], [grid.numeric[at] for at in columns], texts),
        )

    @property
    def leaves(self) -> list[int]:
        return sorted(set(range(len(self.parents))) - set(self.parents))

    def leaf_labels(self) -> Grid:
        """Without the columns that say nothing of leaves, such as a size that is always 1."""
        every = list(self.labels.rows)
        rows = [every[leaf] for leaf in self.leaves]
        kept = [
            at
            for at, name in enumerate(self.labels.columns)
            if not {row[at] for row in rows} <= {None, "1" if fold(name) == "size" else None}
        ]
        columns, numeric = [self.labels.columns[at] for at in kept], [self.labels.numeric[at] for at in kept]
        return Grid(columns, numeric, [[row[at] for at in kept] for row in rows])

    def text(self, room: int | None = None) -> str:
        room = room or shutil.get_terminal_size().columns
        return "\n".join(self._dendrogram(self.heights, room) if self.heights else self._outline())

    def _outline(self) -> list[str]:
        """A line a node, which is indented up to its first label."""
        last_children = {parent: node for node, parent in enumerate(self.parents)}
        indents: list[str] = []  # of each node's children
        rows = []
        for node, (parent, (first, *rest)) in enumerate(zip(self.parents, self.labels.rows, strict=True)):
            branch, below = ("└─ ", "   ") if last_children[parent] == node else ("├─ ", "│  ")
            indents.append("" if parent < 0 else indents[parent] + below)
            if len(indents[-1]) > _DEEPEST_INDENT * len(below):
                raise ChartError(f"The tree is over {_DEEPEST_INDENT} levels deep. Keep its top, as with WHERE size.")
            start = "" if parent < 0 else indents[parent] + branch
            rows.append([start + ("•" if first is None else first), *rest])
        return _aligned(Grid(self.labels.columns, [False, *self.labels.numeric[1:]], rows), whole=0)

    def _dendrogram(self, heights: list[float], room: int) -> list[str]:
        """A line a leaf. Branches part at their height, which falls from left to right."""
        header, *labels = _aligned(self.leaf_labels())
        last = max(room - max(map(width, [header, *labels])) - 3, 16)
        top = max(heights) or 1
        canvas = [bytearray(last + 1) for _ in labels]
        leaves, line = set(self.leaves), 0
        spots: list[tuple[int, int]] = []
        reached: dict[int, int] = {}  # the last line that each node's upright stroke has got to
        numbers: list[list[tuple[int, str]]] = [[] for _ in labels]
        for node, parent in enumerate(self.parents):
            start = spots[parent][1] if parent >= 0 else 0
            # Centroid linkage may put a node above its parent.
            end = last if node in leaves else max(start, round((1 - heights[node] / top) * (last - 1)))
            spots.append((line, end))
            for column in range(start, end):
                canvas[line][column] |= _RIGHT
                canvas[line][column + 1] |= _LEFT
            for above in range(reached.get(parent, line), line):
                canvas[above][start] |= _DOWN
                canvas[above + 1][start] |= _UP
            reached |= {node: line} if parent < 0 else {node: line, parent: line}
            if node in leaves:
                line += 1
            elif end - start > len(name := self.names[node]) + 1 and name.isascii():
                numbers[line].append((end - len(name), name))
        drawn = [
            _written_over("".join(map(_STROKES.__getitem__, strokes)), texts)
            for strokes, texts in zip(canvas, numbers, strict=True)
        ]
        lines = zip([_ruler(top, last), *drawn], [header, *labels], strict=True)
        return [f"{strokes}  {label}".rstrip() for strokes, label in lines]


def _depth_first(rows: list[Cells], node: int, parent: int) -> tuple[list[Cells], list[int]]:
    children: dict[str | None, list[Cells]] = {row[node]: [] for row in rows}
    if len(children) < len(rows) or None in children:
        raise ChartError("Each row of a tree needs a node of its own. After partition_by, choose a cell with WHERE.")
    roots: list[Cells] = []
    for row in rows:
        children.get(row[parent], roots).append(row)
    ordered: list[Cells] = []
    parents, waiting = [], [(row, -1) for row in reversed(roots)]
    while waiting:
        row, above = waiting.pop()
        waiting += [(child, len(ordered)) for child in reversed(children[row[node]])]
        ordered.append(row)
        parents.append(above)
    if len(ordered) < len(rows):
        raise ChartError("The rows are not a tree: a node is its own ancestor.")
    return ordered, parents


def _heights(cells: Cells) -> list[float] | None:
    heights = [float(cell or 0) for cell in cells]
    return heights if any(cells) and all(0 <= height < math.inf for height in heights) else None


def _ruler(top: float, last: int) -> str:
    """Round heights, each starting over its place."""
    unit = 10.0 ** math.floor(math.log10(top) - 2) or top
    steps = (factor * unit * 10**power for power in count() for factor in (1, 2, 5))
    step = next(step for step in steps if step / top * last >= len(f"{step:g}") + 7)
    marks = [(round((1 - at * step / top) * (last - 1)), f"{at * step:g}") for at in range(1, int(top / step) + 1)]
    highest = f"{top:.4g}"
    return _written_over(" " * last + "0", [(0, highest), *(mark for mark in marks if mark[0] > len(highest))])


def _written_over(line: str, texts: Sequence[tuple[int, str]]) -> str:
    for start, text in texts:
        line = line[:start] + text + line[start + len(text) :]
    return line


def _aligned(grid: Grid, whole: int | None = None) -> list[str]:
    """A header and rows, with no rules. Long text is cut, unless it is in the column `whole`."""
    rows = [list(grid.columns), *([_brief(*cell) for cell in zip(row, grid.numeric, strict=True)] for row in grid.rows)]
    widths = [max(width(row[at]) for row in rows) for at in range(len(grid.columns))]
    widths = [room if at == whole else min(room, _WIDEST_LABEL) for at, room in enumerate(widths)]
    return ["  ".join(map(fit, row, widths, grid.numeric)).rstrip() for row in rows]


def _brief(cell: str | None, numeric: bool) -> str:
    """A drawing has no use for all the digits of a ratio."""
    if cell is None:
        return ""
    is_long = numeric and len(cell.partition(".")[2]) > 8
    return f"{float(cell):.{max(4, cell.index('.') + 2)}g}" if is_long else harmless(cell)
