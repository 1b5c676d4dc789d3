"""How a function becomes a dot command. To add one, write it in commands.py or navigation.py:

    @command(".count", "TABLE", offers.tables)
    def _count(shell: Shell, table: str) -> None:
        '''Count a table's rows.'''
        shell.query(f"SELECT count(*) FROM {table_sql(unquoted(table))}")

It gets the rest of its line, and its docstring is its help.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rolap.cli.shell.offers import Offers
from rolap.cli.shell.session import Shell

Run = Callable[[Shell, str], None]


@dataclass(frozen=True)
class Command:
    usage: str
    run: Run
    offers: tuple[Offers, ...]


COMMANDS: dict[str, Command] = {}


def command(name: str, usage: str = "", *offers: Offers) -> Callable[[Run], Run]:
    """Optional arguments are in brackets. `offers` are what Tab gives for the first argument, and for the others."""

    def register(run: Run) -> Run:
        COMMANDS[name] = Command(usage, run, offers)
        return run

    return register
