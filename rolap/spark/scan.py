"""What `aggregates.scan` does, with the facts read on Spark: its groups come back and become an aggregate's rows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.build import with_longer_bitmaps, with_set_kinds
from rolap.aggregates.grouping import group_facts, new_codes, numbered, stored_dictionaries
from rolap.catalog import Catalog
from rolap.errors import MaterializeError
from rolap.names import Column, TableName
from rolap.query.joins import base_tables, group_by, star_sql
from rolap.query.partials import ROWS, Partial
from rolap.query.refusal import Refusal
from rolap.quoting import quote
from rolap.spark.cluster import Cluster
from rolap.spark.facts import check_scannable, read_facts
from rolap.spark.job import Job, decoding_sql, numbered_sql, plan_job
from rolap.store.session import Session

if TYPE_CHECKING:
    import pyarrow as pa


class SparkScanner(Cluster):
    def scan(self, session: Session, aggregate: Aggregate, into: str, only: Collection[str] | None = None) -> Aggregate:
        """Create the temporary table `into` with the rows of a new aggregate, or of `only` an old one's new files.

        Dictionaries are created or extended. Raises MaterializeError, so that nothing at all is changed.
        """
        catalog, name = session.catalog, aggregate.name
        try:
            files = check_scannable(aggregate.fact, catalog)
            rows = files.rows if only is None else files.rows_in(only)
            if rows is None:
                raise Refusal(f"a file of {aggregate.fact} can't be read; query the view to see which")
            job = plan_job(aggregate.design, catalog, only, rows)
        except Refusal as refusal:
            raise MaterializeError(f"Can't compute {name} on Spark: {refusal}. Without Spark, DuckDB can.") from refusal
        for arm in job.arms:
            session.rows(f"CREATE OR REPLACE TEMP TABLE {arm.name} AS {numbered_sql(arm, catalog)}")
        lookups = {lookup: session.connection.sql(lookup.sql).to_arrow_table() for lookup in job.lookups}
        results = self.run(job.facts, lookups, [job.totals, *job.sets.values()], name)
        aggregate = _receive(session, aggregate, job, results, into, is_new=only is None)
        for arm in job.arms:
            session.rows(f"DROP TABLE temp.main.{arm.name}")
        return aggregate

    def sample(self, catalog: Catalog, table: TableName, columns: Iterable[Column], share: int) -> str | None:
        """A subquery of one row in `share`, for the advisor. It can be read until exit. None if DuckDB must draw it."""
        wanted = {column: f"fact_{at}" for at, column in enumerate(dict.fromkeys(columns))}
        try:
            facts = read_facts(table, wanted, catalog, None)
        except Refusal:
            return None
        lookups = {lookup: catalog.connection.sql(lookup.sql).to_arrow_table() for lookup in facts.lookups}
        (rows,) = self.run(facts, lookups, [f"SELECT * FROM ({facts.sql}) WHERE rand(0) * {share} < 1"], "a sample")
        held = catalog.connection.from_arrow(rows)
        self.callback(held.close)
        named = (f"CAST({name} AS {column.type}) AS {quote(column.name)}" for column, name in wanted.items())
        return f"(SELECT {', '.join(named) or 1} FROM ({held.sql_query()}))"


def _receive(
    session: Session, aggregate: Aggregate, job: Job, results: list[pa.Table], into: str, is_new: bool
) -> Aggregate:
    catalog, design = session.catalog, aggregate.design
    held = [session.connection.from_arrow(table) for table in results]
    totals, *others = (f"({relation.sql_query()})" for relation in held)
    sets = dict(zip(job.sets, others, strict=True))
    no_facts = star_sql(design.tables, design.attributes, lambda table: f"(FROM {base_tables(catalog)(table)} LIMIT 0)")
    sizes = {}
    for partial, dictionary in stored_dictionaries(aggregate, catalog).items():
        if is_new:
            session.rows(f"CREATE OR REPLACE TABLE {dictionary} AS {new_codes(design, partial, no_facts, None)}")
        values = f"SELECT DISTINCT value FROM {sets[partial]}"
        sizes[partial] = session.value(f"INSERT INTO {dictionary} {numbered(values, dictionary)}")
    if is_new and sizes:
        facts = session.value(f"SELECT coalesce(sum({job.partials[ROWS]}), 0) FROM {totals}")
        aggregate = with_set_kinds(aggregate, sizes, len(results[0]), facts)
        sets = {
            new: sets[old] for old, new in zip(design.partials, aggregate.design.partials, strict=True) if old in sets
        }
    elif sizes:
        aggregate = with_longer_bitmaps(session, aggregate)
    # The local scan of no facts gives each column its name and its type.
    empty = group_facts(aggregate, no_facts, stored_dictionaries(aggregate, catalog))
    session.rows(f"CREATE OR REPLACE TEMP TABLE {into} AS {empty}")
    session.rows(f"INSERT INTO {into} {_rows(aggregate, replace(job, totals=totals, sets=sets), catalog)}")
    return aggregate


def _rows(aggregate: Aggregate, received: Job, catalog: Catalog) -> str:
    """The groups with their keys in place of their codes, and each set gathered into one value."""
    design, source = aggregate.design, f"{received.totals} AS totals"
    columns: dict[object, str] = {key: f"totals.{name}" for key, name in received.keys.items()}
    columns |= {partial: f"totals.{name}" for partial, name in received.partials.items()}
    for arm in received.arms:
        source += f" JOIN ({decoding_sql(arm)}) USING ({arm.name}_code)"
        columns |= {key: f"{arm.name}_key_{at}" for at, key in enumerate(arm.keys)}
    for at, (partial, values) in enumerate(received.sets.items()):
        gathered = _gathered(aggregate, partial, values, received.groups, stored_dictionaries(aggregate, catalog))
        same = " AND ".join(f"totals.{name} IS NOT DISTINCT FROM set_{at}.{name}" for name in received.groups)
        source += f" JOIN ({gathered}) AS set_{at} ON {same or 'true'}"
        columns[partial] = f"set_{at}.gathered"
    return f"SELECT {', '.join(columns[content] for content in design.names)} FROM {source}"


def _gathered(
    aggregate: Aggregate, partial: Partial, values: str, groups: list[str], dictionaries: Mapping[Partial, str]
) -> str:
    if partial.needs_dictionary:
        value = partial.build(code="code", last_code=aggregate.bits.get(aggregate.design.names[partial], 0) - 1)
        values += f" AS seen LEFT JOIN {dictionaries[partial]} AS known ON known.value IS NOT DISTINCT FROM seen.value"
    else:
        value = "list(struct_pack(v := value, n := n)) FILTER (WHERE value IS NOT NULL)"
    return f"SELECT {', '.join([*groups, f'{value} AS gathered'])} FROM {values}{group_by(groups)}"
