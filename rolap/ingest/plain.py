"""Proving that a large file spells its values so plainly that DuckDB's own conversions can't change them.

One regular expression over the bytes costs a sixth of the load. Checking value by value in SQL costs two thirds.
"""

import os
import re
from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rolap.ingest.blocks import BLOCK_BYTES, map_blocks
from rolap.ingest.conversion import places
from rolap.ingest.spelling import Spelling

LEAST_BYTES = 1 << 24
"""A smaller file is loaded before the proof would have started."""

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


def every_line_matches(path: Path, skip: int, line: str) -> bool:
    """Whether each line after the first `skip` is empty or matches."""
    pattern = rf"\A(?:(?:{line})?\r?\n)*(?:{line})?\z"
    boundaries = list(_boundaries(path, skip))
    return len(boundaries) > 1 and all(map_blocks(path, boundaries, partial(_block_matches, pattern)))


def _boundaries(path: Path, skip: int) -> Iterator[int]:
    """Where blocks of whole lines start, and where the last ends."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(skip):
            if b"\r" in file.readline(BLOCK_BYTES).removesuffix(b"\r\n"):  # lines are not what they seem
                return
        while file.tell() < size:
            yield file.tell()
            file.seek(BLOCK_BYTES, os.SEEK_CUR)
            file.readline()
    yield size


def _block_matches(pattern: str, data: memoryview) -> bool:
    # Arrow's RE2 takes linear time and lets go of the GIL, but is slow to import.
    import pyarrow.compute

    ends = array("q", [0, len(data)])
    text = pyarrow.LargeStringArray.from_buffers(1, pyarrow.py_buffer(ends), pyarrow.py_buffer(data))
    return bool(pyarrow.compute.match_substring_regex(text, pattern)[0].as_py())
