"""An index as of now: its segments without the rows that have gone, and the rows that have come."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np

from rolap.aggregates.state import State
from rolap.index import files
from rolap.index.encoding import encode, group_exactly
from rolap.index.freshness import pending_changes
from rolap.index.memory import keep
from rolap.index.segment import Segment, read_segment
from rolap.ptree import PTree, Ranges
from rolap.ptree.bits import Integers
from rolap.query.refusal import Refusal
from rolap.quoting import quote
from rolap.store.indexes import Index
from rolap.store.seals import SIGN, Changes
from rolap.store.session import Session

_MOST_STRUCK_OUT = 500_000
_MIXER = -0x61C8_8646_80B5_83EB  # 2^64 over the golden ratio


@dataclass(frozen=True, eq=False)
class Current:
    index: Index
    folder: Path
    segments: Sequence[Segment]
    added: str | None = None  # a subquery of the new rows, with the index's columns
    pending: int = 0
    held: duckdb.DuckDBPyRelation | None = None  # keeps the netted changes in memory

    def check_files(self) -> None:
        """Raise Refusal if one has changed since it was mapped."""
        for file in self.index.files:
            files.check_again(self.folder, file)


def current_of(index: Index, state: State) -> Current:
    """Raises Refusal if only a rebuild will bring the index up to date."""
    session, changes = state.session, keep(state, index, pending_changes, index, state)
    folder = files.folder_of(session.database)
    segments = [keep(session.catalog, part, read_segment, folder, part, index.fields) for part in index.parts]
    current = Current(index, folder, segments, pending=changes.count)
    current.check_files()
    if changes.logged:
        return _with_log(session, current, changes)
    return replace(current, added=f"({changes.tail_sql(session.catalog)})") if changes.appended else current


def _with_log(session: Session, current: Current, changes: Changes) -> Current:
    """Net the signed rows. What is left on the negative side must be in the index, and is struck out there."""
    index = current.index
    names = ", ".join(quote(column.name) for column in index.columns)
    held = session.connection.sql(
        f"SELECT CAST(sum({SIGN}) AS BIGINT) AS {SIGN}, {names} FROM {changes.signed_sql(session.catalog)}"
        f"{group_exactly(index.columns)} HAVING sum({SIGN}) <> 0"
    ).materialize()
    netted = f"({held.sql_query()})"
    came, went = (f"(SELECT unnest(range({sign}{SIGN})) AS {SIGN}, {names} FROM {netted})" for sign in "+-")
    ((came_rows, went_rows),) = session.rows(f"SELECT (SELECT count(*) FROM {came}), (SELECT count(*) FROM {went})")
    segments = current.segments
    if went_rows > _MOST_STRUCK_OUT:
        raise Refusal(f"it is stale, because too much of {index.fact} has changed to merge; refresh it")
    if went_rows:
        batches = list(encode(session, index.fields, went))
        columns = [np.concatenate(arrays).astype(np.int64) for arrays in zip(*batches, strict=True)]
        wanted = Counter(zip(*(column.tolist() for column in columns), strict=True))
        found = [_find(segment, columns, wanted) for segment in segments]
        if sum(map(len, found)) != went_rows:
            raise Refusal("it does not hold the rows that were deleted, so it must be damaged; refresh it")
        segments = [
            replace(segment, alive=segment.alive - PTree.of_rows(rows, segment.rows)) if rows else segment
            for segment, rows in zip(segments, found, strict=True)
        ]
    return replace(current, segments=segments, added=came if came_rows else None, held=held)


def _find(segment: Segment, columns: Sequence[Integers], wanted: Counter[tuple[int, ...]]) -> list[int]:
    """Rows with the wanted codes, which are taken off `wanted`. Of rows that are alike, any will do."""
    candidates, hashes, found = segment.alive, row_hashes(columns), []
    for stored, codes in zip(segment.fields, columns, strict=False):
        candidates = stored.codes.select(Ranges.of(codes), candidates)
    for rows, values in segment.batches(candidates):
        likely = np.isin(row_hashes(values), hashes)
        for row, *alike in zip(*(array[likely].tolist() for array in (rows, *values)), strict=True):
            if wanted[key := tuple(alike)]:
                wanted[key] -= 1
                found.append(row)
    return found


def row_hashes(columns: Sequence[Integers]) -> Integers:
    hashes = np.zeros(len(columns[0]) if columns else 0, np.int64)
    for codes in columns:
        hashes = (hashes ^ codes) * _MIXER
        hashes ^= hashes >> 29
    return hashes
