"""A segment: some fact rows, sorted together and stored field by field as bit slices in one file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rolap.index import files
from rolap.index.encoding import ROW_GROUP, Codes
from rolap.ptree import BitSlices, PTree, Ranges, peano_order, simple_order
from rolap.ptree.bits import FAN_OUT, Integers, Rows, Words, count_nodes
from rolap.ptree.tree import row_batches
from rolap.store.indexes import Field, Index, Part

_ORDERS = {"peano": peano_order, "sorted": simple_order}
ARRAYS = ("packed", "bounds", "nodes", "leaves")
# Past its top bits a slice is noise, and few rows are still tied with a bound: those are read from the packed values.
_DEPTHS = {"key": 12, "value": 12, "number": 8, "float": 0}
_SAMPLE_ROWS = 2048
_FIELDS_AT_ONCE = 2  # each takes some 20 bytes a row while it is cut


@dataclass(frozen=True, eq=False)
class Stored:
    """One field of a segment."""

    codes: BitSlices
    zones: Integers  # the least and the greatest code in each row group of the table, which DuckDB skips by
    sample: Integers

    @property
    def has_nulls(self) -> bool:
        """Whether the code 0 may be there."""
        return self.codes.base <= 0


@dataclass(frozen=True, eq=False)
class Segment:
    rows: int
    fields: Sequence[Stored] = field(repr=False)
    alive: PTree

    @cached_property
    def occupied(self) -> Integers:
        """The numbers of the nodes that have rows."""
        return self.alive.occupied()

    def batches(self, tree: PTree) -> Iterator[tuple[Rows, Codes]]:
        """The rows that are in a tree, with their codes."""
        numbers = tree.occupied()
        for rows in row_batches(numbers, tree.words(numbers), ROW_GROUP):
            yield rows, [stored.codes.take(rows) for stored in self.fields]

    def decoded(self) -> Iterator[Codes]:
        return (codes for _, codes in self.batches(self.alive))

    def shares(self, conditions: Mapping[int, Ranges]) -> NDArray[np.float64]:
        """About how many of the rows are left before each condition, and after the last."""
        left = np.arange(len(self.fields[0].sample))
        counts = [len(left)]
        for at, ranges in conditions.items():
            left = left[ranges.holds(self.fields[at].sample[left])]
            counts.append(len(left))
        return np.divide(counts, counts[0])

    def share_of_zones(self, conditions: Mapping[int, Ranges]) -> float:
        """About how much of these rows DuckDB would have to read in the table itself."""
        read = np.ones(len(self.fields[0].zones), bool)
        for at, ranges in conditions.items():
            zones = self.fields[at].zones
            read &= ranges.lows.searchsorted(zones[:, 1], "right") > ranges.highs.searchsorted(zones[:, 0])
        return np.count_nonzero(read) / len(read)


def write_segment(folder: Path, index: Index, columns: Codes) -> Part:
    """Sort the rows and write them out. `columns` is emptied, so that memory is freed as the work goes on."""
    rows, order = len(columns[0]), _order(index, columns)

    def cut(at: int) -> dict[str, Words]:
        codes = columns[at]
        columns[at] = codes[:0].copy()
        starts = np.arange(0, rows, ROW_GROUP)
        zones = np.stack([np.minimum.reduceat(codes, starts), np.maximum.reduceat(codes, starts)], 1).astype(np.int64)
        slices = BitSlices.of(
            codes if order is None else codes.take(order, mode="clip"), depth=_DEPTHS[index.fields[at].kind]
        )
        sample = slices.take(np.linspace(0, rows - 1, min(rows, _SAMPLE_ROWS), dtype=np.uint32))
        signed = {"zones": zones, "sample": sample, "scale": np.array([slices.base, slices.width], np.int64)}
        return {name: getattr(slices, name) for name in ARRAYS} | {k: v.view(np.uint64) for k, v in signed.items()}

    def arrays() -> Iterator[tuple[str, Words]]:
        with ThreadPoolExecutor(_FIELDS_AT_ONCE) as pool:
            for at, named in enumerate(pool.map(cut, range(len(columns)))):
                yield from ((f"{at} {name}", array) for name, array in named.items())

    return Part(files.write(folder, arrays()), rows)


def write_gone(folder: Path, part: Part, alive: PTree) -> Part:
    """The part with only these rows left."""
    return part._replace(gone=files.write(folder, [("rows", (~alive).rows().astype(np.uint64))]))


def read_segment(folder: Path, part: Part, fields: Sequence[Field]) -> Segment:
    """Raises Refusal."""
    arrays = files.read(folder, part.file)
    try:
        alive = ~PTree.of_rows(files.read(folder, part.gone)["rows"] if part.gone else [], part.rows)
        return Segment(part.rows, [_stored(arrays, at, part.rows) for at in range(len(fields))], alive)
    except (LookupError, ValueError) as error:
        raise files.unusable(part.file, "is damaged") from error


def _stored(arrays: Mapping[str, Words], at: int, rows: int) -> Stored:
    zones, sample, scale = (arrays[f"{at} {name}"].view(np.int64) for name in ("zones", "sample", "scale"))
    base, width = scale.tolist()
    codes = BitSlices(rows, base, width, *(arrays[f"{at} {name}"] for name in ARRAYS))
    nodes = count_nodes(rows)  # the kernels take these sizes on trust
    if (codes.packed.size, len(codes.bounds), len(codes.nodes)) != (nodes * FAN_OUT * width + 1, nodes, nodes):
        raise ValueError("The arrays don't fit together.")
    return Stored(codes, zones.copy(), sample)  # the zones are read without checking that the file is still whole


def _order(index: Index, columns: Codes) -> Integers | None:
    """By the foreign keys or, in a table that has none, by the columns with few values."""
    pairs = list(zip(index.fields, columns, strict=True))
    keys = [codes for own, codes in pairs if own.kind == "key"] or [codes for own, codes in pairs if own.is_axis]
    return _ORDERS[index.order](keys).astype(np.int64) if keys and index.order in _ORDERS else None
