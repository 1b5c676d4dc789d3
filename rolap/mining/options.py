"""The types that an operator's options may be annotated with, and the check of a value against one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

from rolap.errors import MiningError, suggestion
from rolap.quoting import fold, literal

Column = NewType("Column", str)
"""The name of a column of the operator's last input. The operator gets it as it is spelled there."""


@dataclass(frozen=True)
class Within:
    """The bounds of a number, as in `Annotated[int, Within(2, 100)]`."""

    least: float
    most: float = math.inf
    above: bool = False  # `least` itself is too little

    def __contains__(self, value: float) -> bool:
        return self.least <= value <= self.most and not (self.above and value == self.least)

    def __str__(self) -> str:
        low = f"{'above' if self.above else 'at least'} {self.least:,}"
        return low if self.most == math.inf else f"{low} and at most {self.most:,}"


Count = Annotated[int, Within(1, 10**9)]
Few = Annotated[int, Within(1, 1000)]
Positive = Annotated[float, Within(0, above=True)]
Share = Annotated[float, Within(0, 1)]
Seed = Annotated[int, Within(0, 2**32 - 1)]
SEED = 0

_NOUNS = {bool: "boolean", int: "integer", float: "number", str: "text", Column: "column name", Any: "value"}


class Mismatch(Exception):
    """A value is not of the option's type. The message, if any, is a hint."""


def checked(value: Any, kind: Any, columns: Sequence[str]) -> Any:
    """The value as the operator wants it. One item will do for a list. Raises Mismatch."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _first_that_fits(value, parts, columns)
    if origin is Annotated:
        if (number := checked(value, parts[0], columns)) in parts[1]:
            return number
    elif origin is Literal:
        if isinstance(value, str) and fold(value) in parts:
            return fold(value)
        raise Mismatch(suggestion(value, parts) if isinstance(value, str) and len(parts) > 2 else "")
    elif origin is list:
        items = value if isinstance(value, list | tuple) else [value]
        items = [checked(item, parts[0], columns) for item in items]
        return list(dict.fromkeys(items)) if parts[0] is Column else items
    elif origin is dict:
        if isinstance(value, Mapping):
            return {checked(key, parts[0], columns): checked(item, parts[1], columns) for key, item in value.items()}
    elif kind is Column:
        if isinstance(value, str):
            return column_named(value, columns)
    elif kind in (int, float):
        is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool) and not math.isnan(value)
        if is_number and (kind is float or value % 1 == 0):
            return kind(value)
    elif kind is Any or isinstance(value, kind):
        return value
    raise Mismatch


def column_named(name: str, columns: Sequence[str], of: str = "The input") -> Column:
    """A column's name as the table spells it."""
    for column in columns:
        if fold(column) == fold(name):
            return Column(column)
    raise MiningError(f"{of} has no column {name!r}.{suggestion(name, columns)}")


def described(kind: Any) -> str:
    """A type, in a user's words."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(described(part) for part in parts if part is not NoneType)
    if origin is Annotated:
        return f"{described(parts[0])} {parts[1]}"
    if origin is Literal:
        return " or ".join(map(literal, parts))
    if origin is list:
        return f"[{described(parts[0])}, ...]"
    if origin is dict:
        return f"{{{described(parts[0])}: {described(parts[1])}, ...}}"
    return _NOUNS[kind]


def spelled(value: object) -> str:
    """A value, as it would be written in a call."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "NULL" if value is None else literal(value) if isinstance(value, str) else str(value)


def names_columns(kind: Any) -> bool:
    return kind is Column or any(map(names_columns, get_args(kind)))


def _first_that_fits(value: Any, kinds: Sequence[Any], columns: Sequence[str]) -> Any:
    hint = ""
    for kind in kinds:
        try:
            return checked(value, kind, columns)
        except Mismatch as mismatch:
            hint = hint or str(mismatch)
    raise Mismatch(hint)
