"""Looking at a warehouse without changing it: status, verification and the metadata views."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.state import Damage, State
from rolap.aggregates.verify import count_wrong_groups
from rolap.cubes import find_table, level_names
from rolap.index.freshness import pending_changes
from rolap.ingest.history import loads_sql
from rolap.names import TableName
from rolap.progress import Progress
from rolap.query.meaning import check_meaning
from rolap.query.refusal import Refusal
from rolap.quoting import literal, quote
from rolap.reports import AggregateStatus, CubeStatus, Freshness, IndexStatus, Miss, Status, Verified, plural
from rolap.store.database import Effects
from rolap.store.indexes import Index

_Pending = tuple[int, list[str]]  # the fact rows that have changed, and the dimensions

_MISSES_SHOWN = 10
_VIEWS = {
    "rolap_cubes": "name VARCHAR, fact VARCHAR, rows BIGINT, joins VARCHAR[], measures VARCHAR[]",
    "rolap_aggregates": "name VARCHAR, fact VARCHAR, levels VARCHAR[], partials VARCHAR[], rows BIGINT, bytes BIGINT, "
    "freshness VARCHAR, reason VARCHAR, refreshed_at TIMESTAMP, uses BIGINT",
    "rolap_indexes": "name VARCHAR, fact VARCHAR, columns VARCHAR[], rows BIGINT, bytes BIGINT, segments BIGINT, "
    "freshness VARCHAR, reason VARCHAR, refreshed_at TIMESTAMP, uses BIGINT",
}


def status(state: State) -> Status:
    history = state.session.database.history.read()
    uses = Counter[str | None]()
    for asked, tally in history.items():
        uses[asked.aggregate] += tally.times
    misses = [Miss(asked.label, *tally) for asked, tally in history.items() if asked.aggregate is None]
    block_size = state.session.value(
        "SELECT block_size FROM pragma_database_size() WHERE database_name = ?", [state.session.catalog.database]
    )
    aggregates = [_aggregate_status(a, state, uses[a.name], block_size) for a in state.aggregates]
    indexes = [_index_status(index, state, uses[index.subject]) for index in state.indexes]
    return Status(_cubes(state), aggregates, misses[:_MISSES_SHOWN], indexes)


def verify(state: State, progress: Progress) -> Verified:
    report = Verified([], [], {})
    steps = len(state.aggregates) + len(state.indexes)
    right: list[Aggregate] = []
    for done, aggregate in enumerate(sorted(state.aggregates, key=lambda aggregate: -aggregate.contents.rows)):
        progress(f"Verifying {aggregate.name}", done / steps)
        with _verifying(aggregate.name, report):
            if wrong := count_wrong_groups(aggregate, state, right):
                report.differences.append(f"{aggregate.name} differs from the base tables in {plural(wrong, 'group')}.")
            elif not state.rows(aggregate).lost:
                right.append(aggregate)
    for done, index in enumerate(state.indexes, len(state.aggregates)):
        from rolap.index.verify import verify_index

        progress(f"Verifying {index.subject}", done / steps)
        with _verifying(index.subject, report):
            verify_index(index, state)
    report.checked.extend(aggregate.name for aggregate in state.aggregates if aggregate.name not in report.skipped)
    report.indexes.extend(index.name for index in state.indexes if index.subject not in report.skipped)
    progress("Done", 1)
    return report


@contextmanager
def _verifying(subject: str, report: Verified) -> Iterator[None]:
    try:
        yield
    except Damage as damage:
        report.differences.append(f"{subject}: {damage}.")
    except Refusal as refusal:
        report.skipped[subject] = str(refusal)


def mentions_metadata(sql: str) -> bool:
    return "rolap_" in sql.lower()


def create_metadata_views(state: State, words: set[str]) -> None:
    """Make the metadata views that a statement names, as temporary views of the values as they are now."""
    session = state.session
    for name in words & {*_VIEWS, "rolap_loads"}:
        if any(entry.database != "temp" for entry in session.catalog.named(name)):
            continue  # the user's own table
        session.rows(f"CREATE OR REPLACE TEMP VIEW {quote(name)} AS {_metadata_sql(state, name)}")
        session.changed(Effects(reshapes=True))


def _metadata_sql(state: State, name: str) -> str:
    part = name.removeprefix("rolap_")
    if part == "loads":
        return loads_sql(state.session)
    records: Sequence[Any] = _cubes(state) if part == "cubes" else getattr(status(state), part)
    rows = ", ".join(f"row({', '.join(map(_value, astuple(record)))})" for record in records)
    return f"SELECT unnest(CAST([{rows}] AS STRUCT({_VIEWS[name]})[]), max_depth := 2)"


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]::VARCHAR[]"
    return "NULL" if value is None else literal(str(value))


def _cubes(state: State) -> list[CubeStatus]:
    cubes = []
    for cube in state.model.cubes.values() if state.model else ():
        fact = find_table(state.session.catalog, cube.fact)
        joins = [role.name for role in state.model.roles(cube)] if state.model else []
        cubes.append(CubeStatus(cube.name, cube.fact, state.size(fact) if fact else None, joins, list(cube.measures)))
    return cubes


def _aggregate_status(aggregate: Aggregate, state: State, uses: int, block_size: int) -> AggregateStatus:
    design = aggregate.design
    return AggregateStatus(
        aggregate.name,
        str(aggregate.fact),
        level_names(design, state),
        [str(partial) for partial in design.partials],
        aggregate.contents.rows,
        _bytes(aggregate, state, block_size),
        *_freshness(aggregate.fact, lambda: _pending(aggregate, state)),
        aggregate.refreshed_at,
        uses,
    )


def _index_status(index: Index, state: State, uses: int) -> IndexStatus:
    columns, size = [column.name for column in index.columns], (index.rows, index.bytes, len(index.parts))
    freshness = _freshness(index.fact, lambda: (pending_changes(index, state).count, []))
    return IndexStatus(index.name, str(index.fact), columns, *size, *freshness, index.refreshed_at, uses)


def _freshness(fact: TableName, pending: Callable[[], _Pending]) -> tuple[Freshness, str | None]:
    try:
        rows, dimensions = pending()
    except Refusal as refusal:
        return "stale", str(refusal)
    changes = [f"{plural(rows, 'row')} of {fact}"] * bool(rows) + dimensions
    return ("pending", f"queries merge in the changes to {' and '.join(changes)}") if changes else ("fresh", None)


def _pending(aggregate: Aggregate, state: State) -> _Pending:
    check_meaning(aggregate.meaning, state.session.catalog)
    delta = state.delta(aggregate)
    state.check_intact(aggregate)
    return delta.facts.count, list(dict.fromkeys(str(seal.table) for seal in delta.changed.values()))


def _bytes(aggregate: Aggregate, state: State, block_size: int) -> int:
    """Its blocks on disk, shared ones included. If it is too small to fill one or not yet written, 8 bytes a value."""
    catalog, contents = state.session.catalog, aggregate.contents
    bits = sum(aggregate.bits.values())  # in each row, and each stands for a value in a dictionary
    values = contents.rows * len(aggregate.design.names) + sum(contents.entries.values()) + bits
    estimate = 8 * values + contents.rows * bits // 8
    if estimate < block_size:
        return estimate
    blocks = 0
    for table in filter(catalog.entry, (aggregate.table, *aggregate.dictionaries.values())):
        blocks += state.session.value(
            "SELECT count(DISTINCT block) FROM (SELECT unnest(list_append(additional_block_ids, block_id)) AS block"
            f" FROM pragma_storage_info({literal(catalog.sql(table))})) WHERE block >= 0"
        )
    return blocks * block_size or estimate
