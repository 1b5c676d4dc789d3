"""The `rolap` command. Exit status: 0 done, 1 failed, 2 wrong usage, 130 interrupted."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from rolap.cli.common import explain_error, tell, was_interrupted
from rolap.errors import Error

# Each command, and the module that has a function of its name. A run imports only its own.
_COMMANDS = {
    "demo": "rolap.cli.demo",
    "shell": "rolap.cli.shell",
    "load": "rolap.cli.load",
    "define": "rolap.cli.aggregates",
    "materialize": "rolap.cli.aggregates",
    "index": "rolap.cli.index",
    "refresh": "rolap.cli.aggregates",
    "status": "rolap.cli.status",
    "verify": "rolap.cli.aggregates",
    "drop": "rolap.cli.aggregates",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(_COMMANDS[cmd_name]), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        # Imports make many objects and no garbage. Searching them for some, then and at exit, takes 35 ms.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has what it wanted. Python flushes once more at exit, and must find a way open.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (KeyboardInterrupt, Exception) as error:
            if was_interrupted(error):
                tell("Interrupted.")
                sys.exit(130)
            if isinstance(error, Error | OSError):
                tell(explain_error(error))
                sys.exit(1)
            raise


@click.group(cls=_Commands, name="rolap", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rolap")
def main() -> None:
    """Relational OLAP over DuckDB: the same answer, never stale, many times sooner.

    New here? Try `rolap demo`.
    """
