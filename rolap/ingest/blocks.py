"""Passes over a large file's bytes, a block at a time on several cores."""

import hashlib
import mmap
import os
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import pyarrow

T = TypeVar("T")

BLOCK_BYTES = 1 << 24

_LINES_BYTES = 1 << 22
_MOST_THREADS = 8


def checksum(path: Path) -> str:
    """A file's SHA-256. That of a file of several blocks is over its size and their CRCs, which is thrice as fast."""
    size = path.stat().st_size
    if size <= BLOCK_BYTES:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    crcs = map_blocks(path, [*range(0, size, BLOCK_BYTES), size], zlib.crc32)
    return hashlib.sha256(" ".join(map(str, [size, *crcs])).encode()).hexdigest()


def map_blocks(path: Path, boundaries: Iterable[int], work: Callable[[memoryview], T]) -> Iterator[T]:
    """The work's result for each stretch between two boundaries, in order. It should let go of the GIL."""

    def run(block: tuple[int, int]) -> T:
        start, end = block
        page = start - start % mmap.ALLOCATIONGRANULARITY
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), end - page, offset=page, access=mmap.ACCESS_READ)
        return work(memoryview(mapped)[start - page :])

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        try:
            yield from pool.map(run, pairwise(boundaries))
        finally:
            pool.shutdown(cancel_futures=True)


def line_blocks(path: Path, skip: int) -> list[int]:
    """The boundaries of blocks of whole lines, after the first `skip`. There are none if those end in a bare CR."""
    size, starts = path.stat().st_size, []
    with path.open("rb") as file:
        if any(b"\r" in file.readline(_LINES_BYTES).removesuffix(b"\r\n") for _ in range(skip)):
            return []
        while file.tell() < size:
            starts.append(file.tell())
            file.seek(_LINES_BYTES, os.SEEK_CUR)
            file.readline()
    return [*starts, size]


def is_found(pattern: str, data: memoryview) -> bool:
    """Arrow's RE2 takes linear time and lets go of the GIL, but is slow to import."""
    import pyarrow.compute

    return bool(pyarrow.compute.match_substring_regex(as_arrow(data), pattern)[0].as_py())


def as_arrow(data: memoryview) -> pyarrow.Array:
    """The bytes as one string, which is not copied."""
    ends = array("q", [0, len(data)])
    return pyarrow.LargeStringArray.from_buffers(1, pyarrow.py_buffer(ends), pyarrow.py_buffer(data))


def count_lines(path: Path) -> int:
    """The line feeds in a file, and one more if it ends without one."""
    lines, last = 0, b"\n"
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            lines, last = lines + block.count(b"\n"), block[-1:]
    return lines + (last != b"\n")
