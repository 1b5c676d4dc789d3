"""What Tab offers for an argument of a dot command."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Literal

from rolap.cli.shell.session import Shell
from rolap.cli.shell.words import unquoted
from rolap.quoting import fold

Offer = tuple[str, str]  # the text, and what kind of thing it is
Offers = Callable[[Shell], Iterable[Offer]] | Literal["files", "members"]  # those of the level that comes first

_RELATIONS = """
    SELECT CASE WHEN database_name NOT IN (current_database(), 'temp') THEN database_name || '.' || schema_name || '.'
                WHEN schema_name <> 'main' THEN schema_name || '.' ELSE '' END || name AS label, kind, width, sql
    FROM (SELECT database_name, schema_name, table_name AS name, 'table' AS kind, column_count AS width, sql
          FROM duckdb_tables()
          UNION ALL
          SELECT database_name, schema_name, view_name, 'view', column_count, sql FROM duckdb_views()
          WHERE NOT internal)
    WHERE schema_name <> '_rolap' ORDER BY label"""


def relations(shell: Shell, pattern: str = "") -> list[tuple[str, str, int, str]]:
    """The name, kind, number of columns and SQL of the user's tables and views. `%` and `*` match anything."""
    wanted = fold(unquoted(pattern) or "*").replace("%", "*")
    return [row for row in shell.db.sql(_RELATIONS).fetchall() if fnmatchcase(fold(row[0]), wanted)]


def one_of(words: Iterable[str]) -> Offers:
    return lambda shell: [(word, "") for word in words]


def tables(shell: Shell) -> list[Offer]:
    return [(name, kind) for name, kind, _, _ in relations(shell)]


def cubes(shell: Shell) -> list[Offer]:
    model = shell.db.model
    return [(name, "cube") for name in (model.cubes if model else ())]


def measures(shell: Shell) -> list[Offer]:
    return list(shell.view.star.cube.measures.items())


def levels(shell: Shell) -> list[Offer]:
    return [(str(level), "level") for level in shell.view.star.levels]


def dimensions_and_levels(shell: Shell) -> list[Offer]:
    return [*((role.name, "dimension") for role in shell.view.star.roles), *levels(shell)]
