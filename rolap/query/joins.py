"""A star's tables as SQL that exposes its attributes under their names."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from rolap.catalog import Catalog
from rolap.query.star import Attribute, StarQuery, Table, attributes_of
from rolap.quoting import quote

Relations = Callable[[Table], str]
"""Gives the SQL to read in a table's place: the table itself, its snapshot, or some of its rows."""


def base_tables(catalog: Catalog) -> Relations:
    return lambda table: table.source if isinstance(table.source, str) else catalog.sql(table.source)


def star_sql(tables: Sequence[Table], attributes: Iterable[Attribute], relations: Relations) -> str:
    """A FROM clause's content: the first table, left-joined to the others."""
    wanted = {*attributes, *(key for table in tables[1:] for key in (*table.key, *table.foreign_key))}
    return exposed(tables[0], wanted, relations) + "".join(
        f" LEFT JOIN {exposed(table, wanted, relations)} ON {join_condition(table)}" for table in tables[1:]
    )


def exposed(
    table: Table, attributes: Iterable[Attribute], relations: Relations, extras: Mapping[str, str] | None = None
) -> str:
    """One table as a subquery, with those of the attributes that are its own. `extras` maps aliases to its columns."""
    columns = sorted(
        f"{quote(attribute.column.name) if attribute.column else 'true'} AS {attribute.sql}"
        for attribute in set(attributes)
        if attribute.table == table
    )
    columns += [f"{quote(column)} AS {alias}" for alias, column in (extras or {}).items()]
    return f"(SELECT {', '.join(columns) or 'true'} FROM {relations(table)})"


def join_condition(table: Table) -> str:
    return " AND ".join(f"{theirs.sql} = {ours.sql}" for theirs, ours in zip(table.foreign_key, table.key, strict=True))


def where(conditions: Iterable[str]) -> str:
    """A WHERE clause with its leading space, or nothing."""
    joined = " AND ".join(conditions)
    return f" WHERE {joined}" if joined else ""


def group_by(columns: Iterable[str]) -> str:
    """A GROUP BY clause with its leading space, or nothing."""
    joined = ", ".join(columns)
    return f" GROUP BY {joined}" if joined else ""


def select_sql(query: StarQuery) -> str:
    """A StarQuery as a SELECT that reads back as the same one, in any copy of the warehouse."""

    def unqualified(table: Table) -> str:
        return table.source if isinstance(table.source, str) else quote(*table.source)

    star = star_sql([query.fact, *query.joins], attributes_of(query.terms), unqualified)
    groups = [term.sql for term in query.groups]
    items = ", ".join([*groups, *(call.sql for call in query.calls)] or ["count(*)"])
    return f"SELECT {items} FROM {star}{where(term.operand for term in query.filters)}{group_by(groups)}"
