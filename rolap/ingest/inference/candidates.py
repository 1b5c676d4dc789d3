"""Proposes references between tables, from their declarations and their names alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import permutations

from rolap.ingest.inference.naming import Name, abbreviates, column_names, table_stem
from rolap.ingest.inference.tables import Kind, Table
from rolap.quoting import fold


class Clue(IntEnum):
    """Why a column seems to refer to a key, from the weakest reason to the strongest."""

    TYPE = 1  # sold_on -> calendar.date
    ENDING = 2  # orderdate -> datekey
    ABBREVIATION = 3  # cust_id -> customers.id
    ROLE = 4  # ship_time_id -> time.time_id
    KEY_NAME = 5  # time_id -> time_by_day.time_id
    TABLE_NAME = 6  # market_id -> markets.id
    DECLARED = 7


@dataclass(frozen=True)
class Reference:
    """The columns `on` of `source` hold the `key` of `target`."""

    source: Table
    on: tuple[str, ...]
    target: Table
    key: tuple[str, ...]
    clue: Clue


Names = Mapping[Table, Mapping[str, Name]]


def propose(tables: Sequence[Table]) -> list[Reference]:
    """Every reference worth checking on the data, the likeliest first."""
    names = {table: column_names(table) for table in tables}
    keys = {table: _possible_keys(table, names[table]) for table in tables}
    found: list[Reference] = []
    for source, target in permutations(tables, 2):
        found += _declared(source, target)
        found += _by_name(source, target, keys[target], names)
        if len(target.primary_key) > 1 and len(on := source.spell(target.primary_key)) == len(target.primary_key):
            found.append(Reference(source, on, target, target.primary_key, Clue.KEY_NAME))

    def promise(reference: Reference) -> tuple[int, ...]:
        source, target = reference.source, reference.target
        return (
            reference.clue,
            source.schema == target.schema,
            kinship(names[target][reference.key[0]], target),
            reference.key == target.primary_key,
            # Of two tables that could each describe the other, the wordier is the dimension.
            sum(kind is Kind.TEXT for kind in target.columns.values()),
        )

    return sorted(found, key=promise, reverse=True)


def kinship(name: Name, table: Table) -> int:
    """How far a column is named after a table: 2 for `id` or `store_id` in `store`, 1 in `store_copy`, else 0."""
    stem = table_stem(table.name)
    return 2 if name.stem in ("", stem) else int(name.stem in stem)


def _declared(source: Table, target: Table) -> Iterator[Reference]:
    for foreign in source.foreign_keys:
        if source.schema == target.schema and fold(foreign.table) == fold(target.name):
            yield Reference(source, source.spell(foreign.columns), target, target.spell(foreign.key), Clue.DECLARED)


def _possible_keys(table: Table, names: Mapping[str, Name]) -> list[str]:
    """The columns that other tables might refer to."""
    return [
        column
        for position, (column, kind) in enumerate(table.columns.items())
        if kind not in (Kind.FRACTION, Kind.OTHER)
        and (position == 0 or (column,) == table.primary_key or names[column].marked or kind is not Kind.INTEGER)
    ]


def _by_name(source: Table, target: Table, keys: list[str], names: Names) -> Iterator[Reference]:
    for column, name in names[source].items():
        kind = source.columns[column]
        if kind is Kind.FRACTION and name.marked:
            kind = Kind.INTEGER  # data frames turn whole numbers into floats to hold a NULL
        for key in keys:
            if target.columns[key] is kind and (clue := _clue(name, target, key, names[target][key])):
                yield Reference(source, (column,), target, (key,), clue)


def _clue(name: Name, target: Table, key: str, key_name: Name) -> Clue | None:
    """What, if anything, ties a column of this name to the target's key."""
    if not name.stem:
        return None  # a bare `id` is its own table's
    subject = table_stem(target.name)
    leads = (key,) == (target.primary_key or tuple(target.columns)[:1])
    identifies = leads or kinship(key_name, target) > 0
    if name.stem == subject and (identifies or key_name.stem == "name"):
        return Clue.TABLE_NAME
    if name.stem == key_name.stem and (identifies or key_name.stem != "name"):
        return Clue.KEY_NAME
    is_day = target.columns[key] is Kind.DATE and (leads or key_name.stem in ("date", "day"))
    if not identifies and not is_day:
        return None

    subjects = [stem for stem in (subject, key_name.stem) if stem]
    tails = [Name(name.words[start:], name.marked).stem for start in range(len(name.words))]
    if any(tail in subjects for tail in tails):
        return Clue.ROLE
    if name.marked and any(abbreviates(tail, stem) for tail in tails for stem in subjects):
        return Clue.ABBREVIATION
    if any(len(stem) >= 4 and name.stem.endswith(stem) for stem in subjects):
        return Clue.ENDING
    return Clue.TYPE if is_day else None
