"""Building an aggregate's table: from the smallest built aggregate that can give it, or else from the facts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from rolap.aggregates.aggregate import Aggregate, Contents
from rolap.aggregates.definition import Definition
from rolap.aggregates.design import Design
from rolap.aggregates.grouping import merge_groups, new_codes
from rolap.aggregates.match import Match
from rolap.aggregates.scan import scan_facts
from rolap.names import Column
from rolap.query.binder import Binder
from rolap.query.joins import base_tables, star_sql, where
from rolap.query.meaning import meaning_of
from rolap.query.partials import Partial
from rolap.query.refusal import Refusal
from rolap.query.star import StarQuery, attributes_of
from rolap.quoting import quote
from rolap.store.seals import row_hash
from rolap.store.session import Session

BITS_PER_ENTRY = 128
"""The bits of a bitmap that take as long to merge as one entry of a list."""

_STAGE = "rolap_stage"
_ROW_GROUP = 122_880  # the rows that DuckDB skips or scans together
_FEW_ROWS = 5_000  # which gain nothing from being sorted or narrowed
_SORT_KEYS = 3  # later ones hardly help to skip, and make the sort slow
_BITMAP_BYTES_PER_FACT = 8  # twice what the lists of codes could take
_BITMAP_HEADROOM = 1.25  # for values that come later
_NARROW_SUM = 10**15  # far enough below 64 bits for refreshes to add to it


class RollUp(NamedTuple):
    parent: Aggregate
    sql: str  # a SELECT of a design's rows from the parent's


def build(session: Session, number: int, definition: Definition, design: Design, roll_up: RollUp | None) -> Aggregate:
    """Create the aggregate's tables: by a roll-up, or else from the facts."""
    aggregate = Aggregate(number, definition, design, meaning_of(design.terms, Binder(session.catalog)), bits={})
    if roll_up:
        return store(session, aggregate, roll_up.sql, at_most=roll_up.parent.contents.rows)
    if session.spark and session.catalog.files(aggregate.fact):
        return _store_stage(session, session.spark.scan(session, aggregate, _STAGE))
    if aggregate.dictionaries:
        aggregate = _with_dictionaries(session, aggregate)
    scan_facts(session, aggregate, _STAGE)
    return _store_stage(session, aggregate)


def roll_ups(
    design: Design, parents: Iterable[Aggregate], rows_of: Callable[[Aggregate], str], binder: Binder
) -> Iterator[RollUp]:
    """The parents that can give a design's rows, smallest first. `rows_of` gives the SQL for a parent's own."""
    if any(partial.needs_dictionary for partial in design.partials):
        return  # it has codes of its own
    for parent in sorted(parents, key=lambda parent: parent.contents.rows):
        if parent.design.fact == design.fact:
            with suppress(Refusal):
                yield RollUp(parent, _roll_up(design, parent.design, rows_of(parent), binder))


def _roll_up(design: Design, parent: Design, parent_rows: str, binder: Binder) -> str:
    match = Match(parent, StarQuery(design.fact, design.joins, design.filters, design.keys), binder)
    columns = [f"{match.value(key)} AS {design.column(key)}" for key in design.keys]
    columns += [f"{match.row(partial)} AS {design.column(partial)}" for partial in design.partials]
    answer = match.answer(parent_rows)
    return merge_groups(design, f"SELECT {', '.join(columns)} FROM {answer.relation}{where(answer.conditions)}")


def store(session: Session, aggregate: Aggregate, rows: str, at_most: int) -> Aggregate:
    """Make the aggregate's table from a SELECT that gives `at_most` so many rows."""
    if at_most > _FEW_ROWS:
        session.rows(f"CREATE OR REPLACE TEMP TABLE {_STAGE} AS {rows}")
        return _store_stage(session, aggregate)
    session.rows(f"CREATE OR REPLACE TABLE {session.catalog.sql(aggregate.table)} AS {rows}")
    return with_contents(session, aggregate, measure(session, aggregate))


def _store_stage(session: Session, aggregate: Aggregate) -> Aggregate:
    """Sort the rows by their first keys, so that filters can skip, and store the sums in 64 bits where they fit."""
    design = aggregate.design
    sums = [design.column(partial) for partial in design.partials if partial.kind == "sum"]
    fitting = "".join(f", coalesce(max(abs(CAST({column} AS DOUBLE))), 0), typeof(max({column}))" for column in sums)
    ((count, *measured),) = session.rows(f"SELECT count(*){fitting} FROM {_STAGE}")
    narrowed = {
        column: f"CAST({column} AS {narrow}) AS {column}"
        for column, largest, kind in zip(sums, measured[::2], measured[1::2], strict=True)
        if (narrow := _narrow_type(kind, largest))
    }
    columns = ", ".join(narrowed.get(column, column) for column in map(quote, design.names.values()))
    is_sorted = design.keys and count > _ROW_GROUP and not aggregate.definition.is_scaffold
    order = f" ORDER BY {', '.join(design.key_columns[:_SORT_KEYS])}" if is_sorted else ""
    session.rows(
        f"CREATE OR REPLACE TABLE {session.catalog.sql(aggregate.table)} AS SELECT {columns} FROM {_STAGE}{order}"
    )
    session.rows(f"DROP TABLE temp.main.{_STAGE}")
    return with_contents(session, aggregate, measure(session, aggregate))


