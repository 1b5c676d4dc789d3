"""A table of values as DuckDB spells them, and how it is drawn in a terminal and in a notebook."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from duckdb.sqltypes import DuckDBPyType

from rolap.explore.text import fit, harmless, width

Cells = Sequence[str | None]

_NUMBER = re.compile(r"u?(tiny|small|big|huge)int|u?integer|float|double|decimal|bignum")
_ROWS_MEASURED = 2000
_NARROWEST_CUT = 12
_BOLD, _DIM, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[0m"


class Total(str):
    """The label of a level that was summed over. No value in the data is one, whatever it spells."""


TOTAL = Total("(total)")


@dataclass(frozen=True)
class Grid:
    """`rows` may be a stream, to be read once."""

    columns: Sequence[str]
    numeric: Sequence[bool]
    rows: Iterable[Cells]


def is_numeric(kind: DuckDBPyType) -> bool:
    return bool(_NUMBER.fullmatch(kind.id))


def is_total(row: Cells) -> bool:
    return Total in map(type, row)


def shown(cell: str | None) -> str:
    return "NULL" if cell is None else harmless(cell)


def box(grid: Grid, room: int | None = None, styled: bool = False) -> Iterator[str]:
    """The lines of a ruled table. With `room`, text is cut so that the table may fit that width; numbers never are.

    The first rows set the widths, so that a stream needn't be held. A longer value after them pushes its row out.
    """
    rows = iter(grid.rows)
    first = list(islice(rows, _ROWS_MEASURED))
    columns = [
        _Column.measure(name, numeric, [row[at] for row in first])
        for at, (name, numeric) in enumerate(zip(grid.columns, grid.numeric, strict=True))
    ]
    if room is not None:
        _squeeze(columns, room)

    def rule(left: str, middle: str, right: str) -> str:
        return left + middle.join("─" * (column.width + 2) for column in columns) + right

    def line(cells: Cells, bold: bool) -> str:
        texts = [column.draw(cell) for column, cell in zip(columns, cells, strict=True)]
        if styled:
            styles = (_DIM if cell is None else _BOLD * bold for cell in cells)
            texts = [style + text + _PLAIN if style else text for style, text in zip(styles, texts, strict=True)]
        return f"│ {' │ '.join(texts)} │"

    yield rule("┌", "┬", "┐")
    names = (
        fit(harmless(name), column.width, column.numeric) for name, column in zip(grid.columns, columns, strict=True)
    )
    yield f"│ {' │ '.join(_BOLD + name + _PLAIN if styled else name for name in names)} │"
    yield rule("├", "┼", "┤")
    yield from (line(row, is_total(row)) for row in chain(first, rows))
    yield rule("└", "┴", "┘")


def html(grid: Grid, most_rows: int) -> str:
    """A table in which every name and value is only text."""
    from html import escape

    def tag(name: str, cell: str | None, numeric: bool, bold: bool = False) -> str:
        style = (
            f"text-align:{'right' if numeric else 'left'}{';opacity:.5' * (cell is None)}{';font-weight:bold' * bold}"
        )
        return f'<{name} style="{style}">{escape(shown(cell))}</{name}>'

    rows = list(islice(grid.rows, most_rows + 1))
    head = "".join(tag("th", *column) for column in zip(grid.columns, grid.numeric, strict=True))
    body = "".join(
        f"<tr>{''.join(tag('td', *cell, is_total(row)) for cell in zip(row, grid.numeric, strict=True))}</tr>\n"
        for row in rows[:most_rows]
    )
    more = f"<p>The first {most_rows:,} rows.</p>" * (len(rows) > most_rows)
    # The classes keep MathJax from taking dollar signs for formulas.
    table = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{table}\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody>\n</table>{more}"


@dataclass
class _Column:
    numeric: bool
    width: int
    decimals: int  # the room for a number's point and what follows it
    is_cut: bool = False

    @staticmethod
    def measure(name: str, numeric: bool, cells: Cells) -> "_Column":
        column = _Column(numeric, 0, max(map(_decimals, cells), default=0) if numeric else 0)
        column.width = max(map(width, [harmless(name), *map(column.draw, cells)]))
        return column

    def draw(self, cell: str | None) -> str:
        text = shown(cell)
        if self.numeric:
            is_number = cell is not None and not isinstance(cell, Total)
            return (text + " " * (self.decimals - _decimals(cell)) * is_number).rjust(self.width)
        return fit(text, self.width) if self.is_cut else text + " " * (self.width - width(text))


def _decimals(number: str | None) -> int:
    return len(number) - number.index(".") if number and "." in number else 0


def _squeeze(columns: list[_Column], room: int) -> None:
    """Narrow the widest columns of text, if that is enough to make the table fit."""
    excess = sum(column.width + 3 for column in columns) + 1 - room
    texts = [column for column in columns if not column.numeric and column.width > _NARROWEST_CUT]
    if excess <= sum(column.width - _NARROWEST_CUT for column in texts):
        for _ in range(excess):
            widest = max(texts, key=lambda column: column.width)
            widest.width, widest.is_cut = widest.width - 1, True
