"""A cube's levels, measures and joins as SQL that a person would write."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import duckdb

from rolap.errors import ModelError, suggestion
from rolap.model import Cube, Level, Model, Role
from rolap.quoting import fold, literal, quote
from rolap.tokens import tokenize


class Measure(NamedTuple):
    name: str
    sql: str


class Filter(NamedTuple):
    """Keeps the facts whose level has one of these values."""

    level: Level
    values: tuple[object, ...]


@dataclass(frozen=True, eq=False)
class Star:
    model: Model
    cube: Cube
    columns: Mapping[str, Sequence[str] | None]  # by the model's names for tables

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return self.model.roles(self.cube)

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        """Every column of every role, and then the fact table's."""
        tables = [*((role, role.dimension.table) for role in self.roles), (None, self.cube.fact)]
        return tuple(Level(role, column) for role, table in tables for column in self.columns[table] or ())

    def level(self, name: str) -> Level:
        return self.model.levels(self.cube, [name], self.columns.get)[-1]

    def with_ancestors(self, levels: Iterable[Level]) -> tuple[Level, ...]:
        return self.model.levels(self.cube, map(str, levels), self.columns.get)

    def measure(self, name: str) -> Measure:
        """One of the cube's measures, or any aggregate expression."""
        for known in self.cube.measures.items():
            if fold(known[0]) == fold(name):
                return Measure(*known)
        if "(" not in name:
            raise ModelError(f"Cube {self.cube.name!r} has no measure {name!r}.{suggestion(name, self.cube.measures)}")
        if any(token.text == ";" for token in tokenize(name)):
            raise ModelError(f"A measure is one expression, such as sum(amount), not {name!r}.")
        return Measure(name, name)

    def alias(self, role: Role | None) -> str:
        return name_sql(role.name if role else self.cube.name)

    def column(self, level: Level) -> str:
        return f"{self.alias(level.role)}.{name_sql(level.column)}"

    def table(self, role: Role | None) -> str:
        table, alias = table_sql(role.dimension.table if role else self.cube.fact), self.alias(role)
        return table if table == alias else f"{table} AS {alias}"

    def expression(self, measure: Measure) -> tuple[str, list[Level]]:
        """A measure with each column under its table's name, and those columns.

        A bare name is the fact table's if it has one, so that joining a dimension can't make it ambiguous.
        """
        tokens = tokenize(measure.sql)
        words = ["", "", *(token.name if token.kind == "word" else token.text for token in tokens), ""]
        pieces, used, copied = [], [], tokens[0].start
        for token, owner, before, after in zip(tokens, words, words[1:], words[3:], strict=False):
            is_column = token.kind == "word" and after not in ("(", ".") and before not in ("::", "as")
            namesakes = [level for level in self.levels if is_column and fold(level.column) == token.name]
            if before == ".":
                used += [level for level in namesakes if level.role and fold(level.role.name) == owner]
            elif namesakes and not after.startswith("'"):  # not a typed literal, such as DATE '2026-01-01'
                level = next((level for level in namesakes if not level.role), namesakes[0])
                used.append(level)
                if len(namesakes) > 1:
                    pieces += [measure.sql[copied : token.start], self.column(level)]
                    copied = token.end
        return "".join([*pieces, measure.sql[copied : tokens[-1].end]]), used

    def select(self, items: Sequence[str], reading: Iterable[Level], filters: Sequence[Filter]) -> list[str]:
        """The lines from SELECT to WHERE. Joins are left joins, so that no way of looking at the facts loses any."""
        needed: set[Role] = set()
        for level in [*reading, *(level for level, _ in filters)]:
            role = level.role
            while role:
                needed.add(role)
                role = role.parent
        conditions = "\n  AND ".join(map(self._condition, filters))
        return [
            f"SELECT {', '.join(items)}",
            f"FROM {self.table(None)}",
            *(self._join(role) for role in self.roles if role in needed),
            *([f"WHERE {conditions}"] if filters else []),
        ]

    def _join(self, role: Role) -> str:
        pairs = zip(role.on, role.dimension.key, strict=True)
        on = (f"{self.column(Level(role.parent, theirs))} = {self.column(Level(role, key))}" for theirs, key in pairs)
        return f"LEFT JOIN {self.table(role)} ON {' AND '.join(on)}"

    def _condition(self, kept: Filter) -> str:
        column, values = self.column(kept.level), [value_sql(value) for value in kept.values if value is not None]
        tests = (
            [f"{column} = {values[0]}" if len(values) == 1 else f"{column} IN ({', '.join(values)})"] if values else []
        )
        tests += [f"{column} IS NULL"] if len(values) < len(kept.values) else []
        return f"({' OR '.join(tests)})" if len(tests) > 1 else tests[0] if tests else "false"


def headings(levels: Sequence[Level], measures: Iterable[Measure]) -> list[str]:
    """What to call the levels' columns: by their own names, unless two would share one."""
    names = [fold(name) for name in (*(level.column for level in levels), *(measure.name for measure in measures))]
    return [level.column if names.count(fold(level.column)) == 1 else str(level) for level in levels]


def name_sql(name: str) -> str:
    """A name, in quotes only if it needs them."""
    is_plain = name.isascii() and name.isidentifier() and fold(name) not in _reserved_words()
    return name if is_plain else quote(name)


def table_sql(name: str) -> str:
    return ".".join(map(name_sql, name.split(".", 1)))


def value_sql(value: object) -> str:
    """A Python value as a constant. Text has no type yet, so DuckDB reads it as the type of its column."""
    if isinstance(value, str):
        return literal(value)
    try:
        return str(duckdb.ConstantExpression(value))
    except (duckdb.Error, TypeError) as error:
        raise ModelError(f"SQL has no value for {value!r}.") from error


@cache
def _reserved_words() -> set[str]:
    sql = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category NOT IN ('unreserved', 'column_name')"
    with duckdb.connect() as connection:
        return {word for (word,) in connection.execute(sql).fetchall()}