def with_contents(session: Session, aggregate: Aggregate, contents: Contents) -> Aggregate:
    """The aggregate, as its table now stands after a change."""
    session.vouch_for(aggregate.table)
    return replace(aggregate, contents=contents, refreshed_at=datetime.now())


def measure(session: Session, aggregate: Aggregate, rows: str | None = None) -> Contents:
    """The contents of the aggregate's table, or of the `rows` of it that a statement returns."""
    design, table = aggregate.design, session.catalog.sql(aggregate.table)
    stored = session.connection.sql(f"FROM {table}")
    partials = list(map(Column, stored.columns, map(str, stored.types)))[len(design.keys) :]
    lists = [design.names[partial] for partial in design.partials if partial.rules.is_list]
    lengths = "".join(f", coalesce(sum(len({quote(name)})), 0)" for name in lists)
    ((count, total, *entries),) = session.rows(
        f"WITH rolap_measured AS ({rows or f'FROM {table}'})"
        f" SELECT count(*), sum({row_hash(partials)}){lengths} FROM rolap_measured"
    )
    return Contents(count, total or 0, 0, dict(zip(lists, entries, strict=True)))


def _narrow_type(kind: str, largest: float) -> str | None:
    scale = int(kind.rstrip(")").partition(",")[2] or 0)
    if largest * 10**scale >= _NARROW_SUM or scale > 15:
        return None
    return "BIGINT" if kind == "HUGEINT" else f"DECIMAL(18, {scale})" if kind.startswith("DECIMAL") else None


def _with_dictionaries(session: Session, aggregate: Aggregate) -> Aggregate:
    """Number the values of each distinct count."""
    from rolap.aggregates.sample import Sample

    design, catalog = aggregate.design, session.catalog
    sample = Sample(session, design.tables, [*design.keys, *(p.arguments[0] for p in aggregate.dictionaries)])
    sizes = {}
    for partial, dictionary in aggregate.dictionaries.items():
        read = attributes_of([*partial.arguments, *design.filters])
        joins = [join for join in design.joins if any(join in attribute.table.path for attribute in read)]
        codes = new_codes(design, partial, star_sql([design.fact, *joins], read, base_tables(catalog)), None)
        sizes[partial] = session.value(f"CREATE OR REPLACE TABLE {catalog.sql(dictionary)} AS {codes}")
    entries = {partial: sample.groups([*design.keys, *partial.arguments]) for partial in sizes}
    return with_set_kinds(aggregate, sizes, sample.groups(design.keys), sample.population, entries)


def with_set_kinds(
    aggregate: Aggregate,
    sizes: Mapping[Partial, int],
    groups: int,
    facts: int,
    entries: Mapping[Partial, int] | None = None,
) -> Aggregate:
    """Choose bitmaps for the distinct counts that fill them well enough.

    `sizes` are those of their dictionaries, and `entries` those of their lists, which have at most one for each fact.
    """
    design = aggregate.design
    partials, bits = list(design.partials), {}
    for partial, values in sizes.items():
        length = _bitmap_length(values)
        listed = entries[partial] if entries else facts
        if groups * length <= min(8 * _BITMAP_BYTES_PER_FACT * facts, BITS_PER_ENTRY * listed):
            bits[design.names[partial]] = length
        else:
            partials[partials.index(partial)] = Partial("codes", partial.arguments)
    return replace(aggregate, design=replace(design, partials=tuple(partials)), bits=bits)


def with_longer_bitmaps(session: Session, aggregate: Aggregate) -> Aggregate:
    """Pad the stored bitmaps that their dictionaries have outgrown."""
    catalog, bits = session.catalog, dict(aggregate.bits)
    for partial, dictionary in aggregate.dictionaries.items():
        name, values = aggregate.design.names[partial], session.value(f"SELECT count(*) FROM {catalog.sql(dictionary)}")
        if values > bits.get(name, values):
            bits[name] = _bitmap_length(values)
            padded = f"CAST(rpad(CAST({quote(name)} AS VARCHAR), {bits[name]}, '0') AS BIT)"
            session.rows(f"UPDATE {catalog.sql(aggregate.table)} SET {quote(name)} = {padded}")
    if bits == aggregate.bits:
        return aggregate
    contents = replace(measure(session, aggregate), unsorted=aggregate.contents.unsorted)
    return replace(aggregate, bits=bits, contents=contents)


def _bitmap_length(values: int) -> int:
    return int(values * _BITMAP_HEADROOM) + 64
