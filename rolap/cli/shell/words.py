"""The arguments of dot commands."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from rolap.errors import Error, suggestion

Choice = TypeVar("Choice", bound=str)

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""


class ShellError(Error):
    """A dot command can't be done as asked, or a script can't be read."""


def first_word(text: str) -> tuple[str, str]:
    """The first word without its quotes, and the rest as it is. An equals sign may come between them."""
    found = re.match(rf"\s*({_QUOTED}|[^\s=]*)\s*=?\s*", text)
    assert found
    return unquoted(found[1]), text[found.end() :]


def listed(text: str) -> list[str]:
    """Words with their quotes, separated by commas or, if there are none, by spaces."""
    bare = r"[^,\s][^,]*" if "," in re.sub(_QUOTED, "", text) else r"\S+"
    return [word.strip() for word in re.findall(f"{_QUOTED}|{bare}", text)]


def unquoted(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0]) if re.fullmatch(_QUOTED, word) else word


def file_named(word: str) -> Path:
    return Path(os.path.expanduser(unquoted(word)))  # noqa: PTH111 - Path's own raises if ~name is nobody's home


def value(word: str) -> str | None:
    """NULL, or text that DuckDB will read as its column's type."""
    return None if word.upper() == "NULL" else unquoted(word)


def whole_number(word: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,17}", word):
        raise ShellError(f"Give a whole number above zero, not {word!r}.")
    return int(word)


def choose(word: str, choices: Iterable[Choice], what: str) -> Choice:
    for choice in choices:
        if choice == word.lower():
            return choice
    raise ShellError(f"There is no {what} {word!r}.{suggestion(word, choices)}")
