"""A shell's state, and how it runs what it is given."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rolap import Error, QueryError, Source
from rolap.cli.common import explain_error, progress_bar_if_slow, tell, was_interrupted
from rolap.cli.shell.formats import FORMATS
from rolap.cli.shell.output import Output, Tally
from rolap.cli.shell.script import Entry, entries, point
from rolap.cli.shell.subtotals import mark
from rolap.cli.shell.words import ShellError, file_named
from rolap.explore.charts import Chart
from rolap.explore.grid import Grid
from rolap.plan import Route
from rolap.reports import plural
from rolap.result import Result, returns_rows
from rolap.tokens import find, is_query, tokenize

if TYPE_CHECKING:
    from rolap.explore.view import View
    from rolap.warehouse import Warehouse


class Quit(Exception):
    """The user is done."""


@dataclass
class Shell:
    db: Warehouse
    output: Output
    route: Route = "auto"
    timer: bool = False
    last_query: str | None = None
    last_chart: Callable[[str | None], Chart] | None = None  # where more is known than the query tells
    views: list[View] = field(default_factory=list)  # the current view of a cube, after those that led to it
    _reading: list[Path] = field(default_factory=list)

    @property
    def view(self) -> View:
        """The current view of a cube. A warehouse with one cube needs no `.cube` first."""
        if self.views:
            return self.views[-1]
        if (model := self.db.model) and len(model.cubes) > 1:
            raise ShellError(f"Choose a cube first: {' or '.join(f'.cube {name}' for name in model.cubes)}")
        return self.db.cube()

    def run(self, lines: Iterable[str], origin: str | None = None) -> None:
        """Run a script, up to its first error. `origin` names it in that error."""
        try:
            for entry in entries(lines):
                try:
                    self._run(entry)
                except (Error, OSError) as error:
                    if was_interrupted(error) or isinstance(error, BrokenPipeError):
                        raise
                    place = f"{origin}:{entry.line}: " if origin else ""
                    raise ShellError(place + point(explain_error(error), entry)) from error
        except UnicodeError as error:
            raise ShellError(f"{origin or 'The SQL'} is not UTF-8 text. Save it as UTF-8.") from error

    def read(self, file: Path) -> None:
        if file.resolve() in self._reading:
            raise ShellError(f"{file} reads itself.")
        self._reading.append(file.resolve())
        try:
            with file.open(encoding="utf-8-sig") as lines:
                self.run(lines, str(file))
        finally:
            self._reading.pop()

    def query(self, sql: str) -> None:
        """Run a query and print its rows."""
        began = time.perf_counter()
        with self.rows(sql, self.output.mode) as (result, grid):
            self.last_query, self.last_chart = sql, None
            self.show(grid, result.sources, began)

    @contextmanager
    def rows(self, sql: str, mode: str = "box") -> Iterator[tuple[Result, Grid]]:
        """A query's rows. If the form of it that marks subtotals fails, the user's own text decides."""
        with ExitStack() as stack:

            def start(sql: str) -> tuple[Result, Grid]:
                result = self._sql(sql)
                return result, stack.enter_context(FORMATS[mode].grid(result))

            started = None
            if marked := mode == "box" and mark(sql):
                try:
                    result, grid = start(marked.sql)
                    started = result, marked.label(grid)
                except QueryError as error:
                    if was_interrupted(error) or not self._can_retry():
                        raise
            yield started or start(sql)

    def show(self, grid: Grid, sources: list[Source], began: float) -> None:
        started = time.perf_counter()
        tally = self.output.table(grid)
        if self.timer or not tally.is_whole:
            # The time spent reading pages is not the query's.
            self._footer(_count(tally), (started if tally.was_paged else time.perf_counter()) - began, sources)

    def require_query(self) -> str:
        if self.last_query is None:
            raise ShellError("Run a query first.")
        return self.last_query

    def file_to_write(self, word: str) -> Path:
        """The file that a dot command names, unless writing it would destroy an open database."""
        file = file_named(word)
        databases = self.db.sql("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        for own in (Path(path + suffix) for (path,) in databases for suffix in ("", ".wal")):
            if file.exists() and own.exists() and file.samefile(own):
                raise ShellError(f"{file} is the database itself. Name another file.")
        return file

    def _run(self, entry: Entry) -> None:
        if entry.is_command:
            from rolap.cli.shell.commands import run_command

            return run_command(self, entry.text)
        tokens = tokenize(entry.text)
        if is_query(tokens):
            return self.query(entry.text)
        began = time.perf_counter()
        result = self._sql(entry.text)
        if tokens[0].word == "explain" and self.output.mode == "box":
            self.output.text("\n".join(row[-1].rstrip("\n") for row in result.fetchall()))
        elif result.columns == ["status"] and find(tokens[:4], "materialized"):
            tell(result.fetchall()[0][0])
        elif not returns_rows(tokens, result):
            counts = [plural(count, "row") for (count,) in result.fetchall()]
            if self.timer:
                self._footer(
                    " ".join(["Done:", *counts]) if counts else "Done", time.perf_counter() - began, result.sources
                )
        else:
            with self.output.format.grid(result) as grid:
                self.show(grid, result.sources, began)
        return None

    def _sql(self, sql: str) -> Result:
        with progress_bar_if_slow() as progress:
            return self.db.sql(sql, route=self.route, progress=progress)

    def _can_retry(self) -> bool:
        """False once an error has failed the user's transaction."""
        try:
            self.db.sql("SELECT 1").fetchall()
        except QueryError:
            return False
        return True

    def _footer(self, outcome: str, seconds: float, sources: list[Source]) -> None:
        origins = dict.fromkeys("the base tables" if s.kind == "base" else f"{s.kind} {s.name}" for s in sources)
        line = f"{outcome} in {duration(seconds)}{' from ' * bool(origins)}{' and '.join(origins)}"
        tell(line, dim=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def _count(tally: Tally) -> str:
    return plural(tally.rows, "row") if tally.is_whole else f"The first {plural(tally.rows, 'row')}"
