"""Grouping a whole fact table quickly.

Left joins and text keys are what make the obvious query slow. So each dimension's keys are first numbered, the facts
are inner-joined and grouped by those small integers, and facts that the inner joins dropped get a second, slower pass
only if the count shows that there are any.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.design import Design
from rolap.aggregates.grouping import group_facts, same_group, stored_dictionaries
from rolap.query.binder import Binder
from rolap.query.joins import Relations, base_tables, exposed, star_sql, where
from rolap.query.partials import ROWS, Partial
from rolap.query.star import Attribute, Table, Term, attributes_of
from rolap.quoting import quote
from rolap.store.session import Session

_INTEGER = re.compile(r"U?((TINY|SMALL|BIG)INT|INTEGER)")


def scan_facts(
    session: Session, aggregate: Aggregate, into: str, only: str | None = None, partials: Collection[Partial] = ()
) -> None:
    """Create the temporary table `into` with the aggregate's rows.

    `only` is a table of the groups that are wanted. If `partials` are given, only they and the count are computed.
    """
    dictionaries, tables = stored_dictionaries(aggregate, session.catalog), base_tables(session.catalog)
    if partials:
        aggregate = replace(aggregate, design=aggregate.design.keeping([ROWS, *partials]))
    design = aggregate.design
    roots = [join for join in design.joins if join.parent == design.fact]
    spare_keys, binder = _spare_keys(session, roots, tables), Binder(session.catalog)
    arms = [_Arm.of(design, root, spare_keys.get(root), binder) for root in roots]
    plain = [key for key in design.keys if not any(key in arm.keys for arm in arms)]
    read = attributes_of([*plain, *design.filters, *(term for p in design.partials for term in p.arguments)])

    def within(rows: str) -> str:
        wanted = f" SEMI JOIN {only} AS wanted ON {same_group(design, 'found', 'wanted')}" if only else ""
        return f"SELECT {', '.join(map(quote, design.names.values()))} FROM (FROM {rows}) AS found{wanted}"

    facts = exposed(design.fact, design.attributes, tables) + "".join(arm.join for arm in arms)
    keys = {design.column(key): key.sql for key in plain} | {arm.code: arm.code for arm in arms}
    decoding = "".join(f" JOIN {arm.codes} USING ({arm.code})" for arm in arms)
    grouped = group_facts(aggregate, facts, dictionaries, keys)
    members = f"WITH {', '.join(arm.number_members(session, design, read, only) for arm in arms)}" if arms else ""
    session.rows(f"CREATE OR REPLACE TEMP TABLE {into} AS {members} {within(f'({grouped}){decoding}')}")
    counted = f"SELECT coalesce(sum({design.column(ROWS)}), 0) FROM "
    expected = counted + only if only else f"SELECT count(*) FROM {tables(design.fact)}"
    if arms and session.value(f"SELECT ({counted}{into}) < ({expected})"):
        unmatched = " OR ".join(f"{design.column(root.matched.term)} IS NULL" for root in roots)
        session.rows(f"DELETE FROM {into} WHERE {unmatched}")  # the second pass finds these groups whole
        orphans = star_sql(design.tables, design.attributes, _with_orphans_only(design, roots, tables))
        session.rows(f"INSERT INTO {into} {within(f'({group_facts(aggregate, orphans, dictionaries)})')}")
    for arm in arms:
        session.rows(f"DROP TABLE temp.main.{arm.codes}")


def has_row(join: Table, parent: str, keys: str) -> str:
    """SQL for whether a row of the join's parent has its key among the rows of a relation."""
    equal = " AND ".join(f"{parent}.{quote(theirs.name)} = rolap_keys.{quote(ours.name)}" for theirs, ours in join.on)
    return f"EXISTS (SELECT 1 FROM {keys} AS rolap_keys{where([equal])})"


def _spare_keys(session: Session, roots: Sequence[Table], tables: Relations) -> dict[Table, int]:
    """For each join on one integer, a key that no member has. Next to theirs, it keeps the join an array's look-up."""
    least = {
        root: f"(SELECT min({quote(root.on[0][1].name)}) FROM {tables(root)})"
        for root in roots
        if len(root.on) == 1 and all(_INTEGER.fullmatch(column.type) for column in root.on[0])
    }
    (keys,) = session.rows(f"SELECT {', '.join(least.values())}") if least else [()]
    return {root: (key or 0) - 1 for root, key in zip(least, keys, strict=True)}


