"""Writes the two reference pages from the code: `python -m docs.generate`. A test checks that they are current."""

import inspect
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import MISSING
from pathlib import Path

import click

from rolap.cli import main
from rolap.mining.fuzzy import SCALARS
from rolap.mining.options import described, spelled
from rolap.mining.registry import Operator, operators

FOLDER = Path(__file__).parent
MARK = "<!-- `python -m docs.generate` writes the rest of this page. -->\n"

_SHARED = ("features", "exclude", "id", "categorical", "target", "class_weight", "partition_by", "prefix", "seed")


def pages() -> dict[Path, str]:
    """Each page keeps its own text up to the mark."""
    sections = {"cli.md": _commands(), "functions.md": _functions()}
    return {
        FOLDER / name: (FOLDER / name).read_text().partition(MARK)[0] + MARK + "".join(f"\n{p}\n" for p in paragraphs)
        for name, paragraphs in sections.items()
    }


def _commands() -> Iterable[str]:
    root = click.Context(main, info_name="rolap")
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        context = click.Context(command, root, info_name=name)
        text, _, examples = inspect.cleandoc(command.help).partition("\b\n")
        usage = " ".join(["rolap", name, *command.collect_usage_pieces(context)])
        lines = "".join(f"$ {line}\n" for line in [usage, *textwrap.dedent(examples).splitlines()])
        yield from (f"## rolap {name}", f"```console\n{lines}```", text.strip())
        options = [given for given in command.params if isinstance(given, click.Option) and given.name != "wait"]
        records = [option.get_help_record(context) for option in options]
        if rows := [(f"`{names}`", " ".join(effect.split())) for names, effect in records]:
            yield _table(("Option", "Effect"), rows)


def _functions() -> Iterable[str]:
    yield _table(("Function", "What it gives"), map(_summary, _sorted_operators()))
    for operator in _sorted_operators():
        yield from (f"## {operator.name}", _signature(operator.signature), operator.manual)
        rows = [
            (f"`{name}`", described(option.kind), "required" if option.default is MISSING else spelled(option.default))
            for name, option in operator.options.items()
            if name not in _SHARED
        ]
        if rows:
            yield _table(("Option", "Takes", "Default"), rows)
    yield "## Scalar functions"
    yield _table(("Function", "What it gives"), ((f"`{f.signature}`", f.summary) for f in SCALARS.values()))


def _sorted_operators() -> list[Operator]:
    return [operator for _, operator in sorted(operators().items())]


def _summary(operator: Operator) -> tuple[str, str]:
    return f"[`{operator.name}`](#{operator.name})", operator.summary


def _signature(text: str) -> str:
    glued = textwrap.fill(text.replace(" := ", "\0:=\0"), 110, subsequent_indent="    ", break_on_hyphens=False)
    return "```text\n" + glued.replace("\0", " ") + "\n```"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
