"""`rolap shell`: SQL and dot commands, from a prompt, the command line, files or a pipe."""

import io
import sys
from contextlib import suppress
from pathlib import Path

import click

import rolap
from rolap.cli.common import open_warehouse, tell, warehouse_argument
from rolap.cli.shell.formats import FORMATS
from rolap.cli.shell.output import Output
from rolap.cli.shell.session import Quit, Shell


@click.command()
@warehouse_argument
@click.option("-c", "--command", "commands", multiple=True, metavar="SQL", help="Run SQL or a dot command, and exit.")
@click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Run a file, before any -c, and exit.",
)
@click.option("--format", "mode", type=click.Choice(list(FORMATS)), default="box", help="How to print results.")
@click.option("--read-only", is_flag=True, help="Refuse writes, and let other readers open DB too.")
def shell(
    path: Path, wait: float, commands: tuple[str, ...], files: tuple[Path, ...], mode: str, read_only: bool
) -> None:
    """Run SQL at a prompt, or from -c, -f or stdin.

    DB is created if there is none; :memory: keeps nothing. Without a prompt, the first error stops the run.
    -c and -f may be repeated. A file is UTF-8, and - is stdin.

    \b
      rolap shell grocery.duckdb -c "SELECT count(*) FROM sales" --format csv
      rolap shell grocery.duckdb -f sql/07_cube.sql
    """
    for stream, encoding in (sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8"):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding=encoding)
    is_new = str(path) != ":memory:" and not path.expanduser().exists()
    with open_warehouse(path, wait, read_only, must_exist=False) as db, suppress(Quit):
        if is_new:
            tell(f"Created {path}.")
        if not (commands or files) and sys.stdin.isatty():
            return interact(db, path, mode)
        session = Shell(db, Output(mode))
        for file in files or ([] if commands else [Path("-")]):
            if str(file) == "-":
                session.run(sys.stdin, "stdin")
            else:
                session.read(file)
        for command in commands:
            session.run(io.StringIO(command))
    return None


def interact(db: "rolap.Warehouse", path: Path, mode: str = "box") -> None:
    from rolap.cli.shell.prompt import converse  # prompt-toolkit is slow to import

    with suppress(Quit):
        converse(Shell(db, Output(mode, is_interactive=True), timer=True), path.stem.strip(":"))
