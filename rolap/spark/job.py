"""An aggregate's design as SQL for Spark, with the small tables that DuckDB must send along.

As in a local scan, each arm of the star is joined and numbered first, and the facts are grouped by those numbers.
DuckDB does that part, and computes whatever reads only one arm. So dimensions may be tables or views, and only
expressions on the facts need translating.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from rolap.aggregates.design import Design, table_name
from rolap.catalog import Catalog
from rolap.names import Column
from rolap.query.binder import Binder
from rolap.query.dialect import Node, call
from rolap.query.joins import base_tables, group_by, star_sql, where
from rolap.query.partials import Partial
from rolap.query.refusal import Refusal
from rolap.query.star import Table, Term, attributes_of
from rolap.spark import types
from rolap.spark.expressions import Translator
from rolap.spark.facts import Facts, Lookup, read_facts, spark_sql

_SAFE_ROWS = 2**31  # of 32-bit integers, for a sum in 64 bits


@dataclass
class Arm:
    """A dimension next to the fact table, with those that hang on it. Code 0 is for facts that match no row."""

    name: str
    tables: Sequence[Table]
    keys: Sequence[Term]
    sent: dict[Term, str] = field(default_factory=dict)  # the columns that Spark needs


@dataclass(frozen=True)
class Job:
    """`totals` gives a row for each group, and each of `sets` a row for each group and value, with its count."""

    facts: Facts
    arms: Sequence[Arm]
    lookups: Sequence[Lookup]
    keys: dict[Term, str]  # the groups' columns, besides the arms' codes
    totals: str
    partials: dict[Partial, str]  # the other columns of `totals`
    sets: dict[Partial, str]

    @property
    def groups(self) -> list[str]:
        return [*self.keys.values(), *(f"{arm.name}_code" for arm in self.arms)]


def plan_job(design: Design, catalog: Catalog, only: Collection[str] | None, rows: int) -> Job:
    """The job that groups `only` some files, or all, which have so many rows. Raises Refusal."""
    binder = Binder(catalog)
    arms = _arms(design)
    read: dict[Column, str] = {}

    def column(term: Term) -> Node | None:
        if term.attribute and term.attribute.column and term.attribute.table == design.fact:
            return exp.column(read.setdefault(term.attribute.column, f"fact_{len(read)}"))
        arm = next((arm for arm in arms if _reads_only(term, arm.tables)), None)
        return _from_arm(arm, term, binder) if arm and not _is_nested(term, binder) else None

    translator = Translator(binder, column)
    keys = [key for key in design.keys if not any(key in arm.keys for arm in arms)]
    names = {key: f"key_{at}" for at, key in enumerate(keys)}
    items = {name: _key(key, translator, binder) for key, name in names.items()}
    items |= {f"{arm.name}_code": call("coalesce", exp.column(f"{arm.name}_code"), exp.convert(0)) for arm in arms}
    groups = list(items)
    arguments: dict[Partial, list[str]] = {}
    for at, partial in enumerate(design.partials):
        arguments[partial] = [f"argument_{at}_{number}" for number in range(len(partial.arguments))]
        for name, term in zip(arguments[partial], partial.arguments, strict=True):
            items[name] = translator.translate(
                term.node, _summed_as(term, binder, rows) if partial.kind == "sum" else None
            )
    joins = "".join(f" LEFT JOIN {{{arm.name}}} ON {_condition(arm.tables[0], translator)}" for arm in arms)
    filters = where(spark_sql(translator.translate(term.node, "BOOLEAN")) for term in design.filters)
    facts = read_facts(table_name(design.fact), read, catalog, only)
    selected = ", ".join(f"{spark_sql(value)} AS {name}" for name, value in items.items()) or "1"
    source = f"(SELECT {selected} FROM ({facts.sql}){joins}{filters})"

    def grouped(columns: Sequence[str], by: Sequence[str]) -> str:
        return f"SELECT {', '.join([*groups, *columns])} FROM {source}{group_by([*groups, *by])} HAVING count(*) > 0"

    sets = {
        partial: grouped([f"{arguments[partial][0]} AS value", "count(*) AS n"], arguments[partial])
        for partial in design.partials
        if partial.needs_dictionary or partial.rules.is_list
    }
    partials = {partial: f"partial_{at}" for at, partial in enumerate(design.partials) if partial not in sets}
    totals = grouped([f"{_build(partial, arguments[partial])} AS {name}" for partial, name in partials.items()], [])
    return Job(facts, arms, [*facts.lookups, *(_lookup(arm, binder) for arm in arms)], names, totals, partials, sets)


def numbered_sql(arm: Arm, catalog: Catalog) -> str:
    """DuckDB's SELECT of an arm's rows: its code, its keys by position, and the columns to send."""
    star = star_sql(arm.tables, attributes_of([*arm.keys, *arm.sent]), base_tables(catalog))
    order = ", ".join(key.sql for key in arm.keys)
    sent = "".join(f", {term.sql} AS {name}" for term, name in arm.sent.items())
    code = f"CAST(dense_rank() OVER (ORDER BY {order}) AS INTEGER) AS {arm.name}_code"
    return f"SELECT {code}, {_keys(arm)}{sent} FROM {star}"


def decoding_sql(arm: Arm) -> str:
    """DuckDB's SELECT of the keys that each code stands for, once the arm is a table."""
    names = ", ".join(f"{arm.name}_key_{at}" for at in range(len(arm.keys)))
    unmatched = f"SELECT 0, {_keys(arm)} FROM {_null_row(arm.keys)}"
    return (
        f"SELECT DISTINCT ON ({arm.name}_code) {arm.name}_code, {names} FROM temp.main.{arm.name} UNION ALL {unmatched}"
    )


