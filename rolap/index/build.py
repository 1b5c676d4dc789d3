"""Building an index, and folding pending changes into one at a cost that follows the changes."""

from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import datetime
from itertools import chain

import numpy as np

from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.cubes import CubeStar
from rolap.index import files, match  # noqa: F401 (so that every kernel is compiled now, and not by the first query)
from rolap.index.current import current_of
from rolap.index.encoding import Codes, choose_fields, code_type, encode, extended, with_members
from rolap.index.segment import Segment, write_gone, write_segment
from rolap.index.upkeep import Rankings
from rolap.progress import Progress, silent
from rolap.query.refusal import Refusal
from rolap.store.indexes import Index, Order, Part
from rolap.store.session import Session

SEGMENT_BYTES = 3 * 2**30
"""About the most memory that sorting one segment takes."""

_WORKING_BYTES_PER_ROW = 48
_MEMBERS_SHARE = 0.2  # of the time of a build
_MERGE_RATIO = 2


def build(state: State, star: CubeStar, rankings: Rankings, order: Order, progress: Progress) -> Index:
    """Create a cube's tables of members, and write its files."""
    session, fact = state.session, table_name(star.fact)
    progress(f"Measuring {fact}", 0)
    fields = choose_fields(session, fact, list(rankings))
    if not fields:
        raise Refusal(f"{fact} has no column that can be indexed")
    for at, field in enumerate(fields):
        if field.kind in ("key", "value"):
            progress(f"Numbering {', '.join(c.name for c in field.columns)}", _MEMBERS_SHARE * (at + 1) / len(fields))
            fields[at] = with_members(session, field, star.fact, rankings.get(field.columns, ()))
    omitted = tuple(c for c in session.catalog.columns(fact) if not any(c in field.columns for field in fields))
    index = Index(star.cube.name, fact, order, tuple(fields), omitted, rows=state.size(fact))
    with closing(encode(session, fields, session.catalog.sql(fact))) as batches:
        parts = tuple(_write(session, index, batches, index.rows, progress))
    return replace(index, parts=parts, refreshed_at=datetime.now())


def fold_in(index: Index, state: State) -> Index:
    """New rows become a segment, and deleted ones are struck out. Raises Refusal if it takes a rebuild.

    The new segment takes in the last ones while they are about its size, so there are only ever a few, and each row
    is sorted again only a few times.
    """
    session, current = state.session, current_of(index, state)
    rows = session.value(f"SELECT count(*) FROM {current.added}") if current.added else 0
    if current.added:
        index = replace(index, fields=tuple(extended(session, index.fields, current.added)))
    kept, merged = list(zip(index.parts, current.segments, strict=True)), []
    while kept and (alive := kept[-1][1].alive.count()) <= max(_MERGE_RATIO * rows, kept[-1][1].rows // 2):
        if rows + alive > _most_rows(index):
            break
        rows += alive
        merged.append(kept.pop()[1])
    parts = [
        part if segment.alive.count() == part.rows else write_gone(current.folder, part, segment.alive)
        for part, segment in kept
    ]
    with closing(encode(session, index.fields, current.added)) if current.added else nullcontext(()) as added:
        parts += _write(session, index, chain(*map(Segment.decoded, merged), added), rows, silent)
    return replace(index, parts=tuple(parts), rows=state.size(index.fact), refreshed_at=datetime.now())


def _write(session: Session, index: Index, batches: Iterable[Codes], rows: int, progress: Progress) -> Iterator[Part]:
    """Gather the batches into segments of equal size, and write each when it is full."""
    folder, left = files.folder_of(session.database), rows
    size = -(-rows // max(1, -(-rows // _most_rows(index))))
    columns: Codes = []
    filled = 0
    for batch in batches:
        while len(batch[0]):
            if not left:
                raise Refusal(f"the join to its members gave more rows than {index.fact} has")
            columns = columns or [np.empty(min(size, left), code_type(field)) for field in index.fields]
            count = min(len(batch[0]), len(columns[0]) - filled)
            for column, codes in zip(columns, batch, strict=True):
                column[filled : filled + count] = codes[:count]
            batch, filled, left = [codes[count:] for codes in batch], filled + count, left - count
            done = _MEMBERS_SHARE + (1 - _MEMBERS_SHARE) * (rows - left - filled / 2) / rows
            progress(f"{'Reading' if filled < len(columns[0]) else 'Sorting'} {index.fact}", done)
            if filled == len(columns[0]):
                yield write_segment(folder, index, columns)
                columns, filled = [], 0
    if left:
        raise Refusal(f"the join to its members lost rows of {index.fact}")


def _most_rows(index: Index) -> int:
    return SEGMENT_BYTES // (_WORKING_BYTES_PER_ROW + sum(code_type(field).itemsize for field in index.fields))
