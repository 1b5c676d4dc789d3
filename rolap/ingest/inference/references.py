"""Checks proposed references on the data, and chooses among those that hold."""

from collections.abc import Sequence
from functools import cache, partial

from rolap.ingest.inference.candidates import Clue, Reference, kinship
from rolap.ingest.inference.naming import column_names
from rolap.ingest.inference.tables import Kind, Rows, Table
from rolap.ingest.names import all_present, column_list

SAMPLE_ROWS = 100_000

# Counts and durations stay below this, and keys such as 20260131 don't.
_LARGE_NUMBER = 100_000


def confirm(proposed: Sequence[Reference], rows: Rows) -> list[Reference]:
    """The references that the data bears out, in the same order. A few orphans or duplicate keys are allowed."""
    is_key = cache(partial(_is_key, rows))
    return [
        reference
        for reference in proposed
        if reference.clue is Clue.DECLARED
        or (
            is_key(reference.target, reference.key)
            and not (_may_be_twins(reference) and is_key(reference.source, reference.on))
            and _values_match(reference, rows)
        )
    ]


def choose(confirmed: Sequence[Reference]) -> list[Reference]:
    """The best reference from each column, leaving out coincidences and whatever would close a cycle."""
    chosen: list[Reference] = []
    for reference in confirmed:
        source, target = reference.source, reference.target
        if any((other.source, other.on) == (source, reference.on) for other in chosen):
            continue
        if not _reaches(target, source, chosen) and not _is_coincidence(reference, confirmed):
            chosen.append(reference)
    return chosen


def _is_key(rows: Rows, table: Table, columns: tuple[str, ...]) -> bool:
    if columns == table.primary_key or not table.size:
        return True
    [(values, total)] = rows(
        f"SELECT count(*), coalesce(sum(n), 0) FROM (SELECT count(*) AS n FROM {table.sample(columns, SAMPLE_ROWS)} "
        f"WHERE {all_present(columns)} GROUP BY {column_list(columns)})"
    )
    # A large table with few values may have none in the sample.
    if not total:
        return table.size < SAMPLE_ROWS
    return bool(total - values <= max(2, total // 10) and values > total / 2)


def _may_be_twins(reference: Reference) -> bool:
    """`sale_id` numbers the rows of both `sales_2025` and `sales_2026`, and doesn't join them."""
    source, target = reference.source, reference.target
    name = column_names(source)[reference.on[0]]
    return source.columns == target.columns or kinship(name, source) >= max(1, kinship(name, target))


def _values_match(reference: Reference, rows: Rows) -> bool:
    source, target = reference.source, reference.target
    on, key = column_list(reference.on), column_list(reference.key)
    aliases = [f"c{position}" for position in range(len(reference.on))]
    name = column_names(source)[reference.on[0]]
    # Small numbers are all keys of something, so `delivery_time` needs more than a match to refer to `time`.
    may_be_amount = (
        source.columns[reference.on[0]] is Kind.INTEGER
        and not name.marked
        and reference.clue is not Clue.KEY_NAME
        and (reference.clue is not Clue.TABLE_NAME or "".join(name.words) != name.stem)
    )
    # Block sampling reads only the blocks that it picks.
    blocks = f"USING SAMPLE {100 * SAMPLE_ROWS / source.size:f}% (system, 1)" if source.size > SAMPLE_ROWS else ""
    [(present, matched, large)] = rows(
        f"SELECT count(*), count(found), {f'max(c0) >= {_LARGE_NUMBER}' if may_be_amount else 'true'} "
        f"FROM (FROM (SELECT {on} FROM {source.sql} {blocks}) WHERE {all_present(reference.on)}) "
        f"AS source({column_list(aliases)}) "
        f"LEFT JOIN (SELECT DISTINCT true, {key} FROM {target.sql}) AS target(found, {column_list(aliases)}) "
        f"USING ({column_list(aliases)})"
    )
    if not present or not target.size:  # nothing is loaded yet, so only names can tell
        return reference.clue >= Clue.ROLE and (name.marked or reference.clue is Clue.TABLE_NAME)
    needed = 0.5 if reference.clue >= Clue.KEY_NAME else 0.7 if reference.clue is Clue.ROLE else 0.9
    return bool(large and matched >= needed * present)


def _is_coincidence(reference: Reference, confirmed: Sequence[Reference]) -> bool:
    """Whether the two tables merely share columns, with neither describing the other."""
    if reference.clue is Clue.DECLARED:
        return False
    source, target = reference.source, reference.target
    if len(reference.key) > 1:
        # Two fact tables at one grain: each part of the key is a reference in its own right.
        return all(any((other.source, other.on) == (target, (part,)) for other in confirmed) for part in reference.key)
    # Customers have a city, and markets may have one each; but a market is known by its own key.
    inbound = [other for other in confirmed if other.target == target]
    usual_key = max(inbound, key=lambda other: (other.clue, other.source.size)).key
    if reference.key == usual_key:
        return False
    joined_already = any((other.source, other.target, other.key) == (source, target, usual_key) for other in confirmed)
    return joined_already or reference.clue is not Clue.TABLE_NAME


def _reaches(start: Table, goal: Table, references: Sequence[Reference]) -> bool:
    reached = {start}
    while further := {reference.target for reference in references if reference.source in reached} - reached:
        reached |= further
    return goal in reached
