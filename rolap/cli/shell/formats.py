"""The ways to print a result. Each turns a stream of rows into a stream of lines."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from duckdb.sqltypes import DuckDBPyType

from rolap.explore.grid import Cells, Grid, Total, box, is_numeric, shown
from rolap.explore.text import fit, harmless, width
from rolap.quoting import literal
from rolap.result import Result, Spelling, as_text

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# A JSON string, or one of DuckDB's words for the numbers that JSON lacks.
_STRING_OR_NONFINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(-?(?:Infinity|inf|NaN|nan))')
_CONTROLS_THAT_JSON_ALLOWS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Format:
    """A format with `glue` gets each row as one cell: its texts, with the glue's pieces around and between them."""

    lines: Callable[[Grid], Iterator[str]]
    spell: Spelling = as_text
    respell: Callable[[str | None, bool], str | None] = lambda text, numeric: text  # the same, for text in Python
    glue: Callable[[Sequence[str]], list[str]] | None = None  # from the columns' names

    def grid(self, result: Result) -> AbstractContextManager[Grid]:
        """A result's rows, ready for `lines`. DuckDB joins cells far faster than it hands them over."""
        if not (glue := self.glue):
            return result.grid(self.spell)

        def join(names: Sequence[str], texts: Sequence[str]) -> str:
            return f"system.concat({', '.join(_glued(map(literal, glue(names)), texts))})"  # not a user's macro

        return result.grid(self.spell, join=join)

    def regrid(self, grid: Grid) -> Grid:
        """The same for a grid of plain text."""
        rows: Iterable[Cells] = (list(map(self.respell, row, grid.numeric)) for row in grid.rows)
        if self.glue:
            glue = self.glue(grid.columns)
            rows = (["".join(_glued(glue, row))] for row in rows)
        return replace(grid, rows=rows)


def _glued(glue: Iterable[str], cells: Cells) -> Iterator[str]:
    return filter(None, chain.from_iterable(zip_longest(glue, cells)))


def _delimited(separator: str) -> Format:
    """As DuckDB's COPY writes it: NULL is nothing, and empty text is a pair of quotes."""
    needs_quotes = f'[{separator}"\r\n]|^$'

    def spell(column: str, kind: DuckDBPyType) -> str:
        text = f'({as_text(column, kind)} COLLATE "binary")'  # a collation would change what `replace` gives
        quoted = f"""'"' || system.replace({text}, '"', '""') || '"' """
        is_odd = f"system.regexp_matches({text}, {literal(needs_quotes)})"
        return text if is_numeric(kind) else f"CASE WHEN {is_odd} THEN {quoted} ELSE {text} END"

    def respell(text: str | None, numeric: bool = False) -> str:
        return '"' + text.replace('"', '""') + '"' if text is not None and re.search(needs_quotes, text) else text or ""

    def lines(grid: Grid) -> Iterator[str]:
        yield separator.join(map(respell, grid.columns))
        yield from _whole_lines(grid)

    return Format(lines, spell, respell, lambda names: ["", *[separator] * (len(names) - 1)])


def _whole_lines(grid: Grid) -> Iterator[str]:
    return (line or "" for (line,) in grid.rows)


def _as_json(column: str, kind: DuckDBPyType) -> str:
    # to_json would round a decimal to a double.
    return f"coalesce({as_text(column if is_numeric(kind) else f'to_json({column})', kind)}, 'null')"


def _text_as_json(text: str | None, numeric: bool) -> str:
    return (text or "null") if numeric and not isinstance(text, Total) else json.dumps(text, ensure_ascii=False)


def _json_glue(names: Sequence[str]) -> list[str]:
    keys = (json.dumps(name, ensure_ascii=False) for name in _distinct(names))
    return [*(f"{',' if at else '{'}{key}:" for at, key in enumerate(keys)), "}"]


def _json_lines(grid: Grid) -> Iterator[str]:
    for line in _whole_lines(grid):
        if "nan" in line or "NaN" in line or "inf" in line or "Inf" in line:
            line = _STRING_OR_NONFINITE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], line)
        if not line.isascii() or "\x7f" in line:
            line = _CONTROLS_THAT_JSON_ALLOWS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
        yield line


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
    "csv": _delimited(","),
    "tsv": _delimited("\t"),
    "json": Format(_json_array, _as_json, _text_as_json, _json_glue),
    "jsonl": Format(_json_lines, _as_json, _text_as_json, _json_glue),
    "markdown": Format(_markdown),
    "line": Format(_one_value_a_line),
}
