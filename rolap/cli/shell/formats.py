"""The ways to print a result. Each turns a stream of rows into a stream of lines."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from duckdb.sqltypes import DuckDBPyType

from rolap.explore.grid import Cells, Grid, Total, box, is_numeric, shown
from rolap.explore.text import fit, harmless, width
from rolap.result import Spelling, as_text

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# A JSON string, or one of DuckDB's words for the numbers that JSON lacks.
_STRING_OR_NONFINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(-?(?:Infinity|inf|NaN|nan))')
_CONTROLS_THAT_JSON_ALLOWS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Format:
    lines: Callable[[Grid], Iterator[str]]
    spell: Spelling = as_text
    respell: Callable[[str, bool], str | None] = lambda text, numeric: text  # the same, for what is text already


def _delimited(grid: Grid, separator: str) -> Iterator[str]:
    """As DuckDB's COPY writes it: NULL is nothing, and empty text is a pair of quotes."""
    needs_quotes = re.compile(f'[{separator}"\r\n]|^$').search

    def line(cells: Cells) -> str:
        bare = separator.join([cell or "" for cell in cells])  # most rows need no quotes, which one look can tell
        if bare.count(separator) < len(cells) and not ('"' in bare or "\n" in bare or "\r" in bare or "" in cells):
            return bare
        return separator.join(
            [
                "" if cell is None else '"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell
                for cell in cells
            ]
        )

    yield line(grid.columns)
    yield from map(line, grid.rows)


def _as_json(column: str, kind: DuckDBPyType) -> str:
    # to_json would round a decimal to a double.
    return as_text(column if is_numeric(kind) else f"to_json({column})", kind)


def _text_as_json(text: str, numeric: bool) -> str | None:
    return (text or None) if numeric and not isinstance(text, Total) else json.dumps(text, ensure_ascii=False)


def _json_lines(grid: Grid) -> Iterator[str]:
    keys = [json.dumps(name, ensure_ascii=False) for name in _distinct(grid.columns)]
    for row in grid.rows:
        line = "{" + ",".join([f"{key}:{cell or 'null'}" for key, cell in zip(keys, row, strict=True)]) + "}"
        if "nan" in line.lower() or "inf" in line.lower():
            line = _STRING_OR_NONFINITE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], line)
        yield _CONTROLS_THAT_JSON_ALLOWS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def _json_array(grid: Grid) -> Iterator[str]:
    objects = _json_lines(grid)
    line = "[" + next(objects, "")
    for following in objects:
        yield line + ","
        line = following
    yield line + "]"


def _distinct(names: Sequence[str]) -> list[str]:
    """Keys for columns. A repeated name gets a number, because readers of JSON would keep only one of its values."""
    keys: list[str] = []
    for name in names:
        key, number = name, 0
        while key in keys or (number and key in names):
            number += 1
            key = f"{name}_{number}"
        keys.append(key)
    return keys


def _markdown(grid: Grid) -> Iterator[str]:
    def line(cells: Cells) -> str:
        return "| " + " | ".join(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", shown(cell)) for cell in cells) + " |"

    yield line(grid.columns)
    yield line(["---:" if numeric else "---" for numeric in grid.numeric])
    yield from map(line, grid.rows)


def _one_value_a_line(grid: Grid) -> Iterator[str]:
    names = list(map(harmless, grid.columns))
    labels = [fit(name, max(map(width, names)), right=True) for name in names]
    for number, row in enumerate(grid.rows):
        if number:
            yield ""
        yield from (f"{label} = {shown(cell)}" for label, cell in zip(labels, row, strict=True))


FORMATS = {
    "box": Format(box),
    "csv": Format(partial(_delimited, separator=",")),
    "tsv": Format(partial(_delimited, separator="\t")),
    "json": Format(_json_array, _as_json, _text_as_json),
    "jsonl": Format(_json_lines, _as_json, _text_as_json),
    "markdown": Format(_markdown),
    "line": Format(_one_value_a_line),
}
