"""From what the caller names to feeds: patterns, streams, compression, encodings and the choice of a reader."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow

from rolap.errors import LoadError, is_interrupt
from rolap.ingest.blocks import checksum
from rolap.ingest.delimited import read_delimited
from rolap.ingest.feed import Feed, Workspace, file_literal, shown, typed_feed
from rolap.ingest.frames import read_frame
from rolap.ingest.options import Options, first_line
from rolap.ingest.records import read_records
from rolap.quoting import fold, quote

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIX = re.compile(r"(\.(csv|tsv|tab|txt|psv|parquet|json|jsonl|ndjson|xls[xm]?))?(\.(gz|bz2|xz|zst))?$", re.I)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Source:
    """A feed, and what the history knows it by. A stream has no path, and data in memory no checksum either."""

    feed: Feed
    path: str | None = None
    checksum: str | None = None


def expand(sources: Iterable[Any]) -> list[Any]:
    """Lists flattened, and each pattern replaced by its files in order of name."""
    found: list[Any] = []
    for source in sources:
        if isinstance(source, list | tuple):
            found += expand(source)
        elif isinstance(source, str) and source == "-":
            found.append(sys.stdin.buffer)
        elif isinstance(source, str | os.PathLike):
            found += _files(Path(os.path.expanduser(source)))  # noqa: PTH111 - Path's own raises for ~$book.xlsx
        else:
            found.append(source)
    return found


def stem(name: str) -> str:
    """A file's name without the endings that tell its format."""
    return _SUFFIX.sub("", name, count=1)


def open_source(source: Any, known: Sequence[str], options: Options, space: Workspace) -> Source:
    """`known` are the names that a header is likely to have."""
    if isinstance(source, Path) and source.is_file():
        with _reading(str(source)):
            return replace(_open_file(str(source), source, known, options, space), path=str(source.resolve()))
    if isinstance(source, Path):  # a pipe
        with _reading(str(source)), source.open("rb") as stream:
            return open_source(stream, known, options, space)
    if hasattr(source, "read"):
        name = str(getattr(source, "name", "the stream")).strip("<>")
        if isinstance(source, io.TextIOBase):  # it is decoded already
            options = replace(options, encoding=None)
        with _reading(name):
            return _open_file(name, _spool(source, space), known, options, space)
    return Source(read_frame(source, space))


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        raise LoadError(f"{path} is a folder. Name its files, as in {path / '*.csv'}.")
    if path.exists():
        return [path]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 - the pattern may be absolute
    if files := [match for match in matches if match.is_file()]:
        return files
    raise LoadError(f"No file matches {path}." if re.search(r"[*?]", str(path)) else f"There is no file {path}.")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error, duckdb.Error) as error:
        if is_interrupt(error):
            raise
        raise LoadError(f"Can't read {name}: {getattr(error, 'strerror', None) or first_line(error)}.") from error


def _spool(stream: Any, space: Workspace) -> Path:
    """A load may read its source more than once."""
    path = space.new_file()
    with path.open("wb") as file:
        while block := stream.read(1 << 20):
            file.write(block.encode() if isinstance(block, str) else block)
    return path


def _open_file(name: str, path: Path, known: Sequence[str], options: Options, space: Workspace) -> Source:
    path = path.absolute()
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise LoadError(f"{name} is empty.")
    if unpack := _unpacker(start):
        with unpack(path) as stream:
            return _open_file(name, _spool(stream, space), known, options, space)
    digest = checksum(path)
    if start.startswith(b"PAR1"):
        feed = _read_parquet(name, path, space)
    elif start.startswith(b"PK\x03\x04"):
        from rolap.ingest.workbook import read_workbook  # openpyxl is slow to import

        feed = read_workbook(name, path, known, options, space)
    elif start.startswith(b"\xd0\xcf\x11\xe0"):
        raise LoadError(f"{name} is an old .xls workbook, or has a password. Save it as a plain .xlsx.")
    else:
        feed = _read_text(name, path, start, known, options, space)
    return Source(feed, checksum=digest)


def _unpacker(start: bytes) -> Callable[[Path], Any] | None:
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return lambda path: pyarrow.input_stream(str(path), compression="zstd")
    if start.startswith(b"\x1f\x8b"):
        return gzip.open
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open
    return bz2.open if re.match(rb"BZh\d1AY&SY", start) else None


def _read_parquet(name: str, path: Path, space: Workspace) -> Feed:
    reader = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    partition = "/".join(folder for folder in path.parent.parts if "=" in folder)
    if partition:  # DuckDB would let a folder's name overwrite the file's own column
        with_folders = f"read_parquet({file_literal(path)})"
        own = set(map(fold, space.spare.sql(f"FROM {reader}").columns))
        added = [quote(name) for name in space.spare.sql(f"FROM {with_folders}").columns if fold(name) not in own]
        values = "".join(f", (SELECT {name} FROM {with_folders} LIMIT 1) AS {name}" for name in added)
        is_shadowed = any(fold(folder.partition("=")[0]) in own for folder in partition.split("/"))
        reader = f"(SELECT *{values} FROM {reader})" if is_shadowed else with_folders
    feed = replace(typed_feed(name, reader, space.spare), part=partition)

    def recheck() -> Feed:
        with _reading(name):
            space.spare.execute(f"SELECT max(hash(COLUMNS(*))) FROM {reader}").fetchall()
        return feed

    return replace(feed, recheck=recheck)


def _read_text(name: str, path: Path, start: bytes, known: Sequence[str], options: Options, space: Workspace) -> Feed:
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as Excel and PowerShell write it
    if options.encoding or is_utf16:
        path = _as_utf8(name, path, options.encoding or "utf-16", space)
    suffix = name.lower().removeprefix(stem(name.lower()))
    with _decoding(name, path):
        if suffix.startswith(_JSON_SUFFIXES) or _JSON_START.match(start):
            feed = read_records(name, path, space)
        else:
            feed = read_delimited(name, path, known, options, space)
    return replace(feed, recheck=feed.recheck and _reading(name)(_decoding(name, path)(feed.recheck)))


def _as_utf8(name: str, path: Path, encoding: str, space: Workspace) -> Path:
    copy = space.new_file()
    try:
        with path.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(text, file)
    except UnicodeError as error:
        raise LoadError(f"{name} is not in the --encoding {encoding}: {error}.") from error
    return copy


@contextmanager
def _decoding(name: str, path: Path) -> Iterator[None]:
    """Say where a file stops being UTF-8."""
    try:
        yield
    except UnicodeDecodeError as error:
        with path.open(encoding="utf-8", errors="replace") as lines:
            number, line = next((number, line) for number, line in enumerate(lines, 1) if "\ufffd" in line)
        excerpt = shown(line[max(0, line.index("\ufffd") - 20) :].strip())
        raise LoadError(
            f"{name}, line {number} is not UTF-8: {excerpt}. Name the file's --encoding, such as cp1252 or utf-16."
        ) from error
