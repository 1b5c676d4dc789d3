"""Where results go, and in what form: the terminal, a pager, a pipe or a file."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import click

from rolap.cli.shell.formats import FORMATS, Format
from rolap.explore.grid import Cells, Grid, box
from rolap.explore.text import harmless, width


@dataclass
class Tally:
    """What was printed of a result."""

    rows: int = 0
    is_whole: bool = False
    was_paged: bool = False


@dataclass
class Output:
    mode: str = "box"
    is_interactive: bool = False
    most_rows: int | None = None
    file: Path | None = None
    only_once: bool = False  # the file takes only the next result

    @property
    def format(self) -> Format:
        return FORMATS[self.mode]

    def redirect(self, file: Path | None, only_once: bool = False) -> None:
        if file:
            file.write_text("")
        self.file, self.only_once = file, only_once

    def table(self, grid: Grid) -> Tally:
        tally = Tally()
        rows = self._counted(grid.rows, tally)
        if self.mode != "box":
            tally.was_paged = self.lines(self.format.lines(replace(grid, rows=rows)))
        elif self._has_viewer:
            screen, styled = shutil.get_terminal_size(), not os.environ.get("NO_COLOR")
            first = list(islice(rows, screen.lines))
            # A pager scrolls sideways, so only a table that stays out of it is cut to fit.
            room = screen.columns if len(first) + 4 < screen.lines else None
            tally.was_paged = self._view(box(replace(grid, rows=chain(first, rows)), room, styled), can_wrap=False)
        else:
            self.lines(box(replace(grid, rows=rows)))
        return tally

    def lines(self, lines: Iterable[str]) -> bool:
        """Print lines, and say whether that took a pager. Only a pipe or a file gets control characters as they are."""
        if not self.file and sys.stdout.isatty():
            lines = (harmless(line, keep="\n\t") for line in lines)
        if self._has_viewer:
            return self._view(iter(lines), can_wrap=True)
        with self._opened() as out:
            out.writelines(line + "\n" for line in lines)
        return False

    def text(self, text: object) -> None:
        self.lines(harmless(line, keep="\t") for line in str(text).split("\n"))

    @property
    def _has_viewer(self) -> bool:
        return self.is_interactive and not self.file and sys.stdout.isatty()

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        if self.file:
            file, self.file = self.file, None if self.only_once else self.file
            with file.open("a", encoding="utf-8", newline="") as out:
                yield out
        else:
            yield sys.stdout
            sys.stdout.flush()

    def _view(self, lines: Iterator[str], can_wrap: bool) -> bool:
        screen = shutil.get_terminal_size()
        first = list(islice(lines, screen.lines))
        fits = len(first) < screen.lines and (can_wrap or width(first[0]) <= screen.columns)
        if fits:
            click.echo("".join(line + "\n" for line in first), nl=False)
        else:
            # Quit if it fits, show bold, scroll sideways, leave the last page on the screen, and end on Ctrl-C.
            os.environ.setdefault("LESS", "-FRSXK")
            # The pager takes lines as it needs them, and DuckDB computes rows as they are taken.
            click.echo_via_pager(chain(first[:1], ("\n" + line for line in chain(first[1:], lines))), color=True)
        return not fits

    def _counted(self, rows: Iterable[Cells], tally: Tally) -> Iterator[Cells]:
        for row in rows:
            if self.mode == "box" and tally.rows == self.most_rows:
                return
            tally.rows += 1
            yield row
        tally.is_whole = True
