"""Timing rolap beside plain DuckDB, in one process and on copies of one file, with every answer checked."""

import argparse
import math
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TypeVar

import duckdb

import rolap
from benchmarks import ssb_data, ssb_queries

SSB_MODEL = Path(__file__).parents[1] / "schemas" / "ssb.toml"

T = TypeVar("T")
Rows = list[tuple]


@dataclass(frozen=True)
class Timing:
    name: str
    theirs: float  # seconds
    ours: float
    source: str = ""
    back_to_back: float | None = None  # the ratio when each side makes its runs in a row, with the CPU's caches warm

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass(frozen=True)
class Pair:
    """A warehouse, and plain DuckDB on the same data."""

    db: rolap.Warehouse
    duck: duckdb.DuckDBPyConnection

    def repeated(self, name: str, sql: str, runs: int = 5) -> Timing:
        """The medians of alternating runs of one statement, after a run to warm both up."""
        return self.each_once(name, [sql] * (runs + 1))

    def both_ways(self, name: str, sql: str, runs: int = 3) -> Timing:
        """`repeated`, and also each side's runs in a row. DuckDB's scans empty the caches before an alternating run."""
        timing = self.repeated(name, sql, runs)
        theirs = statistics.median(timed(lambda: self.duck.execute(sql).fetchall())[0] for _ in range(runs))
        ours = statistics.median(timed(lambda: self.db.sql(sql).fetchall())[0] for _ in range(2 * runs + 1))
        return replace(timing, back_to_back=theirs / ours)

    def each_once(self, name: str, statements: Sequence[str]) -> Timing:
        """The medians over the statements, each run once on each side. The first only warms up, unless it is alone."""
        theirs, ours = [], []
        for sql in statements:
            their_seconds, expected = timed(lambda sql=sql: self.duck.execute(sql).fetchall())
            our_seconds, (result, found) = timed(lambda sql=sql: (result := self.db.sql(sql), result.fetchall()))
            check(name, expected, found)
            theirs.append(their_seconds)
            ours.append(our_seconds)
        source = ", ".join(source.name for source in result.sources)
        return Timing(name, statistics.median(theirs[1:] or theirs), statistics.median(ours[1:] or ours), source)

    def write(self, sql: str) -> None:
        self.db.sql(sql)
        self.duck.execute(sql)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    value = work()
    return time.perf_counter() - began, value


def check(name: str, expected: Rows, found: Rows) -> None:
    """Rows are compared as bags, since the queries' ORDER BY leaves ties. Floats may differ by rounding."""

    def ordered(rows: Rows) -> Rows:
        return sorted(rows, key=lambda row: [repr(value) for value in row if not isinstance(value, float)])

    def same(left: object, right: object) -> bool:
        return math.isclose(left, right) if isinstance(left, float) and isinstance(right, float) else left == right

    pairs = zip(ordered(expected), ordered(found), strict=False)
    if len(expected) != len(found) or not all(all(map(same, left, right)) for left, right in pairs):
        raise AssertionError(f"{name}: rolap's answer is not DuckDB's")


def report(title: str, timings: Iterable[Timing], peer: str = "DuckDB") -> None:
    """A Markdown table, with the geometric mean of the ratios."""
    print(f"\n### {title}\n\n| Query | {peer}, ms | rolap, ms | Ratio | Source |\n|---|---:|---:|---:|---|")
    ratios, in_a_row = [], []
    for timing in timings:
        times = f"{timing.theirs * 1000:,.1f} | {timing.ours * 1000:,.2f}"
        print(f"| {timing.name} | {times} | {timing.ratio:,.1f} | {timing.source} |", flush=True)
        ratios.append(timing.ratio)
        in_a_row += [timing.back_to_back] if timing.back_to_back else []
    print(f"| **Geometric mean** | | | **{statistics.geometric_mean(ratios):,.1f}** | |")
    if in_a_row:
        print(f"\nWith each side's runs back to back: {statistics.geometric_mean(in_a_row):,.1f}")


def unseen_queries(count: int, seed: int = 1) -> dict[str, list[str]]:
    """For each of the 13 shapes, statements that all differ, from each other and from the standard one."""
    draw, found = Random(seed), {name: {} for name in ssb_queries.standard()}
    while any(len(statements) < count for statements in found.values()):
        for name, sql in ssb_queries.fresh(draw).items():
            found[name][sql] = None
    return {name: list(statements)[:count] for name, statements in found.items()}


def ssb_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=10, help="the scale factor to generate (default 10)")
    parser.add_argument("--data", type=Path, help="where to keep the generated file; if it is there, it is used")
    return parser


@contextmanager
def ssb_pair(arguments: argparse.Namespace, writes: bool = False) -> Iterator[Pair]:
    """The data is never changed: rolap gets a copy, and so does DuckDB if the benchmark `writes`."""
    with TemporaryDirectory() as folder:
        data = arguments.data or Path(folder, "generated.duckdb")
        if not data.exists():
            ssb_data.generate(data, arguments.scale)
        theirs = shutil.copy(data, Path(folder, "theirs.duckdb")) if writes else data
        with (
            rolap.connect(shutil.copy(data, Path(folder, "ours.duckdb"))) as db,
            duckdb.connect(theirs, read_only=not writes) as duck,
        ):
            duck.execute("SET enable_progress_bar = false")
            db.define(SSB_MODEL)
            yield Pair(db, duck)
