"""The values that a model is made of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from rolap.quoting import fold


@dataclass(frozen=True)
class Link:
    """A `joins.name` entry: its owner's columns `on` hold the key of `dimension`."""

    name: str
    dimension: str
    on: tuple[str, ...]


@dataclass(frozen=True)
class Dimension:
    """A table that describes facts. `table` is `name` or `schema.name`, unquoted; hierarchies run coarse to fine."""

    name: str
    table: str
    key: tuple[str, ...]
    hierarchies: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    joins: tuple[Link, ...] = ()


@dataclass(frozen=True)
class Cube:
    """A fact table, its joins, and its measures as SQL. `fact` is `name` or `schema.name`, unquoted."""

    name: str
    fact: str
    joins: tuple[Link, ...] = ()
    measures: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Role:
    """A dimension as one cube reaches it. `on` names columns of the parent's table, or of the fact table."""

    name: str
    dimension: Dimension
    on: tuple[str, ...]
    parent: Role | None = None


@dataclass(frozen=True, eq=False)
class Level:
    """A column to group by: one of a role's, or with no role, one of the fact table's.

    A table and a hierarchy may spell one column in different cases, so levels compare as DuckDB's names do.
    """

    role: Role | None
    column: str

    def __str__(self) -> str:
        return f"{self.role.name}.{self.column}" if self.role else self.column

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Level) and (self.role, fold(self.column)) == (other.role, fold(other.column))

    def __hash__(self) -> int:
        return hash((self.role, fold(self.column)))
