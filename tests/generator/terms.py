"""Typed pieces of SQL, from which views and queries are put together."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, auto
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")

# A term writes a column as @role.column, and leaves its spelling to the FROM clause that is drawn later.
REFERENCE = re.compile(r"@(\w+)\.(\w+)")


class Kind(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    HUGE = auto()  # integers that overflow 64 bits when added, and lose digits as doubles
    DOUBLE = auto()  # stored doubles, among them 0.0 and -0.0, which are one group
    ROUNDED = auto()  # computed doubles: nothing may sort, filter or group by their last digits
    TEXT = auto()
    NOCASE = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Term:
    """An expression, with values that are worth comparing it to."""

    sql: str
    kind: Kind
    values: tuple[Any, ...] = ()
    truncates: "tuple[Term, str] | None" = None  # the date or timestamp that this is a bucket of, and the unit

    @property
    def is_exact_number(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.HUGE)


def roles_in(texts: Iterable[str]) -> set[str]:
    return {role for text in texts for role, _ in REFERENCE.findall(text)}


def literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case float():
            return f"'{value}'::DOUBLE"  # a bare -0.0 is a decimal, and loses its sign
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
    return str(value)


def chance(rng: Random, probability: float) -> bool:
    return rng.random() < probability


def some(rng: Random, items: Iterable[T], least: int, most: int) -> list[T]:
    """Between `least` and `most` different items, or as many as there are."""
    different = list(dict.fromkeys(items))
    return rng.sample(different, min(rng.randint(least, most), len(different)))