def _arms(design: Design) -> list[Arm]:
    arms = ([join for join in design.joins if join.path[0] == root] for root in design.joins if len(root.path) == 1)
    return [
        Arm(f"rolap_arm_{at}", tables, [key for key in design.keys if _reads_only(key, tables)])
        for at, tables in enumerate(arms)
    ]


def _reads_only(term: Term, tables: Sequence[Table]) -> bool:
    return all(attribute.table in tables for attribute in term.attributes)


def _is_nested(term: Term, binder: Binder) -> bool:
    return not term.attribute and binder.type_of(term).startswith(("STRUCT", "TUPLE"))


def _from_arm(arm: Arm, term: Term, binder: Binder) -> Node:
    """The column that DuckDB computes. For a fact that matches no row, it is the term's value on NULLs."""
    column = exp.column(arm.sent.setdefault(term, f"{arm.name}_{len(arm.sent)}"))
    unmatched = binder.value(f"CAST({term.sql} AS VARCHAR) FROM {_null_row([term])}")
    if unmatched is None:
        return column
    is_unmatched = exp.Is(this=exp.column(f"{arm.name}_code"), expression=exp.Null())
    return call("if", is_unmatched, types.constant(unmatched, binder.type_of(term)), column)


def _lookup(arm: Arm, binder: Binder) -> Lookup:
    columns = [Column(f"{arm.name}_code", "INTEGER")]
    columns += [Column(name, binder.type_of(term)) for term, name in arm.sent.items()]
    return Lookup.of(arm.name, columns, f"temp.main.{arm.name}")


def _key(key: Term, translator: Translator, binder: Binder) -> Node:
    """Spark would group -0.0 with 0.0, and so floats are grouped by their spelling."""
    value, kind = translator.translate(key.node), binder.type_of(key)
    types.spark_type(kind)
    return types.cast(value, "VARCHAR") if kind in types.FLOATS else value


def _summed_as(term: Term, binder: Binder, rows: int) -> str:
    """DuckDB adds up in 128 bits. Spark takes 64, or ten digits more than a decimal has, unless it is given more."""
    kind = binder.type_of(term)
    if rows < _SAFE_ROWS and (types.is_decimal(kind) or kind in types.SIGNED[:3]):
        return kind
    if kind == "BOOLEAN":
        return "INTEGER"
    return f"DECIMAL(38,{types.scale_of(kind)})"


def _condition(join: Table, translator: Translator) -> str:
    if join.casts_text:
        raise Refusal(f"the join to {table_name(join)} casts text, which Spark does by other rules")
    pairs = zip(join.foreign_key, join.key, strict=True)
    equalities = (exp.EQ(this=theirs.term.node.copy(), expression=ours.term.node.copy()) for theirs, ours in pairs)
    return " AND ".join(spark_sql(translator.translate(equality)) for equality in equalities)


def _build(partial: Partial, arguments: Sequence[str]) -> str:
    """The table of partials says how. Its favg only rounds less than avg does."""
    sql = partial.rules.build.format(*arguments or "*").replace("favg(", "avg(")
    return sqlglot.transpile(sql, read="duckdb", write="spark")[0]


def _keys(arm: Arm) -> str:
    return ", ".join(f"{key.sql} AS {arm.name}_key_{at}" for at, key in enumerate(arm.keys))


def _null_row(terms: Sequence[Term]) -> str:
    return f"(SELECT {', '.join(f'NULL::{a.type} AS {a.sql}' for a in attributes_of(terms))})"
