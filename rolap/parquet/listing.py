"""The files that some patterns match, and a quick test of whether that is still so."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import duckdb

Times = tuple[int, ...]

# A copy can keep a file's size and the time of its last change, but never the time of its inode's. Files
# that are written together can share all three, and then only the inode shows that their folders were swapped.
_TIMES = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
_GLOB = re.compile(r"[*?\[]")
_SETTLED_NANOSECONDS = 2 * 10**9  # the coarsest clock of a file system


class File(NamedTuple):
    name: str
    version: str  # its inode, size and times


class Listing:
    """DuckDB does the listing, so that patterns mean what they do in a query. That takes a millisecond or more.

    Local files are therefore watched: while they and the folders around them keep their times, the listing holds.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, patterns: Sequence[str]) -> None:
        self._connection, self._patterns = connection, patterns
        self._watched: list[str] = []
        self._times: list[Times] | None = None
        self.files = self._list()

    def is_current(self) -> bool:
        return (self._times is not None and _times(self._watched) == self._times) or self._list() == self.files

    def is_intact(self) -> bool:
        """Whether the listed files are as they were, whatever has come since."""
        return set(self.files) <= set(self._list())

    def _list(self) -> tuple[File, ...]:
        self._times = None
        is_local = not any("://" in pattern or pattern.startswith("~") or "\\" in pattern for pattern in self._patterns)
        places = [place for pattern in self._patterns for place in _places(pattern)] if is_local else []
        before = _times(places)  # first, so that a file that comes meanwhile is not missed
        try:
            # A cursor of its own leaves the connection's transaction, and a result that is being read, alone.
            with self._connection.cursor() as cursor:
                found = [match for pattern in self._patterns for match in _matches(cursor, pattern)]
        except (duckdb.Error, OSError):
            return ()
        # Another change within one tick of the clock would leave a folder's time as it is.
        if before and time.time_ns() - max(changed for *_, changed in before) > _SETTLED_NANOSECONDS:
            self._watched = [*places, *(name for name, _ in found)]
            self._times = [*before, *(times for _, times in found)]
        return tuple(File(name, " ".join(map(str, times))) for name, times in found)


def _matches(cursor: duckdb.DuckDBPyConnection, pattern: str) -> list[tuple[str, Times]]:
    """As in read_parquet, a folder stands for the Parquet files under it, and a pattern must match something."""
    for glob in (pattern, f"{pattern.rstrip('/')}/**/*.parquet"):
        if "://" in pattern:
            found = cursor.execute(
                "SELECT filename, (size, epoch_us(last_modified)) FROM read_blob(?)", [glob]
            ).fetchall()
        else:
            names = [name for (name,) in cursor.execute("FROM glob(?)", [glob]).fetchall()]
            found = list(zip(names, map(_TIMES, map(os.stat, names)), strict=True))
        if found:
            return found
    raise FileNotFoundError(pattern)


def _times(paths: Sequence[str]) -> list[Times] | None:
    try:
        return list(map(_TIMES, map(os.stat, paths)))
    except OSError:
        return None


def _places(pattern: str) -> Iterator[str]:
    """Every folder and link in which a match could appear."""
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
