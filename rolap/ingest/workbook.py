"""Excel workbooks. openpyxl reads them: unlike faster readers, it tells an error from an empty cell."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import openpyxl
from openpyxl.utils.escape import unescape

from rolap.errors import LoadError, suggestion
from rolap.ingest.delimited import fields_of, tidy_rows, write_tidy
from rolap.ingest.feed import Feed, Origin, Workspace, search_text, shown, slot
from rolap.ingest.layout import HEAD, Row, find_layout
from rolap.ingest.names import name_key
from rolap.ingest.options import Options
from rolap.ingest.totals import TAIL, check_totals

_WITH_MARK = re.compile(r"\W*\d[\d\s']*[.,][\d.,]*\W*")
_THREE_PLACES = re.compile(r"-?\d+\.\d{3}")


class _Number(str):
    """The text of a cell that holds a number."""


def read_workbook(name: str, path: Path, known: Sequence[str], options: Options, space: Workspace) -> Feed:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which don't matter here
            sheet, others, rows = _read(name, path, options.sheet)
    except (BadZipFile, ZlibError, KeyError, ValueError, SyntaxError, OSError) as error:
        raise LoadError(
            f"{name} is not a readable xlsx workbook ({error}). If it is a zip archive, unpack it first."
        ) from error
    name = f"{name} [{sheet}]" if others else name
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    layout = find_layout(name, "row", rows[: HEAD + (options.header or 0)], known, options.header)
    body = [row for row in rows[layout.skip :] if row.filled]
    if options.footer is None and body:
        check_totals(name, "row", body, body[::-1][:TAIL])
    spelled = {slot(at) for at in range(width) if _settle_marks(name, body, at, options.decimal)}
    fields = tuple(
        field if field.sql in spelled else replace(field, origin=Origin.NUMBER) for field in fields_of(layout)
    )
    copy = write_tidy(body, layout, options.footer or 0, space)
    notes = [f"{name}: left out {', '.join(map(repr, others))}. --sheet picks another sheet."]
    notes = notes if others and options.sheet is None else []
    search = search_text("\n".join("\t".join(row.cells) for row in body))
    return Feed(name, tidy_rows(copy, layout), fields, "row", None, (*notes, *layout.notes), part=sheet, search=search)


def _read(name: str, path: Path, wanted: str | None) -> tuple[str, list[str], list[Row]]:
    """The title of the sheet to load, those of the others, and its rows."""
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
        title = _choose_sheet(name, sheets, wanted)
        rows, unset = [], set[str]()
        for line, cells in enumerate(sheets[title].iter_rows(), 1):
            rows.append(Row(line, [_text(cell) for cell in cells]))
            unset.update(cell.coordinate for cell in cells if _may_lack_result(cell))
    if unset:
        _check_formulas(name, path, title, unset)
    return title, [other for other in sheets if other != title], rows


def _choose_sheet(name: str, sheets: dict[str, Any], wanted: str | None) -> str:
    if wanted is not None:
        if title := next((title for title in sheets if name_key(title) == name_key(wanted)), None):
            return title
        raise LoadError(f"{name} has no sheet {wanted!r}.{suggestion(wanted, sheets)}")
    if len(sheets) == 1:
        return next(iter(sheets))
    sizes = {title: list(_row_sizes(sheet)) for title, sheet in sheets.items() if sheet.sheet_state == "visible"}
    tables = [title for title in sizes if sum(size > 1 for size in sizes[title]) > 1]
    choices = tables or [title for title in sizes if any(sizes[title])] or list(sheets)[:1]
    if len(choices) != 1:
        raise LoadError(f"{name} has data on the sheets {', '.join(map(repr, choices))}. Pick one with --sheet.")
    return choices[0]


def _row_sizes(sheet: Any) -> Iterator[int]:
    for values in islice(sheet.iter_rows(values_only=True), HEAD):
        yield sum(value is not None for value in values)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        # Excel keeps 15 digits, and the rest is binary noise.
        text = str(value) if isinstance(value, int) else format(Decimal(f"{value:.15g}"), "f")
        is_code = text.isdigit() and re.fullmatch("00+", cell.number_format or "")
        return _Number(text.zfill(len(cell.number_format)) if is_code else text)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(unescape(value) if isinstance(value, str) else value)


def _may_lack_result(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


def _check_formulas(name: str, path: Path, title: str, unset: set[str]) -> None:
    """Programs other than spreadsheets save formulas without their results, which would load as empty."""
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        book[title].reset_dimensions()
        for cell in (cell for cells in book[title].iter_rows() for cell in cells):
            if cell.data_type == "f" and cell.coordinate in unset:
                raise LoadError(
                    f"{name}, cell {cell.coordinate} has a formula that was never calculated. "
                    "Open the workbook in a spreadsheet and save it."
                )


def _settle_marks(name: str, body: Sequence[Row], at: int, decimal: str | None) -> bool:
    """Whether a column has numbers typed as text, such as 1.234,5. If so, its true numbers are spelled like those.

    A true number's point is only this module's way to write it, so it must not settle what a typed 1,500 means.
    """
    typed = [row for row in body if not isinstance(row.cells[at], _Number) and _WITH_MARK.fullmatch(row.cells[at])]
    if not typed:
        return False
    fractions = [row for row in body if isinstance(row.cells[at], _Number) and "." in row.cells[at]]
    marks = (_decimal_mark(row.cells[at]) for row in typed)
    mark = decimal or next(filter(None, marks), None)
    if fractions and not mark:
        raise LoadError(
            f"{name}, row {typed[0].line}: the text {shown(typed[0].cells[at])} may have a decimal mark or a "
            "thousands separator. Name the decimal mark: --decimal . or --decimal ,"
        )
    for row in fractions:  # a true 1.234 gets a zero, to set it apart from a thousand
        text = row.cells[at]
        row.cells[at] = text.replace(".", mark or ".") + "0" * bool(_THREE_PLACES.fullmatch(text))
    return True


def _decimal_mark(text: str) -> str | None:
    """The mark that a number's own spelling proves."""
    number = re.sub(r"[^\d.,]", "", text)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number):
        return None
    last = re.findall("[.,]", number)[-1]
    return last if number.count(last) == 1 else {".": ",", ",": "."}[last]
