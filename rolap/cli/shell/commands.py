"""The dot commands. Each takes the shell and the rest of its line; its docstring is its help."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import get_args

from rolap.cli.common import tell
from rolap.cli.shell import navigation
from rolap.cli.shell.formats import FORMATS
from rolap.cli.shell.session import Quit, Shell
from rolap.cli.shell.words import ShellError, choose, file_named, unquoted, whole_number
from rolap.errors import suggestion
from rolap.explore.grid import Grid
from rolap.plan import Route
from rolap.quoting import fold

ROUTES: tuple[Route, ...] = get_args(Route)

_RELATIONS = """
    SELECT CASE WHEN database_name NOT IN (current_database(), 'temp') THEN database_name || '.' || schema_name || '.'
                WHEN schema_name <> 'main' THEN schema_name || '.' ELSE '' END || name AS label, kind, width, sql
    FROM (SELECT database_name, schema_name, table_name AS name, 'table' AS kind, column_count AS width, sql
          FROM duckdb_tables()
          UNION ALL
          SELECT database_name, schema_name, view_name, 'view', column_count, sql FROM duckdb_views()
          WHERE NOT internal)
    WHERE schema_name <> '_rolap' ORDER BY label"""


@dataclass(frozen=True)
class Command:
    usage: str
    run: Callable[[Shell, str], None]


def run_command(shell: Shell, line: str) -> None:
    name, rest = [*line.removesuffix(";").split(maxsplit=1), ""][:2]
    begun = [name] if name in COMMANDS else [known for known in COMMANDS if known.startswith(name.lower())]
    if len(begun) != 1:
        hint = f" It could be {' or '.join(begun)}." if 1 < len(begun) < 5 else suggestion(name, COMMANDS)
        raise ShellError(f"There is no command {name}.{hint} .help lists them.")
    command = COMMANDS[begun[0]]
    if (rest and not command.usage) or (not rest and command.usage[:1] not in ("", "[")):
        raise ShellError(f"Usage: {begun[0]} {command.usage}")
    command.run(shell, rest.strip())


def relations(shell: Shell, pattern: str = "") -> list[tuple[str, str, int, str]]:
    """The name, kind, number of columns and SQL of the user's tables and views. `%` and `*` match anything."""
    wanted = fold(unquoted(pattern) or "*").replace("%", "*")
    return [row for row in shell.db.sql(_RELATIONS).fetchall() if fnmatchcase(fold(row[0]), wanted)]


def _tables(shell: Shell, pattern: str) -> None:
    """List the tables and views."""
    rows = [(name, kind, str(width)) for name, kind, width, _ in relations(shell, pattern)]
    shell.output.table(shell.output.respell(Grid(["name", "kind", "columns"], [False, False, True], rows)))


def _schema(shell: Shell, pattern: str) -> None:
    """Show the SQL that creates them."""
    found = relations(shell, pattern)
    if pattern and not found:
        raise ShellError(f"No table matches {pattern}.{suggestion(pattern, (row[0] for row in relations(shell)))}")
    shell.output.text("\n".join(row[-1].rstrip() for row in found))


def _cubes(shell: Shell, _: str) -> None:
    """List the cubes, their joins and measures."""
    from rolap.cli.status import describe_cubes

    shell.output.text(describe_cubes(shell.db.status()))


def _aggregates(shell: Shell, _: str) -> None:
    """List the aggregates, and how fresh they are."""
    from rolap.cli.status import describe_aggregates

    shell.output.text(describe_aggregates(shell.db.status()))


def _why(shell: Shell, _: str) -> None:
    """Explain the source of the last query."""
    shell.output.text(shell.db.explain(shell.require_query(), route=shell.route))


def _route(shell: Shell, route: str) -> None:
    """Try only one kind of source."""
    if route:
        shell.route = choose(route, ROUTES, "route")
    else:
        tell(f"The route is {shell.route}.")


def _mode(shell: Shell, mode: str) -> None:
    """Print as box, csv, json or another mode."""
    if mode:
        duckdb_names = {"duckbox": "box", "tabs": "tsv", "jsonlines": "jsonl"}
        shell.output.mode = choose(duckdb_names.get(mode, mode), FORMATS, "mode")
    else:
        tell(f"The mode is {shell.output.mode}.")


def _timer(shell: Shell, switch: str) -> None:
    """Give rows, time and source of each result."""
    shell.timer = choose(switch, ["on", "off"], "setting") == "on"


def _maxrows(shell: Shell, count: str) -> None:
    """Show at most so many rows of a box; -1 for all."""
    if count:
        shell.output.most_rows = None if count == "-1" else whole_number(count)
    else:
        tell(f"A box shows {shell.output.most_rows or 'all its'} rows.")


def _read(shell: Shell, file: str) -> None:
    """Run a file of SQL and dot commands."""
    shell.read(file_named(file))


def _output(shell: Shell, file: str) -> None:
    """Send results to a file, or back to the screen."""
    shell.output.redirect(shell.file_to_write(file) if file not in ("", "stdout") else None)


def _once(shell: Shell, file: str) -> None:
    """Send the next result to a file."""
    shell.output.redirect(shell.file_to_write(file), only_once=True)


def _help(shell: Shell, word: str) -> None:
    """List the commands."""
    lines = [f"{f'{name} {command.usage}':<36}{command.run.__doc__}" for name, command in COMMANDS.items()]
    shell.output.text("\n".join([line for line in lines if word.lower() in line.lower()] or lines))


def _quit(shell: Shell, _: str) -> None:
    """Leave. So does Ctrl-D."""
    raise Quit


COMMANDS = {
    ".tables": Command("[PATTERN]", _tables),
    ".schema": Command("[PATTERN]", _schema),
    ".cubes": Command("", _cubes),
    ".aggregates": Command("", _aggregates),
    ".why": Command("", _why),
    ".route": Command(f"[{'|'.join(ROUTES)}]", _route),
    ".mode": Command("[MODE]", _mode),
    ".timer": Command("on|off", _timer),
    ".maxrows": Command("[COUNT]", _maxrows),
    ".read": Command("FILE", _read),
    ".output": Command("[FILE]", _output),
    ".once": Command("FILE", _once),
    ".cube": Command("[CUBE]", navigation.cube),
    ".by": Command("[LEVEL, ...]", navigation.by),
    ".measures": Command("[MEASURE, ...]", navigation.measures),
    ".drill": Command("[DIMENSION|LEVEL]", navigation.drill),
    ".rollup": Command("[DIMENSION|LEVEL]", navigation.rollup),
    ".slice": Command("LEVEL VALUE", navigation.slice_),
    ".dice": Command("LEVEL VALUE, ...", navigation.dice),
    ".top": Command("[COUNT [MEASURE]]", navigation.top),
    ".pivot": Command("[LEVEL [MEASURE]]", navigation.pivot),
    ".facts": Command("[COUNT]", navigation.facts),
    ".back": Command("", navigation.back),
    ".sql": Command("", navigation.sql),
    ".bars": Command("[COLUMN]", navigation.bars),
    ".tree": Command("[COLUMN, ...]", navigation.tree),
    ".plot": Command("KIND FILE [COLUMN, ...]", navigation.plot),
    ".help": Command("[WORD]", _help),
    ".quit": Command("", _quit),
    ".exit": Command("", _quit),
}
