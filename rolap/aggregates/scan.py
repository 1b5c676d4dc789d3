"""Grouping a whole fact table quickly.

Left joins and text keys are what make the obvious query slow. So each dimension's keys are first numbered, the facts
are inner-joined and grouped by those small integers, and facts that the inner joins dropped get a second, slower pass
only if the count shows that there are any.
"""

from collections.abc import Sequence

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.design import Design
from rolap.aggregates.grouping import group_facts, same_group, stored_dictionaries
from rolap.query.binder import Binder
from rolap.query.joins import Relations, base_tables, exposed, join_condition, star_sql, where
from rolap.query.partials import ROWS
from rolap.query.star import Table, Term, attributes_of
from rolap.quoting import quote
from rolap.store.session import Session


def scan_facts(session: Session, aggregate: Aggregate, into: str, only: str | None = None) -> None:
    """Create the temporary table `into` with the aggregate's rows, or `only` those of the groups in another table."""
    design, catalog = aggregate.design, session.catalog
    tables, binder = base_tables(catalog), Binder(catalog)
    dictionaries = stored_dictionaries(aggregate, catalog)
    arms = [[join for join in design.joins if join.path[0] == root] for root in design.joins if len(root.path) == 1]
    coded = [[key for key in design.keys if _is_coded(key, arm, binder)] for arm in arms]
    plain = [key for key in design.keys if not any(key in keys for keys in coded)]
    passed = attributes_of([*plain, *design.filters, *(term for p in design.partials for term in p.arguments)])

    facts = exposed(design.fact, design.attributes, tables)
    keys = {design.column(key): key.sql for key in plain}
    decoding = ""
    for at, (arm, arm_keys) in enumerate(zip(arms, coded, strict=True)):
        codes, code, names = f"rolap_arm_{at}", f"rolap_code_{at}", ", ".join(key.sql for key in arm_keys)
        wanted = f" SEMI JOIN {only} AS wanted ON {same_group(design, 'arm', 'wanted', arm_keys)}" if only else ""
        members = f"(FROM {star_sql(arm, [*design.attributes], tables)}) AS arm"
        session.rows(
            f"CREATE OR REPLACE TEMP TABLE {codes} AS SELECT *, CAST(row_number() OVER () AS INTEGER) AS {code}"
            f" FROM (SELECT DISTINCT {names} FROM {members}{wanted})"
        )
        needed = ", ".join(sorted({f"arm.{a.sql}" for a in (*arm[0].key, *passed) if a.table in arm}))
        same = " AND ".join(f"arm.{key.sql} IS NOT DISTINCT FROM {codes}.{key.sql}" for key in arm_keys)
        session.rows(
            f"CREATE OR REPLACE TEMP TABLE {codes}_of AS SELECT {needed}, {code} FROM {members} JOIN {codes} ON {same}"
        )
        facts += f" JOIN {codes}_of ON {join_condition(arm[0])}"
        keys[code] = code
        decoding += f" JOIN {codes} USING ({code})"

    def within(rows: str) -> str:
        wanted = f" SEMI JOIN {only} AS wanted ON {same_group(design, 'found', 'wanted')}" if only else ""
        return f"SELECT {', '.join(map(quote, design.names.values()))} FROM (FROM {rows}) AS found{wanted}"

    grouped = group_facts(aggregate, facts, dictionaries, keys)
    session.rows(f"CREATE OR REPLACE TEMP TABLE {into} AS {within(f'({grouped}){decoding}')}")
    counted = f"SELECT coalesce(sum({design.column(ROWS)}), 0) FROM "
    expected = session.value(counted + only if only else f"SELECT count(*) FROM {tables(design.fact)}")
    if arms and session.value(counted + into) < expected:
        orphans = star_sql(design.tables, design.attributes, _with_orphans_only(design, [a[0] for a in arms], tables))
        session.rows(f"INSERT INTO {into} {within(f'({group_facts(aggregate, orphans, dictionaries)})')}")
    for at in range(len(arms)):
        session.rows(f"DROP TABLE temp.main.rolap_arm_{at}; DROP TABLE temp.main.rolap_arm_{at}_of")


def has_row(join: Table, parent: str, keys: str) -> str:
    """SQL for whether a row of the join's parent has its key among the rows of a relation."""
    equal = " AND ".join(f"{parent}.{quote(theirs.name)} = rolap_keys.{quote(ours.name)}" for theirs, ours in join.on)
    return f"EXISTS (SELECT 1 FROM {keys} AS rolap_keys{where([equal])})"


def _is_coded(key: Term, arm: Sequence[Table], binder: Binder) -> bool:
    # An expression is left to the facts, since it might fail on a dimension's row that no fact refers to.
    return key.attribute is not None and key.attribute.table in arm and not binder.is_loose(key)


def _with_orphans_only(design: Design, roots: Sequence[Table], tables: Relations) -> Relations:
    missing = " OR ".join(f"NOT {has_row(root, 'rolap_facts', tables(root))}" for root in roots)
    orphans = f"(FROM {tables(design.fact)} AS rolap_facts WHERE {missing})"
    return lambda table: orphans if table == design.fact else tables(table)
