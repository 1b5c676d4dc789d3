"""Where the table is in a grid of cells: under a title, or beside empty columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from rolap.errors import LoadError
from rolap.ingest.feed import shown
from rolap.ingest.names import name_key, plain_name, words

HEAD = 200
"""How many rows it takes to see a layout."""

VALUE = re.compile(r"[-+($€£]*\d[\d\s.,:/T-]*[%)€]?")
_YEAR = re.compile(r"(19|20)\d\d")
_LIKE_A_TITLE = re.compile(r":|\d{4}|\w \w+ \w|\b(report|list|export(ed)?|printed|generated|as of)\b", re.IGNORECASE)
_COLUMN_WORDS = frozenset(
    words(
        "id key code name title description type kind status category group class brand department role address street"
        " city town state province region country email phone product item customer store shop supplier manager"
    )
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, map(str.strip, self.cells)))


@dataclass(frozen=True)
class Layout:
    """`names` has None for a column with neither a name nor values. `skip` counts the head's rows before the data."""

    names: tuple[str | None, ...]
    skip: int
    notes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """The fewest fields that a row may have."""
        return max(at for at, name in enumerate(self.names, 1) if name)


def find_layout(source: str, unit: str, head: Sequence[Row], known: Sequence[str], header: int | None) -> Layout:
    """`known` are the names that the header is likely to have; with `header=0`, they are the columns, in order."""
    if not any(row.filled for row in head):
        raise LoadError(f"{source} is empty: it has not even a header.")
    if header == 0:
        width = len(known) or len(next(row for row in head if row.filled).cells)
        return Layout(tuple(known) or tuple(f"column{at + 1}" for at in range(width)), 0)
    if header is None:
        at = _by_names(head, {name_key(name) for name in known})
        if at is None:
            at = _by_shape(head)
            _check_is_header(head, at, source, unit)
        _check_one_table(head[at], head[at:], source, unit)
    else:
        at = next((at for at, row in enumerate(head) if row.line == header and row.filled), None)
        if at is None:
            raise LoadError(f"{source} has no header on {unit} {header}.")
    above = [row for row in head[:at] if row.filled]
    notes = []
    if above and header is None:
        notes.append(
            f"{source}: took {unit} {head[at].line} for the header, and skipped what is above it, "
            f"from {shown(above[0].filled[0])} on. --header names another {unit}."
        )
    return Layout(_names(head[at], head[at + 1 :]), at + 1, tuple(notes))


def _by_names(head: Sequence[Row], known: Collection[str]) -> int | None:
    """The row with the most known names, unless data comes before it."""
    matches = [len({name_key(cell) for cell in row.filled if name_key(cell) in known}) for row in head]
    best = matches.index(max(matches))
    width = len(head[best].filled)
    if 2 * matches[best] <= width:
        return None
    is_data = (len(row.filled) >= width and _has_values(row) for row in head[:best])
    return None if any(is_data) and head[best - 1].filled else best


def _by_shape(head: Sequence[Row]) -> int:
    """The first row that spans the table. Narrower ones above it are titles."""
    lengths = Counter(len(row.cells) for row in head if row.filled)
    usual = max(lengths, key=lambda length: (lengths[length], length))
    width = max(len(row.filled) for row in head if len(row.cells) == usual)
    narrow = list(takewhile(lambda row: len(row.filled) < width, head))
    # A gap sets a title apart, even one that is nearly as wide as the table.
    start = len(narrow) if narrow and not narrow[-1].filled else 0
    return next(at for at in range(start, len(head)) if _spans(head[at], width))


def _spans(row: Row, width: int) -> bool:
    is_indexed = width == len(row.cells) == 2 and not row.cells[0] and bool(row.filled)  # pandas names no index
    return 2 * len(row.filled) > width or is_indexed


def _check_is_header(head: Sequence[Row], at: int, source: str, unit: str) -> None:
    row, cure = head[at], f"Give the header's {unit} number with --header, or --header 0 if there is none."
    if value := next((cell for cell in row.filled if VALUE.fullmatch(cell) and not _YEAR.fullmatch(cell)), None):
        raise LoadError(
            f"{source}, {unit} {row.line} should name the columns, but {shown(value)} looks like data. {cure}"
        )
    # In a table of words only, a short header over long rows looks just like a title over a header.
    if at and head[at - 1].filled and not any(map(_has_values, head[at:])):
        raise LoadError(f"{source}: either {unit} {head[at - 1].line} or {unit} {row.line} may be the header. {cure}")
    below = [other for other in head[at + 1 :] if other.filled]
    if below[1:] and _is_title_over(row, below[0], below[1:]):
        raise LoadError(f"{source}: either {unit} {row.line} or {unit} {below[0].line} may be the header. {cure}")


def _is_title_over(first: Row, second: Row, rest: Sequence[Row]) -> bool:
    """Only its wording gives away a title that is as wide as a table of words."""
    cells = {cell for row in rest for cell in row.filled}
    if _has_values(second) or len(second.filled) < len(first.filled) or cells.intersection(second.filled):
        return False
    below, most = _usual_names(second), max(map(_usual_names, rest))
    above = sum(not _COLUMN_WORDS.isdisjoint(words(cell)[-1:]) for cell in first.filled)
    is_set_apart = second.line - first.line > rest[0].line - second.line
    is_titled = any(map(_LIKE_A_TITLE.search, first.filled)) and not any(map(_LIKE_A_TITLE.search, second.filled))
    is_like_a_header = below > max(above, most)
    is_a_header = is_like_a_header and 2 * below > len(second.filled) and len(set(map(name_key, second.filled))) > 1
    return is_a_header or (is_set_apart + is_titled + is_like_a_header >= 2 and below >= above)


def _usual_names(row: Row) -> int:
    """How many cells are named as columns are: "City" and "home_city", but not "Kansas City"."""
    telling = (words(cell) if " " in cell else words(cell)[-1:] for cell in row.filled)
    return sum(bool(found) and _COLUMN_WORDS.issuperset(found) for found in telling)


def _check_one_table(header: Row, rows: Sequence[Row], source: str, unit: str) -> None:
    for before, row, after in zip(rows, rows[1:], rows[2:], strict=False):
        is_heading = len(row.filled) >= len(header.filled) and not _has_values(row) and _has_values(after)
        if (row.filled == header.filled and len(row.filled) > 1) or (is_heading and not before.filled):
            raise LoadError(
                f"{source}, {unit} {row.line} looks like a second header: {shown(', '.join(row.filled))}. "
                f"Give --header {row.line} to start there, or --header {header.line} if it is data."
            )


def _has_values(row: Row) -> bool:
    return any(map(VALUE.fullmatch, row.filled))


def _names(header: Row, body: Sequence[Row]) -> tuple[str | None, ...]:
    names: list[str | None] = []
    for at, cell in enumerate(header.cells):
        has_values = any(len(row.cells) == len(header.cells) and row.cells[at].strip() for row in body)
        names.append(plain_name(cell) or (f"column{at + 1}" if has_values else None))
    return tuple(names)
