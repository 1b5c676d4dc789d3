"""Compares the data with what a model says of it. Nothing found here makes an answer wrong."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from rolap.ingest.inference.naming import mentions_period
from rolap.ingest.inference.tables import Rows
from rolap.ingest.names import all_present, column_list
from rolap.model import Dimension, Link, Model
from rolap.quoting import literal, quote
from rolap.reports import plural

EXAMPLES = 3
_EXAMPLE_LENGTH = 40


def audit_model(model: Model, rows: Rows) -> tuple[str, ...]:
    """One sentence for each join with orphans, each key with duplicates and each break in a hierarchy.

    Every row is read, so the counts are exact. The model's tables and columns must exist.
    """
    findings: list[str] = []
    for cube in model.cubes.values():
        for link in cube.joins:
            findings += _orphans(cube.fact, link, model.dimensions[link.dimension], rows)
    for dimension in model.dimensions.values():
        findings += _duplicates(dimension, rows)
        for link in dimension.joins:
            findings += _orphans(dimension.table, link, model.dimensions[link.dimension], rows)
        for coarse, fine in dict.fromkeys(
            step for levels in dimension.hierarchies.values() for step in pairwise(levels)
        ):
            findings += _breaks(dimension, coarse, fine, rows)
    return tuple(dict.fromkeys(findings))


def audit_table(model: Model, is_table: Callable[[str], bool], rows: Rows, skip: int = 0) -> tuple[str, ...]:
    """The orphans and duplicate keys of one table. Orphans are not looked for among its first `skip` rows."""
    owners = [(cube.fact, cube.joins) for cube in model.cubes.values()]
    owners += [(dimension.table, dimension.joins) for dimension in model.dimensions.values()]
    findings: list[str] = []
    for table, links in owners:
        for link in links if is_table(table) else ():
            findings += _orphans(table, link, model.dimensions[link.dimension], rows, skip)
    for dimension in model.dimensions.values():
        if is_table(dimension.table):
            findings += _duplicates(dimension, rows)
    return tuple(dict.fromkeys(findings))


def _orphans(table: str, link: Link, dimension: Dimension, rows: Rows, skip: int = 0) -> Iterator[str]:
    """A NULL refers to nothing on purpose, so it is no orphan."""
    on = _typed(table, "source", link.on, rows)
    key = _typed(dimension.table, "target", dimension.key, rows)
    condition = " AND ".join(_equal(*sides) for sides in zip(on, key, strict=True))
    source = f"(FROM {_table(table)} OFFSET {skip})" if skip else _table(table)
    found = rows(
        f"SELECT sum(count(*)) OVER (), count(*) OVER (), {column_list(link.on)} "
        f"FROM {source} AS source ANTI JOIN {_table(dimension.table)} AS target ON {condition} "
        f"WHERE {all_present(link.on)} GROUP BY {column_list(link.on)} "
        f"ORDER BY count(*) DESC, {column_list(link.on)} LIMIT {EXAMPLES}"
    )
    if found:
        orphans, values = found[0][:2]
        examples = _listing([_show(*row[2:]) for row in found], values)
        yield (
            f"{table} has {plural(orphans, 'new orphan row' if skip else 'orphan row')} whose {_names(link.on)} "
            f"is not in {dimension.table}: {examples}."
        )


def _duplicates(dimension: Dimension, rows: Rows) -> Iterator[str]:
    key = column_list(dimension.key)
    found = rows(
        f"SELECT count(*) OVER (), count(*), {key} FROM {_table(dimension.table)} WHERE {all_present(dimension.key)} "
        f"GROUP BY {key} HAVING count(*) > 1 ORDER BY 2 DESC, {key} LIMIT {EXAMPLES}"
    )
    if found:
        keys = found[0][0]
        examples = _listing([f"{_show(*row[2:])} ({row[1]:,} rows)" for row in found], keys)
        yield (
            f"{dimension.table} has {plural(keys, 'duplicate key')} in {_names(dimension.key)}, "
            f"so a join to it repeats rows: {examples}."
        )


def _breaks(dimension: Dimension, coarse: str, fine: str, rows: Rows) -> Iterator[str]:
    # Month 3 is in every year by design.
    if mentions_period(fine):
        return
    pairs = (
        f"(SELECT DISTINCT {column_list([fine, coarse])} FROM {_table(dimension.table)} "
        f"WHERE {all_present([fine, coarse])}) AS pairs(child, parent)"
    )
    found = rows(
        f"SELECT count(*) OVER (), child, count(*), list(parent ORDER BY parent)[:{EXAMPLES}] FROM {pairs} "
        f"GROUP BY child HAVING count(*) > 1 ORDER BY 3 DESC, child LIMIT {EXAMPLES}"
    )
    if not found:
        return
    broken = found[0][0]
    # So is aisle 3 in every store: most values are under most parents.
    [(filled, children, parents)] = rows(f"SELECT count(*), count(DISTINCT child), count(DISTINCT parent) FROM {pairs}")
    if broken > max(1, children / 2) and filled > children * parents / 2:
        return
    examples = [f"{_show(child)} (under {_listing(list(map(_show, some)), count)})" for _, child, count, some in found]
    yield (
        f"{dimension.table} has a broken hierarchy, with {plural(broken, f'{fine} value')} "
        f"under more than one {coarse}: {_listing(examples, broken)}."
    )


def _table(name: str) -> str:
    return quote(*name.split(".", 1))


def _typed(table: str, alias: str, columns: Sequence[str], rows: Rows) -> list[tuple[str, str]]:
    """Each column's SQL under the alias, and its type."""
    described = rows(f"DESCRIBE SELECT {column_list(columns)} FROM {_table(table)}")
    return [(quote(alias, column), row[1]) for column, row in zip(columns, described, strict=True)]


def _equal(*sides: tuple[str, str]) -> str:
    """DuckDB compares text with another type by casting it. Text that can't be cast is an orphan, not an error."""
    (first, first_type), (second, second_type) = sorted(sides, key=lambda side: side[1] != "VARCHAR")
    if first_type == "VARCHAR" != second_type:
        first = f"TRY_CAST({first} AS {second_type})"
    return f"{first} = {second}"


def _names(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"({', '.join(columns)})"


def _show(*values: object) -> str:
    """A value, or those of a composite key, kept short and on one line."""
    shown = []
    for value in values:
        text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))
        text = text if len(text) <= _EXAMPLE_LENGTH else text[:_EXAMPLE_LENGTH] + "..."
        shown.append(literal(text) if isinstance(value, str) else text)
    return _names(shown)


def _listing(examples: list[str], total: int) -> str:
    items = examples if total == len(examples) else [*examples, f"{total - len(examples):,} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
