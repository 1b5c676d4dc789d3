"""Columns' names: when two are the same, their words, and lists of them in SQL."""

import re
import unicodedata
from collections.abc import Iterable

from rolap.quoting import quote

_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def plain_name(name: str) -> str:
    """A column's name without the stray spaces and invisible marks that spreadsheets leave."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "").split())


def name_key(name: str) -> str:
    """Names with the same key are the same column."""
    return plain_name(name).casefold()


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The name as it is spelled among others. A space may stand for an underscore."""
    names = list(names)
    for key in (str, name_key, lambda name: name_key(name).replace(" ", "_")):
        if found := [other for other in names if key(other) == key(name)]:
            return found[0]
    return None


def words(name: str) -> tuple[str, ...]:
    """A name's words in lower case, whether underscores, spaces or capitals part them."""
    return tuple(word.lower() for word in _BOUNDARY.split(name) if word)


def column_list(names: Iterable[str]) -> str:
    """Columns as SQL, between commas."""
    return ", ".join(map(quote, names))


def all_present(names: Iterable[str]) -> str:
    """The condition that none of the columns is NULL."""
    return " AND ".join(f"{quote(name)} IS NOT NULL" for name in names)
