"""The index's files: named arrays of words, mapped into memory, in a folder beside the warehouse.

A file is a heading with the format and the file's id, the arrays, a table of contents, and that table's length. It
counts only once a committed description names its id, so a crash or a rollback leaves nothing but litter.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from uuid import uuid4
from weakref import WeakKeyDictionary

from rolap.aggregates.state import Damage
from rolap.store.database import Database
from rolap.store.indexes import File
from rolap.store.stamp import beside

if TYPE_CHECKING:
    from rolap.ptree.bits import Words

FORMAT = 1

_ALIGNMENT = 64
_OWN_NAME = re.compile(r"[0-9a-f]{32}\.ptree")
_temporary: WeakKeyDictionary[Database, TemporaryDirectory[str]] = WeakKeyDictionary()


def folder_of(database: Database) -> Path:
    """Where the files go. A warehouse in memory gets a folder that lasts as long as it does."""
    if database.path:
        return beside(database.path, "index")
    if database not in _temporary:
        _temporary[database] = TemporaryDirectory(prefix="rolap-", ignore_cleanup_errors=True)
    return Path(_temporary[database].name, "index")


def has_folder(database: Database) -> bool:
    return folder_of(database).is_dir() if database.path else database in _temporary


def write(folder: Path, arrays: Iterable[tuple[str, Words]]) -> File:
    """Write the arrays as they come, and wait until they are on the disk."""
    file_id, contents = uuid4().hex, {}
    folder.mkdir(exist_ok=True)
    with _path(folder, file_id).open("xb") as out:
        out.write(_heading(file_id))
        for name, array in arrays:
            out.write(bytes(-out.tell() % _ALIGNMENT))
            contents[name] = out.tell(), array.shape
            out.write(array.astype("<u8", copy=False).reshape(-1).data)
        table = json.dumps(contents).encode()
        out.write(table + len(table).to_bytes(8, "little"))
        out.flush()
        os.fsync(out.fileno())
    status = _path(folder, file_id).stat()
    return File(file_id, status.st_size, status.st_mtime_ns, _checksum(_path(folder, file_id), status.st_mtime_ns))


def check(folder: Path, file: File) -> None:
    """Raise Refusal unless the file is the one that was written. Reading a mapped file past its end would crash."""
    try:
        descriptor = os.open(f"{folder}/{file.id}.ptree", os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            status, heading = os.fstat(descriptor), os.read(descriptor, _ALIGNMENT)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unusable(file, f"can't be read ({error.strerror})") from error
    if status.st_size != file.bytes:
        raise unusable(file, f"has {status.st_size:,} bytes, not {file.bytes:,}")
    if heading != _heading(file.id):
        raise unusable(file, "is of another index or another format")
    if status.st_mtime_ns != file.written and _checksum(_path(folder, file.id), status.st_mtime_ns) != file.checksum:
        raise unusable(file, "was changed")


def check_again(folder: Path, file: File) -> None:
    """`check` for a file that has passed before, and so need not be opened while it keeps its size and its time."""
    with suppress(OSError):
        status = os.stat(f"{folder}/{file.id}.ptree")  # noqa: PTH116 (twice in each query, where a Path is dear)
        if (status.st_size, status.st_mtime_ns) == (file.bytes, file.written):
            return
    check(folder, file)


def read(folder: Path, file: File) -> Mapping[str, Words]:
    """The arrays, which are paged in as they are used. Raises Refusal."""
    import numpy as np

    check(folder, file)
    try:
        with _path(folder, file.id).open("rb") as source:
            mapped = mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ)
        contents = json.loads(mapped[-8 - int.from_bytes(mapped[-8:], "little") : -8])
        return {
            name: np.frombuffer(mapped, "<u8", prod(shape), start).reshape(shape)
            for name, (start, shape) in contents.items()
        }
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise unusable(file, "is damaged") from error


def listing(folder: Path) -> set[str]:
    """The ids of the files that are there."""
    return {path.stem for path in folder.glob("*.ptree") if _OWN_NAME.fullmatch(path.name)}


def sweep(folder: Path, kept: Collection[str]) -> None:
    """Remove the files with other ids and, with the last of them, the folder. What can't go now will go later."""
    for file_id in listing(folder).difference(kept):
        with suppress(OSError):
            _path(folder, file_id).unlink()
    with suppress(OSError):
        folder.rmdir()


@lru_cache(maxsize=4096)
def _checksum(path: Path, modified: int) -> int:
    """A copy has another time, so it is read through: once in a process, for as long as its time stays."""
    total = 0
    with path.open("rb") as source:
        while block := source.read(2**20):
            total = zlib.crc32(block, total)
    return total


def _path(folder: Path, file_id: str) -> Path:
    return folder / f"{file_id}.ptree"


def _heading(file_id: str) -> bytes:
    return f"rolap index {FORMAT} {file_id}\n".encode().ljust(_ALIGNMENT)


def unusable(file: File, problem: str) -> Damage:
    return Damage(f"its file {file.id}.ptree {problem}; refresh it")
