"""How values travel between DuckDB and NumPy, by way of Arrow, without changing."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rolap.names import Column
from rolap.ptree.bits import Integers
from rolap.quoting import quote

Flags = NDArray[np.bool_]

FLOATS = ("FLOAT", "DOUBLE")
WHOLE_NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")
"""The integer types that fit in 64 signed bits."""
DIGITS = 18
"""The decimal digits that always fit in 64 bits."""

_INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")
_NATIVE = re.compile(r"VARCHAR|BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\([\d, ]+\)|DATE|TIMESTAMP( WITH .*)?")
_AS_TEXT = re.compile(r"FLOAT|DOUBLE|U?HUGEINT|UUID|BLOB|TIME|TIMESTAMP_[NM]?S|INTERVAL|ENUM\(.*\)", re.DOTALL)
_NULL_FLOAT = np.int64(0x7FF4_0000_0000_0001)  # a NaN that no arithmetic gives


@dataclass(frozen=True)
class Carrier:
    """A type of at most 64 bits, as DuckDB and as Arrow name it."""

    sql: str
    arrow: pa.DataType

    def array(self, values: NDArray[Any], known: Flags | None = None) -> pa.Array:
        """Unlike `pyarrow.array`, this does not load pandas."""
        data = np.ascontiguousarray(values, np.int32 if self.arrow.bit_width == 32 else values.dtype)
        validity = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
        return pa.Array.from_buffers(self.arrow, len(data), [validity, pa.py_buffer(data)])


BIGINT, INTEGER, DOUBLE = Carrier("BIGINT", pa.int64()), Carrier("INTEGER", pa.int32()), Carrier("DOUBLE", pa.float64())
_TIMES = (
    Carrier("DATE", pa.date32()),
    Carrier("TIMESTAMP", pa.timestamp("us")),
    Carrier("TIMESTAMP WITH TIME ZONE", pa.timestamp("us", "UTC")),
)


def carrier_of(kind: str) -> Carrier | None:
    """What holds a type's values as 64-bit integers, if they are small enough, or as floats."""
    if kind in FLOATS:
        return DOUBLE
    if (scale := scale_of(kind)) is None:
        return next((carrier for carrier in _TIMES if carrier.sql == kind), None)
    if _INTEGER.fullmatch(kind):
        return BIGINT
    return Carrier(f"DECIMAL({DIGITS},{scale})", pa.decimal64(DIGITS, scale)) if scale <= DIGITS else None


def carrier_for(column: Column) -> Carrier:
    """That of a column that is stored as a number or a float."""
    carrier = carrier_of(column.type)
    assert carrier
    return carrier


def scale_of(kind: str) -> int | None:
    """The digits after the point, for integers and decimals."""
    decimal = _DECIMAL.fullmatch(kind)
    return int(decimal[2]) if decimal else 0 if _INTEGER.fullmatch(kind) else None


def limits_of(kind: str) -> tuple[int, int]:
    """The least and the greatest value of an integer or a decimal type, leaving out the point."""
    if decimal := _DECIMAL.fullmatch(kind):
        return 1 - 10 ** int(decimal[1]), 10 ** int(decimal[1]) - 1
    bits = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32}.get(kind.removeprefix("U"), 64)
    return (0, 2**bits - 1) if kind.startswith("U") else (1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece. For one with no pieces, `combine_chunks` would load pandas."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks > 1:
        return column.combine_chunks()
    return column.chunk(0) if column.num_chunks else pa.nulls(0, column.type)


def raw(column: pa.Array | pa.ChunkedArray) -> tuple[Integers, Flags | None]:
    """The bits of a carrier's values and, if any is NULL, which are not."""
    array = whole(column)
    if not len(array):
        return np.empty(0, np.int64), None
    validity, data = array.buffers()
    width, rows = array.type.bit_width, slice(array.offset, array.offset + len(array))
    step = max(1, width // 64)  # a decimal's low word comes first
    values = np.frombuffer(data, np.int32 if width == 32 else np.int64, rows.stop * step)[::step][rows]
    if not array.null_count:
        return values.astype(np.int64), None
    return values.astype(np.int64), np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows].view(bool)


def narrow(column: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """The values of an INTEGER column without NULLs, as they are. Fresh memory is dear, so none is widened."""
    array = whole(column)
    return np.frombuffer(array.buffers()[1] or b"", np.int32, len(array), array.offset * 4)


def float_codes(bits: Integers) -> Integers:
    """Codes that leave 0 free for NULL."""
    codes = bits ^ _NULL_FLOAT
    codes[codes == 0] = 1
    return codes


def floats(codes: Integers) -> NDArray[np.float64]:
    return (codes ^ _NULL_FLOAT).view(np.float64)


def can_travel(kind: str) -> bool:
    return bool(_NATIVE.fullmatch(kind) or _AS_TEXT.fullmatch(kind))


def outbound(column: Column) -> str:
    """SQL for a column in a type that Arrow holds exactly."""
    return quote(column.name) if _NATIVE.fullmatch(column.type) else f"CAST({quote(column.name)} AS VARCHAR)"


def inbound(sql: str, column: Column) -> str:
    """A select item that makes what came from Arrow that column again."""
    collation = f" COLLATE {quote(*column.collation.split('.'))}" if column.collation else ""
    return f"CAST({sql} AS {column.type}){collation} AS {quote(column.name)}"
