"""A query's rows as an operator takes them: Arrow's usual types, with notes of the SQL types and collations."""

import re
from collections.abc import Sequence
from itertools import compress

import pyarrow as pa
from duckdb import DuckDBPyRelation

from rolap.catalog import Catalog
from rolap.mining.calculator import calculator
from rolap.mining.tables import sql_type, with_collations, with_sql_types
from rolap.quoting import fold, quote

_LOST_IN_ARROW = re.compile(r"\b(BIT|TIME WITH TIME ZONE|UHUGEINT)\b")
_UNUSUAL = re.compile(r"_view|large_|extension|decimal(32|64)")


def to_arrow(relation: DuckDBPyRelation, names: Sequence[str], catalog: Catalog) -> pa.Table:
    types = dict(zip(relation.columns, map(str, relation.types), strict=True))
    texts = [name for name in names if types[name] == "VARCHAR"]
    collations = _collations(relation, texts) if texts and _may_collate(relation, catalog) else {}
    lost = {name for name in names if _LOST_IN_ARROW.search(types[name])}
    if lost or names != relation.columns:
        relation = relation.project(", ".join(f"{quote(n)}{'::VARCHAR' * (n in lost)} AS {quote(n)}" for n in names))
    return with_collations(in_usual_types(with_sql_types(relation.to_arrow_table(), **types)), collations)


def in_usual_types(table: pa.Table) -> pa.Table:
    """As DuckDB gives it by default. Settings like `arrow_lossless_conversion` give types that Arrow can't sort."""
    for at, field in enumerate(table.schema):
        if _UNUSUAL.search(str(field.type)):
            kind = sql_type(field) or ""
            with calculator() as connection:
                relation = connection.from_arrow(pa.table([table[at]], ["held"]))
                if "ENUM(" in kind and not _LOST_IN_ARROW.search(kind):  # or else it would lose its order
                    relation = relation.project(f"CAST(held AS {kind})")
                column = relation.to_arrow_table()[0]
            table = table.set_column(at, field.with_type(column.type), column)
    return table


def _may_collate(relation: DuckDBPyRelation, catalog: Catalog) -> bool:
    return bool(
        catalog.has_collations or catalog.settings["default_collation"] or "collate" in fold(relation.sql_query())
    )


def _collations(relation: DuckDBPyRelation, names: Sequence[str]) -> dict[str, str]:
    """DuckDB does not tell a query's collations, but it shows which texts they take for equal."""
    twins = {"nocase": "A", "noaccent": "\xe1"}
    tests = (", ".join(f"coalesce(first({quote(name)}), 'a') = '{twin}'" for twin in twins.values()) for name in names)
    (found,) = relation.limit(0).aggregate(", ".join(f"[{test}]" for test in tests)).fetchall()
    return {name: ".".join(compress(twins, ignores)) for name, ignores in zip(names, found, strict=True)}
