"""The files that some patterns match, and a quick test of whether that is still so."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import duckdb

_GLOB = re.compile(r"[*?\[]")
_SETTLED_NANOSECONDS = 2 * 10**9  # the coarsest clock of a file system


class File(NamedTuple):
    name: str
    version: str  # its size and times


class Listing:
    """DuckDB does the listing, so that patterns mean what they do in a query. That takes a millisecond or more.

    Local files are therefore watched: while they and the folders around them keep their times, the listing holds.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, patterns: Sequence[str]) -> None:
        self._connection, self._patterns = connection, patterns
        self._folders: dict[str, str | None] | None = None
        self.files = self._list()

    def is_current(self) -> bool:
        if self._folders is not None and all(_version(name) == then for name, then in self._folders.items()):
            return all(_version(name) == then for name, then in self.files)
        return self._list() == self.files

    def is_intact(self) -> bool:
        """Whether the listed files are as they were, whatever has come since."""
        return set(self.files) <= set(self._list())

    def _list(self) -> tuple[File, ...]:
        self._folders = _settled_folders(self._patterns)  # first, so that a file that comes meanwhile is not missed
        # A cursor of its own leaves the connection's transaction, and a result that is being read, alone.
        with suppress(duckdb.Error), self._connection.cursor() as cursor:
            return tuple(file for pattern in self._patterns for file in _matches(cursor, pattern))
        return ()


def _matches(cursor: duckdb.DuckDBPyConnection, pattern: str) -> list[File]:
    """As in read_parquet, a folder stands for the Parquet files under it, and a pattern must match something."""
    for glob in (pattern, f"{pattern.rstrip('/')}/**/*.parquet"):
        if "://" in pattern:
            listed = "SELECT filename, concat_ws(' ', size, epoch_us(last_modified)) FROM read_blob(?)"
            files = [File(*row) for row in cursor.execute(listed, [glob]).fetchall()]
        else:
            names = cursor.execute("FROM glob(?)", [glob]).fetchall()
            files = [File(name, _version(name) or "") for (name,) in names]
        if files:
            return files
    raise duckdb.IOException(f"No file matches {pattern}")


def _version(path: str) -> str | None:
    # A copy can keep a file's size and the time of its last change, but never the time of its inode's.
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _settled_folders(patterns: Sequence[str]) -> dict[str, str | None] | None:
    """Every folder and link in which a match could appear. None if their times can't be relied on to show it."""
    if any("://" in pattern or pattern.startswith("~") or "\\" in pattern for pattern in patterns):
        return None
    folders = {name: _version(name) for pattern in patterns for name in _places(pattern)}
    # Another change within one tick of the clock would leave a folder's time as it is.
    latest = max((int(version.split()[2]) for version in folders.values() if version), default=0)
    return folders if time.time_ns() - latest > _SETTLED_NANOSECONDS else None


def _places(pattern: str) -> Iterator[str]:
    parts = pattern.split("/")
    fixed = next((at for at, part in enumerate(parts) if _GLOB.search(part)), len(parts))
    root = "/".join(parts[:fixed]) or ("/" if fixed else ".")
    depth = len(parts) - fixed - 1 if fixed < len(parts) and "**" not in pattern else float("inf")
    waiting, seen = [(root, depth)], set()
    while waiting:
        place, depth = waiting.pop()
        yield place
        with suppress(OSError), os.scandir(place) as entries:
            if (identity := (os.path.realpath(place), depth)) not in seen:
                seen.add(identity)
                for entry in entries:
                    if depth and entry.is_dir():
                        waiting.append((entry.path, depth - 1))
                    elif entry.is_symlink():
                        yield entry.path
