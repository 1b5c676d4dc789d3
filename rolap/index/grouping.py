"""How one field divides the selected rows into groups, and the values that name those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rolap.index.carriers import INTEGER, Flags
from rolap.index.encoding import every_code, values_of
from rolap.index.levels import Labels
from rolap.ptree.bits import Rows
from rolap.store.indexes import Field

_FEW_TEXTS = 4096  # more are handed over as a dictionary


@dataclass(frozen=True, eq=False)
class Grouping:
    """How one axis divides the selected rows. Only the labels that can occur have a place."""

    field: int
    entries: Rows  # by code
    places: Rows  # by entry
    labels: Rows  # by place
    columns: Sequence[pa.Array]  # by label

    @staticmethod
    def of_level(field: int, entries: Rows, labels: Labels, passes: Flags) -> Grouping:
        occurs = np.zeros(labels.count + 1, bool)
        occurs[labels.of_entry[passes]] = True
        used = occurs.nonzero()[0].astype(np.uint32)
        places = np.zeros(len(occurs), np.uint32)
        places[used] = np.arange(len(used))
        return Grouping(field, entries, places.take(labels.of_entry), used, labels.columns)

    @staticmethod
    def of_span(at: int, field: Field) -> Grouping:
        """By a number itself: each value from its least to its greatest, and NULL."""
        codes = every_code(field)
        entries, places = np.zeros(max(field.most, 0) + 1, np.uint32), np.arange(len(codes), dtype=np.uint32)
        entries[codes] = places
        return Grouping(at, entries, places, places, [values_of(field, codes)])

    def arrays(self, places: NDArray[Any]) -> Iterator[pa.Array]:
        labels = INTEGER.array(self.labels[places])
        for column in self.columns:
            repeats_text = column.type == pa.string() and len(labels) > max(len(column), _FEW_TEXTS)
            yield pa.DictionaryArray.from_arrays(labels, column, safe=False) if repeats_text else column.take(labels)
