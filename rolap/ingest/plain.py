"""Proving that a large file spells its values so plainly that DuckDB's own conversions can't change them.

One regular expression over the bytes costs a sixth of the load. Checking value by value in SQL costs two thirds.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rolap.ingest.blocks import as_arrow, is_found, line_blocks, map_blocks
from rolap.ingest.conversion import places
from rolap.ingest.spelling import Spelling

LEAST_BYTES = 1 << 17
"""A smaller file is loaded before Arrow's functions would have been imported."""

_MOST_MISFITS = 100  # in a block
_WHOLE = r"(?:-?[1-9]\d{0,17}|-?0)"
_DAY = r"\d{4}-\d\d-\d\d"


def plain_pattern(kind: str, spelling: Spelling) -> str | None:
    """The plain way to write a value of a type other than text, if the file's spelling leaves one."""
    if kind == "BOOLEAN":
        return "true|false"
    if kind in ("DATE", "TIMESTAMP") and not spelling.date_format:
        return _DAY if kind == "DATE" else _DAY + r"[ T]\d\d:\d\d:\d\d(?:\.\d{1,6})?"
    scale = 30 if kind == "DOUBLE" else places(kind)
    if scale is None:
        return None
    return _WHOLE + (rf"(?:\.\d{{1,{scale}}})?" if scale and spelling.mark == "." else "")


def line_pattern(fields: Sequence[str | None], delimiter: str) -> str:
    """A row whose fields match these patterns, in quotes or not. "" is for text without stray spaces, None for any."""
    bare, quoted = rf'[^"\r\n{re.escape(delimiter)}]', r'(?:[^"\r\n]|"")'
    bare_edge, quoted_edge = rf'[^"\r\n\pZ{re.escape(delimiter)}]', r'(?:[^"\r\n\pZ]|"")'

    def field(pattern: str | None) -> str:
        if pattern is None:
            return f'(?:{bare}*|"{quoted}*")'
        if not pattern:
            return f'(?:{bare_edge}(?:{bare}*{bare_edge})?|"(?:{quoted_edge}(?:{quoted}*{quoted_edge})?)?")?'
        return f'(?:{pattern}|"(?:{pattern})?")?'

    return re.escape(delimiter).join(map(field, fields))


def misfits(path: Path, skip: int, line: str) -> list[str] | None:
    """The lines after the first `skip` that are not empty and don't match. None if there are many."""
    boundaries, found = line_blocks(path, skip), []
    for lines in map_blocks(path, boundaries, partial(_misfits_in, line)):
        if lines is None:
            return None
        found += lines
    return found if len(boundaries) > 1 else None


def all_match(line: str, data: memoryview) -> bool:
    """Whether each line is empty or matches."""
    return is_found(rf"\A(?:(?:{line})?\r?\n)*(?:{line})?\z", data)


def _misfits_in(line: str, data: memoryview) -> list[str] | None:
    import pyarrow.compute

    if all_match(line, data):
        return []
    lines = pyarrow.compute.split_pattern(as_arrow(data), "\n").flatten()
    others = lines.filter(pyarrow.compute.invert(pyarrow.compute.match_substring_regex(lines, rf"\A(?:{line})?\r?\z")))
    try:
        return list(others.to_pylist()) if len(others) <= _MOST_MISFITS else None
    except UnicodeDecodeError:
        return None
