"""What names suggest, by the conventions of warehouse design. A name proposes; the data decides."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from rolap.ingest.inference.tables import Table
from rolap.ingest.names import words

_KEY_WORDS = {"id", "key", "sk", "pk", "fk", "code", "cd", "no", "nr", "nbr", "num", "number", "uuid", "guid", "ref"}
_TABLE_WORDS = {"dim", "dimension", "d", "fact", "fct", "f", "tbl", "lookup", "lkp", "lu"}
_PERIOD_WORDS = {"year", "half", "semester", "quarter", "qtr", "period", "month", "week", "day", "hour", "minute"}

# `custkey` and `storeid` end in a key word. `turkey` and `amountpaid` only seem to.
_GLUED_KEY = re.compile(r"(.{2,})(key|id|code|number)")
_ORDINARY_WORD = re.compile(r".*(turkey|whiskey|hockey|paid|valid|void|bid|liquid|fluid|solid|acid|grid|hybrid)")


@dataclass(frozen=True)
class Name:
    """What a column's name says. `ss_sold_date_sk` has the words sold and date, and is marked as a key."""

    words: tuple[str, ...]
    marked: bool

    @cached_property
    def stem(self) -> str:
        """The words in a form that compares across styles: `OrderLines` and `order_line` have one stem."""
        return "".join(map(singular, self.words))


@lru_cache(maxsize=4096)
def singular(word: str) -> str:
    """An English plural's singular, near enough to compare by: both `boxes` and `box` give `box`."""
    return re.sub(r"(?<=..)(?:(?<=[sxz])es?|(?<=[cs]h)es?|(?<![su])s)$", "", re.sub(r"(?<=..)ies?$", "y", word))


@lru_cache(maxsize=1024)
def table_stem(name: str) -> str:
    """What a table holds: `market` for `DimMarkets`."""
    parts = words(name)
    return "".join(map(singular, [word for word in parts if word not in _TABLE_WORDS] or parts))


def column_names(table: Table) -> dict[str, Name]:
    """What each of a table's columns is called, less any tag that they all start with, such as `lo_`."""
    split = {column: words(column) for column in table.columns}
    tags = {parts[0] if len(parts) > 1 else "" for parts in split.values()}
    tag = tags.pop() if len(tags) == 1 and len(split) > 1 else ""
    tagged = 0 < len(tag) <= 3 and singular(tag) != table_stem(table.name)
    return {column: _name(parts[1:] if tagged else parts) for column, parts in split.items()}


def _name(parts: tuple[str, ...]) -> Name:
    if not parts:
        return Name((), marked=False)
    if parts[-1] in _KEY_WORDS:
        return Name(parts[:-1], marked=True)
    if parts[0] in ("id", "fk", "pk", "sk"):
        return Name(parts[1:], marked=True)
    if (glued := _GLUED_KEY.fullmatch(parts[-1])) and not _ORDINARY_WORD.fullmatch(parts[-1]):
        return Name((*parts[:-1], glued[1]), marked=True)
    return Name(parts, marked=False)


def abbreviates(short: str, full: str) -> bool:
    """Whether `short` is `full` with letters left out, as `cust` and `cstmr` are `customer`."""
    letters = iter(full)
    return len(short) >= 3 and short[0] == full[:1] and all(letter in letters for letter in short)


def is_period(name: Name) -> bool:
    """Whether a column is called just `year`, `month_no` or the like."""
    return len(name.words) == 1 and name.words[0] in _PERIOD_WORDS


def mentions_period(column: str) -> bool:
    """Whether a column is called something like `month`, `WeekOfYear` or `monthnum`."""
    return any(word.startswith(period) for word in words(column) for period in _PERIOD_WORDS)


def unused(name: str, taken: set[str]) -> str:
    """The name, numbered if it is taken in any case. It is then added to `taken`."""
    candidate, number = name, 1
    while candidate.lower() in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate.lower())
    return candidate
