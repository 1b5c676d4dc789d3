"""Finds a dimension's hierarchies: chains of columns in which each value lies under one value of the one before."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

from rolap.ingest.inference.calendars import time_hierarchies
from rolap.ingest.inference.naming import Name, column_names, mentions_period, singular, unused
from rolap.ingest.inference.tables import Kind, Rows, Table
from rolap.quoting import quote

SAMPLE_ROWS = 20_000
MAX_LEVELS = 24  # every pair is compared
MAX_HIERARCHIES = 6

# The usual words for levels, roughly coarse to fine. They vouch for a dependency where rows are too few to.
_LADDERS = {
    "place": ("continent", "region", "country", "nation", "state", "province", "district", "county", "city", "town"),
    "kind": ("division", "family", "department", "group", "category", "subcategory", "class", "subclass"),
}
_DESCRIPTIVE = {"address", "street", "phone", "fax", "email", "url", "comment", "note", "first", "last", "middle"}


@dataclass(frozen=True, eq=False)
class _Attribute:
    """A column that might be a level, with its sampled values."""

    column: str
    name: Name
    values: Sequence[str | None]
    counts: Counter[str]
    ladder: str | None
    rung: int


def find_hierarchies(
    table: Table, key: tuple[str, ...], links: Collection[str], rows: Rows
) -> dict[str, tuple[str, ...]]:
    """A dimension's hierarchies by name. `links` are its columns that refer to other tables."""
    found = time_hierarchies(table, key, rows)
    taken = set(found)
    skipped = {*key, *links}
    if found:  # that a month's name gives its number is no hierarchy
        skipped |= {column for levels in found.values() for column in levels}
        skipped |= set(filter(mentions_period, table.columns))
    for chain in _chains(_attributes(table, key, skipped, rows)):
        name = next((level.ladder for level in chain if level.ladder == "place"), None) or "_".join(chain[0].name.words)
        found[unused(name or "levels", taken)] = tuple(level.column for level in chain)
    return found


def _attributes(table: Table, key: tuple[str, ...], skipped: set[str], rows: Rows) -> list[_Attribute]:
    """The columns that group rows, coarse to fine."""
    names = {
        column: name
        for column, name in column_names(table).items()
        if column not in skipped
        and not _DESCRIPTIVE.intersection(name.words)
        # Most whole numbers are amounts.
        and (table.columns[column] is Kind.TEXT or (table.columns[column] is Kind.INTEGER and _is_label(name)))
    }
    if len(names) < 2:
        return []
    selected = ", ".join(f"CAST({quote(column)} AS VARCHAR)" for column in names)
    sample = rows(f"SELECT {selected} FROM {table.sample(key, SAMPLE_ROWS)}")

    attributes = []
    for (column, name), values in zip(names.items(), zip(*sample, strict=True), strict=False):
        counts = Counter(value for value in values if value is not None)
        ladder, rung = _rung(name)
        groups_rows = 1 < len(counts) <= counts.total() / 2
        if counts.total() > len(values) / 2 and (groups_rows or ladder):
            attributes.append(_Attribute(column, name, values, counts, ladder, rung))
    attributes.sort(key=lambda attribute: (len(attribute.counts), attribute.name.marked, attribute.rung))
    return attributes[:MAX_LEVELS]


def _is_label(name: Name) -> bool:
    return name.marked or (len(name.words) == 1 and _rung(name)[0] is not None)


def _rung(name: Name) -> tuple[str | None, int]:
    """The ladder that a name belongs to, if any, and its place there. `store_city` is a city; `city_size` isn't."""
    last = [singular(word) for word in name.words if word != "name"][-1:]
    for ladder, rungs in _LADDERS.items():
        if last and last[0] in rungs:
            return ladder, rungs.index(last[0])
    return None, 0


def _chains(attributes: list[_Attribute]) -> list[list[_Attribute]]:
    """The longest chains of dependencies, for as long as each adds a level."""
    nested = {pair for pair in combinations(attributes, 2) if _nests(*pair)}
    # A code and its label are one level, not two.
    synonyms = {fine for coarse, fine in nested if _same_level(coarse, fine)}
    levels = [attribute for attribute in attributes if attribute not in synonyms]

    def ancestry(level: _Attribute) -> Iterator[list[_Attribute]]:
        above = [other for other in levels if (other, level) in nested]
        parents = [other for other in above if not any((other, between) in nested for between in above)]
        if not parents:
            yield [level]
        for parent in parents:
            yield from ([*chain, level] for chain in ancestry(parent))

    chains = [chain for level in levels for chain in islice(ancestry(level), MAX_HIERARCHIES) if len(chain) > 1]
    kept: list[list[_Attribute]] = []
    for chain in sorted(chains, key=len, reverse=True):
        if set(chain).difference(*kept):
            kept.append(chain)
    return kept[:MAX_HIERARCHIES]


def _same_level(coarse: _Attribute, fine: _Attribute) -> bool:
    different_rungs = coarse.ladder and coarse.ladder == fine.ladder and coarse.rung != fine.rung
    return len(coarse.counts) == len(fine.counts) and not different_rungs


def _nests(coarse: _Attribute, fine: _Attribute) -> bool:
    """Whether `fine` determines `coarse`, with few exceptions and not by chance."""
    pairs = Counter(zip(fine.values, coarse.values, strict=True))
    usual: dict[str, int] = {}
    total = 0
    for (value, parent), count in pairs.items():
        if value is not None and parent is not None:
            usual[value] = max(usual.get(value, 0), count)
            total += count
    exceptions = total - sum(usual.values())
    # Only a value's second and later rows put the dependency to a test, and each may pass it by luck.
    tests = total - len(usual)
    luck = max(coarse.counts.values()) / coarse.counts.total()
    expected_by_chance = tests * (1 - luck)

    if coarse.ladder and coarse.ladder == fine.ladder:
        return total > 0 and exceptions <= max(expected_by_chance / 4, min(tests, 2, total // 4))
    groups_rows = len(fine.counts) <= fine.counts.total() / 2
    significant = (tests - exceptions) * -math.log(luck) >= math.log(10_000)
    return groups_rows and significant and exceptions <= expected_by_chance / 20
