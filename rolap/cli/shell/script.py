"""What the user typed or saved, as statements and dot commands, and errors that point back into it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rolap.tokens import split, tokenize

# How DuckDB ends a message: an excerpt of a line, and carets under it.
_POINTER = re.compile(r"\n\nLINE (?P<number>\d+): (?P<excerpt>.*)\n(?P<carets> *\^+)\s*$")


@dataclass(frozen=True)
class Entry:
    """A statement without its semicolon, or a dot command, and the line where it starts."""

    text: str
    line: int = 1

    @property
    def is_command(self) -> bool:
        return self.text.startswith(".") and "\n" not in self.text  # or it would take the next lines for arguments


def entries(lines: Iterable[str]) -> Iterator[Entry]:
    """Each entry as soon as its last line has come, so that a program can hold a conversation through a pipe."""
    pending: list[str] = []
    first = 1
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(".") and is_complete("".join(pending)):
            yield from _statements("".join(pending), first)
            yield Entry(line.strip(), number)
        else:
            pending.append(line)
            if not (line.rstrip().endswith(";") and is_complete("".join(pending))):
                continue
            yield from _statements("".join(pending), first)
        pending, first = [], number + 1
    yield from _statements("".join(pending), first)


def is_complete(sql: str) -> bool:
    """Whether no statement, string or comment is left open."""
    tokens = tokenize(f";{sql}\n;")  # an open string or comment swallows the last semicolon
    return tokens[-1].start == len(sql) + 2 and tokens[-2].text == ";"


def point(message: str, entry: Entry) -> str:
    """An error message whose pointer counts the user's lines. A pointer at SQL that they didn't write is left out."""
    found = _POINTER.search(message)
    if not found:
        return message
    excerpt = found["excerpt"].removeprefix("...").removesuffix("...").strip()
    places = [at for at, line in enumerate(entry.text.split("\n")) if excerpt in line]
    if not places:
        return message[: found.start()]
    # Reading a result wraps its query in a few lines, so DuckDB's number may be too high but not too low.
    place = max((at for at in places if at < int(found["number"])), default=places[0])
    label = f"LINE {entry.line + place}: "
    carets = " " * len(label) + found["carets"][len(f"LINE {found['number']}: ") :]
    return f"{message[: found.start()]}\n\n{label}{found['excerpt']}\n{carets}"


def _statements(script: str, line: int) -> Iterator[Entry]:
    counted = 0
    for tokens in filter(None, split(tokenize(script), ";", nested=True)):
        line += script.count("\n", counted, tokens[0].start)
        counted = tokens[0].start
        yield Entry(script[counted : tokens[-1].end], line)
