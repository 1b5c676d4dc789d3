"""Where the table is in a grid of cells: under a title, beside empty columns, above a row of totals."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile, zip_longest
from typing import NamedTuple

from rolap.errors import LoadError
from rolap.ingest.feed import shown
from rolap.ingest.options import name_key, plain_name
from rolap.quoting import literal

HEAD = 200
"""How many rows it takes to see a layout."""

TAIL = 5
"""How many of the last rows are searched for totals."""

_VALUE = re.compile(r"[-+($€£]*\d[\d\s.,:/T-]*[%)€]?")
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(
    r"((grand |sub-? ?)?totals?|totale|totaal|total général|sum|summe|gesamt(summe|ergebnis)?|итого|合计|合計)\s*:?",
    re.IGNORECASE,
)
_TOTAL_OF = re.compile(r"(grand |sub-? ?)?totals?\b.*|.+ ((sub-?)?total|ergebnis)", re.IGNORECASE)
_SELDOM = 0.1
_IN_TOTALS = ("ota", "OTA", "Sum", "SUM", "rgebnis", "Gesamt", "того", "合")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]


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


def check_totals(source: str, unit: str, top: Sequence[Row], last: Sequence[Row]) -> None:
    """A row of totals would double every sum, and looks like data in all but its label.

    `top` are the first rows of data, and `last` the last few that aren't blank, the very last first.
    """
    is_labelled = all(row.cells[0].strip() for row in top[:-1] if row.filled)
    is_total = partial(_is_total, seldom_blank(top))
    for count, row in enumerate(last, 1):
        if is_total(row) or (count == 1 < len(top) and is_labelled and _is_bare_total(row)):
            raise LoadError(
                f"{source} has what looks like a row of totals at its end: {shown(', '.join(row.filled))}. "
                f"Give --footer {count} to leave it out, or --footer 0 to load it."
            )
    for row in filter(is_total, top):
        raise LoadError(
            f"{source}, {unit} {row.line} looks like a row of totals: {shown(', '.join(row.filled))}. "
            "Remove such rows, or give --footer 0 to load them."
        )


def seldom_blank(top: Sequence[Row]) -> list[int]:
    """The columns that ordinary rows fill. "North Total" leaves one of them blank, and "Colgate Total" does not."""
    rows = [row.cells for row in top[:HEAD] if row.filled[1:] and not _TOTAL_OF.fullmatch(row.filled[0])]
    blanks = (sum(not cell.strip() for cell in column) for column in zip_longest(*rows, fillvalue=""))
    return [at for at, count in enumerate(blanks) if count <= _SELDOM * len(rows)]


def total_sql(cells: Sequence[str], typed: Collection[str], needed: Collection[str]) -> str:
    """`_is_total` as SQL, for all the rows in between. The cells that are `typed` hold numbers or dates."""
    has_gap = " OR ".join(f"trim(concat({cell})) = ''" for cell in needed) or "false"
    texts = f"list_filter([{', '.join(f'{cell}::VARCHAR' for cell in cells)}], lambda cell: trim(cell) <> '')"
    label = f"trim({texts}[1])"
    is_label = f"{_matches(label, _TOTAL)} OR ({_matches(label, _TOTAL_OF)} AND ({has_gap}))"
    are_values = f"list_bool_and([regexp_matches(trim(cell), {literal('^' + _VALUE.pattern)}) FOR cell IN {texts}[2:]])"
    # Almost every row is spared that: it starts with a number or a date, or its first text lacks these letters.
    has_label = " AND ".join(f"{cell} IS NULL" for cell in takewhile(typed.__contains__, cells)) or "true"
    first = "coalesce(" + ", ".join(f"nullif({cell}, '')" for cell in cells if cell not in typed) + ")"
    may_be = " OR ".join(f"contains({first}, {literal(letters)})" for letters in _IN_TOTALS)
    return f"CASE WHEN NOT ({has_label}) THEN false WHEN {may_be} THEN ({is_label}) AND {are_values} END"


def _matches(text: str, pattern: re.Pattern[str]) -> str:
    return f"regexp_full_match({text}, {literal(pattern.pattern)}, 'i')"


def _is_total(needed: Collection[int], row: Row) -> bool:
    label, *rest = row.filled or [""]
    gaps = (at for at, cell in enumerate(row.cells) if not cell.strip())
    is_label = _TOTAL.fullmatch(label) or (_TOTAL_OF.fullmatch(label) and any(at in needed for at in gaps))
    return bool(is_label and rest and all(map(_VALUE.match, rest)))


def _is_bare_total(row: Row) -> bool:
    is_sparse = not row.cells[0].strip() and 2 * len(row.filled) <= len(row.cells)
    return is_sparse and all(map(_VALUE.fullmatch, row.filled))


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
    if value := next((cell for cell in row.filled if _VALUE.fullmatch(cell) and not _YEAR.fullmatch(cell)), None):
        raise LoadError(
            f"{source}, {unit} {row.line} should name the columns, but {shown(value)} looks like data. {cure}"
        )
    # In a table of words only, a short header over long rows looks just like a title over a header.
    if at and head[at - 1].filled and not any(map(_has_values, head[at:])):
        raise LoadError(f"{source}: either {unit} {head[at - 1].line} or {unit} {row.line} may be the header. {cure}")


def _check_one_table(header: Row, rows: Sequence[Row], source: str, unit: str) -> None:
    for before, row, after in zip(rows, rows[1:], rows[2:], strict=False):
        is_heading = len(row.filled) >= len(header.filled) and not _has_values(row) and _has_values(after)
        if (row.filled == header.filled and len(row.filled) > 1) or (is_heading and not before.filled):
            raise LoadError(
                f"{source}, {unit} {row.line} looks like a second header: {shown(', '.join(row.filled))}. "
                f"Give --header {row.line} to start there, or --header {header.line} if it is data."
            )


def _has_values(row: Row) -> bool:
    return any(map(_VALUE.fullmatch, row.filled))


def _names(header: Row, body: Sequence[Row]) -> tuple[str | None, ...]:
    names: list[str | None] = []
    for at, cell in enumerate(header.cells):
        has_values = any(len(row.cells) == len(header.cells) and row.cells[at].strip() for row in body)
        names.append(plain_name(cell) or (f"column{at + 1}" if has_values else None))
    return tuple(names)
