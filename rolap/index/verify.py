"""Reading a whole index back, and comparing it with the fact table."""

from collections.abc import Iterable

import numpy as np

from rolap.aggregates.state import Damage, State
from rolap.index.current import current_of, row_hashes
from rolap.index.encoding import Codes, encode
from rolap.index.freshness import hash_of_members
from rolap.index.segment import ARRAYS
from rolap.ptree import BitSlices
from rolap.store.indexes import Index


def verify_index(index: Index, state: State) -> None:
    """Raises Damage for a difference, and Refusal for an index that is not in use."""
    session, current = state.session, current_of(index, state)
    if any(hash_of_members(session, field) != field.hash for field in index.fields if field.members):
        raise Damage("one of its own tables was changed")
    if not all(_is_consistent(stored.codes) for segment in current.segments for stored in segment.fields):
        raise Damage("its P-trees differ from its values")
    found = _total(codes for segment in current.segments for codes in segment.decoded())
    # A new row that has no codes yet is left out on both sides.
    found += _total(encode(session, index.fields, current.added)) if current.added else 0
    if (found - _total(encode(session, index.fields, session.catalog.sql(index.fact)))) % 2**64:
        raise Damage(f"its rows differ from those of {index.fact}")


def _is_consistent(slices: BitSlices) -> bool:
    values = slices.take(np.arange(slices.size, dtype=np.uint32))
    if values.min() != slices.base:
        return False
    again = BitSlices.of(values, depth=slices.depth)
    return all(np.array_equal(getattr(slices, name), getattr(again, name)) for name in ARRAYS)


def _total(batches: Iterable[Codes]) -> int:
    return sum(len(codes[0]) + int(row_hashes(codes).sum()) for codes in batches)
