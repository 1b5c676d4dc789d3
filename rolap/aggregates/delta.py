"""What the changes since the last refresh do to an aggregate, as signed rows with the aggregate's own columns.

With F the facts, L the pending fact rows, D the dimensions, and M the facts whose dimension rows have changed:

    aggregate(F now, D now) = aggregate as stored + (L with D as it was) + (M with D now) - (M with D as it was)

Queries union these rows in, and a refresh stores them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.design import Design, table_name
from rolap.aggregates.grouping import group_facts, kept, merge_groups, new_codes, stored_dictionaries
from rolap.aggregates.scan import has_row
from rolap.catalog import Catalog
from rolap.names import Column
from rolap.query.joins import Relations, base_tables, star_sql
from rolap.query.partials import ROWS, Partial
from rolap.query.star import Attribute, Table, attributes_of
from rolap.quoting import quote
from rolap.store.seals import SIGN, Changes, Seal, row_hash

_MOVED = "rolap_moved"


@dataclass(frozen=True)
class Delta:
    aggregate: Aggregate
    facts: Changes
    changed: Mapping[Table, Seal]  # the joins whose tables may differ from their snapshots
    catalog: Catalog
    joined: str | None = None  # a SELECT of the pending facts with their dimensions, if that is at hand already

    def __bool__(self) -> bool:
        return bool(self.facts.count or self.changed)

    @property
    def sql(self) -> str:
        """The signed rows. Where a partial can't be negated, a negative row holds the partial of what went."""
        design = self.aggregate.design
        dictionaries = {
            partial: f"(FROM {known} UNION ALL {new_codes(design, partial, _MOVED, known)})"
            for partial, known in stored_dictionaries(self.aggregate, self.catalog).items()
        }
        if not (self.facts.logged or self.changed):
            return f"{self._moved_rows()} {group_facts(self.aggregate, _MOVED, dictionaries)}"
        keys = {design.column(key): key.sql for key in design.keys} | {SIGN: SIGN}
        columns = design.key_columns
        for partial in design.partials:
            column, negated = design.column(partial), partial.rules.negated
            signed = f"CASE WHEN {SIGN} < 0 THEN {negated.format(p=column)} ELSE {column} END" if negated else column
            columns.append(f"{signed} AS {column}")
        grouped = group_facts(self.aggregate, _MOVED, dictionaries, keys)
        return f"{self._moved_rows()} SELECT {', '.join(columns)} FROM ({grouped})"

    def new_codes_sql(self, partial: Partial, dictionary: str) -> str:
        """The rows that `sql` takes a dictionary to have gained."""
        return f"{self._moved_rows()} {new_codes(self.aggregate.design, partial, _MOVED, dictionary)}"

    def moved_sql(self, attributes: Sequence[Attribute]) -> str:
        """A SELECT of the signed fact rows, each with these attributes."""
        design, now = self.aggregate.design, base_tables(self.catalog)

        def then(table: Table) -> str:
            return self.catalog.sql(self.changed[table].snapshot) if table in self.changed else now(table)

        def joined(facts: str, dimensions: Relations) -> str:
            sign = Attribute(design.fact, Column(SIGN.strip('"'), "INTEGER"))
            star = star_sql(design.tables, [*attributes, sign], lambda t: dimensions(t) if t.parent else facts)
            return f"SELECT * EXCLUDE ({sign.sql}), {sign.sql} AS {SIGN} FROM {star}"

        parts = [joined(self.facts.signed_sql(self.catalog), then)] if self.facts.count else []
        affected = ""
        if rows := self._affected(design.fact):
            affected = f"WITH rolap_affected AS MATERIALIZED (SELECT {self.facts.seal.column_list} FROM {rows}) "
            parts.append(joined(f"(SELECT 1 AS {SIGN}, * FROM rolap_affected)", now))
            parts.append(joined(f"(SELECT -1 AS {SIGN}, * FROM rolap_affected)", then))
        return affected + " UNION ALL BY NAME ".join(parts)

    def _moved_rows(self) -> str:
        return f"WITH {_MOVED} AS ({self.joined or self.moved_sql(self.aggregate.design.attributes)})"

    def _affected(self, table: Table) -> str | None:
        """The rows of a table that lead to a changed row of a dimension."""
        alias = quote(f"rolap {table.name}")
        children = [join for join in self.aggregate.design.joins if join.parent == table]
        tests = [has_row(join, alias, keys) for join in children if (keys := self._changed_keys(join))]
        return f"{base_tables(self.catalog)(table)} AS {alias} WHERE {' OR '.join(tests)}" if tests else None

    def _changed_keys(self, join: Table) -> str | None:
        key = ", ".join(dict.fromkeys(quote(ours.name) for _, ours in join.on))
        parts = [f"SELECT {key} FROM {rows}"] if (rows := self._affected(join)) else []
        if join in self.changed:
            read = [a.column for a in self.aggregate.design.attributes if a.table == join and a.column]
            now, then = (
                f"SELECT {key}, {row_hash(read)} FROM {self.catalog.sql(table)}"
                for table in (table_name(join), self.changed[join].snapshot)
            )
            parts += [f"SELECT {key} FROM ({now} EXCEPT {then})", f"SELECT {key} FROM ({then} EXCEPT {now})"]
        return f"({' UNION ALL '.join(parts)})" if parts else None


def may_move_facts(aggregate: Aggregate, join: Table, seal: Seal, catalog: Catalog) -> str:
    """A SELECT of whether a dimension's changes may concern sealed facts. New rows concern only those without one."""
    design = aggregate.design
    read = row_hash(a.column for a in design.attributes if a.table == join and a.column)
    now, then = (f"SELECT {read} FROM {catalog.sql(table)}" for table in (seal.table, seal.snapshot))
    orphans = f"EXISTS (FROM {catalog.sql(aggregate.table)} WHERE {design.column(join.matched.term)} IS NULL)"
    hides_orphans = any(attribute.table.parent for attribute in attributes_of(design.filters))
    return f"SELECT EXISTS ({then} EXCEPT {now}) OR (({hides_orphans} OR {orphans}) AND EXISTS ({now} EXCEPT {then}))"


def tally(design: Design, delta: str) -> str:
    """A SELECT of how many signed rows there are, and whether any of them takes something away."""
    return f"SELECT count(*), bool_or({design.column(ROWS)} < 0) FROM {delta}"


def touched_rows(design: Design, table: str, delta: str) -> str:
    """A FROM clause of the stored rows whose groups the signed rows belong to."""
    # A hash is quicker to join on than many keys. A row that only shares one is merged with nothing, and unharmed.
    keys = f"hash({', '.join(design.key_columns) or 1})"
    return f"{table} AS stored WHERE {keys} IN (SELECT {keys} FROM {delta})"


def losses(design: Design) -> dict[Partial, str]:
    """For each partial that can't retract, an aggregate expression for whether a group must be computed again."""
    count = design.column(ROWS)
    return {
        partial: "coalesce("
        + partial.rules.lost.format(
            p=partial.merge(f"CASE WHEN {count} < 0 THEN {design.column(partial)} END"),
            kept=partial.merge(kept(design, partial)),
        )
        + f" AND min({count}) < 0, false)"
        for partial in design.partials
        if not partial.rules.negated
    }


def netted(design: Design, stored: str, delta: str, extras: list[str] | None = None) -> str:
    """Stored rows and signed rows together, with emptied groups gone."""
    return merge_groups(design, f"FROM {stored} UNION ALL FROM {delta}", signed=True, extras=extras or ())
