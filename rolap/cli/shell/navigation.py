"""The dot commands that move the shell's view of a cube, and that draw results."""

import time
from collections.abc import Callable
from functools import partial
from typing import get_args

from rolap.cli.common import split_commas, tell
from rolap.cli.shell import offers
from rolap.cli.shell.registry import command
from rolap.cli.shell.session import Shell
from rolap.cli.shell.words import ShellError, first_word, listed, unquoted, value, whole_number
from rolap.errors import suggestion
from rolap.explore.charts import ROW_KINDS, Chart, Kind, plot_rows
from rolap.explore.steps import Fork
from rolap.explore.view import View

_FACTS_SHOWN = "20"
_MEMBERS_SEARCHED = 10_000


@command(".cube", "[CUBE]", offers.cubes)
def cube(shell: Shell, name: str) -> None:
    """Start from a cube's grand totals."""
    _go(shell, shell.db.cube(unquoted(name) or (shell.views[-1].star.cube.name if shell.views else None)))


@command(".by", "[LEVEL, ...]", offers.levels)
def by(shell: Shell, levels: str) -> None:
    """Group by these levels."""
    _go(shell, shell.view.by(*map(unquoted, listed(levels))))


@command(".measures", "[MEASURE, ...]", offers.measures)
def measures(shell: Shell, names: str) -> None:
    """Show these measures, named or in SQL."""
    _go(shell, shell.view.measures(*(split_commas(names) if "(" in names else map(unquoted, listed(names)))))


@command(".drill", "[DIMENSION|LEVEL]", offers.dimensions_and_levels)
def drill(shell: Shell, target: str) -> None:
    """Go one level down, or down to a level."""
    _step(shell, shell.view.drill_down, target)


@command(".rollup", "[DIMENSION|LEVEL]", offers.dimensions_and_levels)
def rollup(shell: Shell, target: str) -> None:
    """Go one level up, or up to a level."""
    _step(shell, shell.view.roll_up, target)


@command(".slice", "LEVEL VALUE", offers.levels, "members")
def slice_(shell: Shell, line: str) -> None:
    """Keep one value of a level."""
    level, word = first_word(line)
    _keep(shell, level, [word] if word else [])


@command(".dice", "LEVEL VALUE, ...", offers.levels, "members")
def dice(shell: Shell, line: str) -> None:
    """Keep some values of a level."""
    level, words = first_word(line)
    _keep(shell, level, listed(words))


@command(".top", "[COUNT [MEASURE]]", offers.one_of([]), offers.measures)
def top(shell: Shell, line: str) -> None:
    """Keep the largest groups, or all again."""
    count, measure = first_word(line)
    _go(shell, shell.view.top(whole_number(count) if count else None, unquoted(measure) or None))


@command(".pivot", "[LEVEL [MEASURE]]", offers.levels, offers.measures)
def pivot(shell: Shell, line: str) -> None:
    """Cross-tabulate, with a level across the top."""
    level, measure = first_word(line)
    began = time.perf_counter()
    table = shell.view.pivot(level or None, unquoted(measure) or None, route=shell.route)
    shell.last_query, shell.last_chart = table.sql, table.chart
    _announce(shell, f"{table.measure}, with {', '.join(table.column_levels)} across")
    shell.show(shell.output.format.regrid(table.grid), table.sources, began)


@command(".facts", "[COUNT]")
def facts(shell: Shell, count: str) -> None:
    """Drill through to the fact rows."""
    shell.query(shell.view.facts_sql(limit=whole_number(count or _FACTS_SHOWN)))


@command(".back")
def back(shell: Shell, _: str) -> None:
    """Return to the view before this one."""
    if not shell.views:
        raise ShellError("There is no view to go back from.")
    left = shell.views.pop()
    _go(shell, shell.views.pop() if shell.views else shell.db.cube(left.star.cube.name))


@command(".sql")
def sql(shell: Shell, _: str) -> None:
    """Show the view's SQL."""
    shell.output.text(shell.view.to_sql() + ";")


@command(".bars", "[COLUMN]", offers.measures)
def bars(shell: Shell, column: str) -> None:
    """Draw the last result as bars."""
    shell.output.text(_chart(shell, column).bars())


@command(".tree", "[COLUMN, ...]")
def tree(shell: Shell, labels: str) -> None:
    """Draw it as a tree, by its node and parent."""
    from rolap.explore.trees import Tree

    with shell.rows(shell.require_query()) as (_, grid):
        drawn = Tree.of(grid, list(map(unquoted, listed(labels))))
    shell.output.text(drawn.text())


@command(".plot", "KIND FILE [COLUMN, ...]", offers.one_of(get_args(Kind)), "files")
def plot(shell: Shell, line: str) -> None:
    """Save it as a chart, scatter plot or dendrogram."""
    kind, rest = first_word(line)
    file, column = first_word(rest)
    if not file:
        raise ShellError("Usage: .plot bar|line|heatmap|scatter|dendrogram FILE [COLUMN, ...]")
    path = shell.file_to_write(file)
    if kind in ROW_KINDS:
        with shell.rows(shell.require_query()) as (_, grid):
            plot_rows(grid, kind, list(map(unquoted, listed(column))), path)
    else:
        _chart(shell, column).plot(kind, path)
    tell(f"Saved {file}.")


def _go(shell: Shell, view: View) -> None:
    """Show a view. It becomes the current one only if it runs."""
    _announce(shell, str(view))
    shell.query(view.to_sql())
    shell.views.append(view)
    shell.last_chart = partial(view.chart, route=shell.route)


def _announce(shell: Shell, title: str) -> None:
    if shell.output.is_interactive:
        tell(title, dim=True)


def _step(shell: Shell, take: Callable[[str | None], View], target: str) -> None:
    try:
        view = take(unquoted(target) or None)
    except Fork as fork:
        if not shell.output.is_interactive:
            raise
        from rolap.cli.shell.prompt import ask

        view = take(ask("Which way?", fork.choices))
    _go(shell, view)


def _keep(shell: Shell, level: str, words: list[str]) -> None:
    view, values = shell.view, list(map(value, words))
    if not values:
        raise ShellError(f"Give a value after the level, such as {', '.join(view.members(level, 3)) or 'NULL'}.")
    _go(shell, view.dice({level: values}))
    # A misspelled value only matches nothing, which is easy to take for an answer.
    members = view.members(level, _MEMBERS_SEARCHED) if view.star.level(level).role else []
    for text in values:
        if text is not None and text not in members and 0 < len(members) < _MEMBERS_SEARCHED:
            tell(f"No {level} is spelled {text!r}.{suggestion(text, members)}")


def _chart(shell: Shell, column: str) -> Chart:
    if shell.last_chart:
        return shell.last_chart(unquoted(column) or None)
    with shell.rows(shell.require_query()) as (_, grid):
        return Chart.of(grid, unquoted(column) or None)
