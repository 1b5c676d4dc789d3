"""The dot commands, but for those of navigation.py. registry.py says how to add one."""

from typing import get_args

from rolap.cli.common import tell
from rolap.cli.shell import navigation, offers  # noqa: F401 - navigation registers its commands
from rolap.cli.shell.formats import FORMATS
from rolap.cli.shell.offers import relations
from rolap.cli.shell.registry import COMMANDS, command
from rolap.cli.shell.session import Quit, Shell
from rolap.cli.shell.words import ShellError, choose, file_named, whole_number
from rolap.errors import suggestion
from rolap.explore.grid import Grid
from rolap.plan import Route

__all__ = ["COMMANDS", "run_command"]

ROUTES: tuple[Route, ...] = get_args(Route)


def run_command(shell: Shell, line: str) -> None:
    name, rest = [*line.removesuffix(";").split(maxsplit=1), ""][:2]
    begun = [name] if name in COMMANDS else [known for known in COMMANDS if known.startswith(name.lower())]
    if len(begun) != 1:
        hint = f" It could be {' or '.join(begun)}." if 1 < len(begun) < 5 else suggestion(name, COMMANDS)
        raise ShellError(f"There is no command {name}.{hint} .help lists them.")
    found = COMMANDS[begun[0]]
    if (rest and not found.usage) or (not rest and found.usage[:1] not in ("", "[")):
        raise ShellError(f"Usage: {begun[0]} {found.usage}")
    found.run(shell, rest.strip())


@command(".tables", "[PATTERN]", offers.tables)
def _tables(shell: Shell, pattern: str) -> None:
    """List the tables and views."""
    rows = [(name, kind, str(width)) for name, kind, width, _ in relations(shell, pattern)]
    shell.output.table(shell.output.format.regrid(Grid(["name", "kind", "columns"], [False, False, True], rows)))


@command(".schema", "[PATTERN]", offers.tables)
def _schema(shell: Shell, pattern: str) -> None:
    """Show the SQL that creates them."""
    found = relations(shell, pattern)
    if pattern and not found:
        raise ShellError(f"No table matches {pattern}.{suggestion(pattern, (row[0] for row in relations(shell)))}")
    shell.output.text("\n".join(row[-1].rstrip() for row in found))


@command(".cubes")
def _cubes(shell: Shell, _: str) -> None:
    """List the cubes, their joins and measures."""
    from rolap.cli.status import describe_cubes

    shell.output.text(describe_cubes(shell.db.status()))


@command(".aggregates")
def _aggregates(shell: Shell, _: str) -> None:
    """List the aggregates, and how fresh they are."""
    from rolap.cli.status import describe_aggregates

    shell.output.text(describe_aggregates(shell.db.status()))


@command(".why")
def _why(shell: Shell, _: str) -> None:
    """Explain the source of the last query."""
    shell.output.text(shell.db.explain(shell.require_query(), route=shell.route))


@command(".route", f"[{'|'.join(ROUTES)}]", offers.one_of(ROUTES))
def _route(shell: Shell, route: str) -> None:
    """Try only one kind of source."""
    if route:
        shell.route = choose(route, ROUTES, "route")
    else:
        tell(f"The route is {shell.route}.")


@command(".mode", "[MODE]", offers.one_of(FORMATS))
def _mode(shell: Shell, mode: str) -> None:
    """Print as box, csv, json or another mode."""
    if mode:
        duckdb_names = {"duckbox": "box", "tabs": "tsv", "jsonlines": "jsonl"}
        shell.output.mode = choose(duckdb_names.get(mode, mode), FORMATS, "mode")
    else:
        tell(f"The mode is {shell.output.mode}.")


@command(".timer", "on|off", offers.one_of(["on", "off"]))
def _timer(shell: Shell, switch: str) -> None:
    """Give rows, time and source of each result."""
    shell.timer = choose(switch, ["on", "off"], "setting") == "on"


@command(".maxrows", "[COUNT]")
def _maxrows(shell: Shell, count: str) -> None:
    """Show at most so many rows of a box; -1 for all."""
    if count:
        shell.output.most_rows = None if count == "-1" else whole_number(count)
    else:
        tell(f"A box shows {shell.output.most_rows or 'all its'} rows.")


@command(".read", "FILE", "files")
def _read(shell: Shell, file: str) -> None:
    """Run a file of SQL and dot commands."""
    shell.read(file_named(file))


@command(".output", "[FILE]", "files")
def _output(shell: Shell, file: str) -> None:
    """Send results to a file, or back to the screen."""
    shell.output.redirect(shell.file_to_write(file) if file not in ("", "stdout") else None)


@command(".once", "FILE", "files")
def _once(shell: Shell, file: str) -> None:
    """Send the next result to a file."""
    shell.output.redirect(shell.file_to_write(file), only_once=True)


@command(".help", "[WORD]")
def _help(shell: Shell, word: str) -> None:
    """List the commands."""
    listed = sorted(COMMANDS.items(), key=lambda item: item[1].run.__module__)
    lines = [f"{f'{name} {known.usage}':<36}{known.run.__doc__}" for name, known in listed]
    shell.output.text("\n".join([line for line in lines if word.lower() in line.lower()] or lines))


@command(".exit")
@command(".quit")
def _quit(shell: Shell, _: str) -> None:
    """Leave. So does Ctrl-D."""
    raise Quit