def _with_orphans_only(design: Design, roots: Sequence[Table], tables: Relations) -> Relations:
    missing = " OR ".join(f"NOT {has_row(root, 'rolap_facts', tables(root))}" for root in roots)
    orphans = f"(FROM {tables(design.fact)} AS rolap_facts WHERE {missing})"
    return lambda table: orphans if table == design.fact else tables(table)


@dataclass(frozen=True)
class _Arm:
    """A dimension next to the fact table, with the tables behind it."""

    number: int
    tables: list[Table]
    keys: list[Term]  # those of the aggregate's that one code stands for
    spare_key: int | None  # of an extra member with nothing but NULLs, so that NULL foreign keys need no second pass

    @staticmethod
    def of(design: Design, root: Table, spare_key: int | None, binder: Binder) -> "_Arm":
        tables = [join for join in design.joins if join.path[0] == root]
        # An expression is left to the facts, since it might fail on a dimension's row that no fact refers to.
        keys = [k for k in design.keys if k.attribute and k.attribute.table in tables and not binder.is_loose(k)]
        return _Arm(design.joins.index(root), tables, keys, spare_key)

    @property
    def code(self) -> str:
        return f"rolap_code_{self.number}"

    @property
    def codes(self) -> str:
        """The table of the keys' values, each with its code."""
        return f"rolap_codes_of_{self.number}"

    @property
    def members(self) -> str:
        """The name of the dimension's rows, each with its code."""
        return f"rolap_members_{self.number}"

    @property
    def join(self) -> str:
        keys = (f"{self._or_spare(key.sql)} = {name}" for name, key in self._named(self.tables[0].foreign_key))
        return f" JOIN {self.members} ON {' AND '.join(keys)}"

    def number_members(self, session: Session, design: Design, read: Sequence[Attribute], only: str | None) -> str:
        """Create the table of codes, and give the members for a WITH clause. They keep the `read` attributes."""
        join_keys = dict(self._named(self.tables[0].key))
        rows = (
            f"SELECT *, {', '.join(f'{key.sql} AS {name}' for name, key in join_keys.items())}"
            f" FROM {star_sql(self.tables, design.attributes, base_tables(session.catalog))}"
        )
        if self.spare_key is not None:
            rows += f" UNION ALL BY NAME SELECT {self.spare_key} AS {next(iter(join_keys))}"
        wanted = f" SEMI JOIN {only} AS wanted ON {same_group(design, 'arm', 'wanted', self.keys)}" if only else ""
        codes = session.value(
            f"CREATE OR REPLACE TEMP TABLE {self.codes} AS SELECT *, row_number() OVER ()::INTEGER AS {self.code}"
            f" FROM (SELECT DISTINCT {', '.join(key.sql for key in self.keys)} FROM ({rows}) AS arm{wanted})"
        )
        # Each fact looks its code up, and narrow ones stay in the processor's cache.
        narrow = "UTINYINT" if codes < 2**8 else "USMALLINT" if codes < 2**16 else "INTEGER"
        code = f"{self.code}::{narrow} AS {self.code}"
        columns = [*join_keys, code, *(f"arm.{a.sql}" for a in read if a.table in self.tables)]
        same = " AND ".join(f"arm.{key.sql} IS NOT DISTINCT FROM {self.codes}.{key.sql}" for key in self.keys)
        coded = f"SELECT {', '.join(columns)} FROM ({rows}) AS arm JOIN {self.codes} ON {same}"
        return f"{self.members} AS MATERIALIZED ({coded})"

    def _or_spare(self, key: str) -> str:
        return key if self.spare_key is None else f"coalesce({key}, {self.spare_key})"

    def _named(self, key: Sequence[Attribute]) -> list[tuple[str, Attribute]]:
        return [(f"rolap_key_{self.number}_{at}", part) for at, part in enumerate(key)]
