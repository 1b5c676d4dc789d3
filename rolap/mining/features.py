"""The one step from typed columns, with their categories and NULLs, to the numbers that algorithms take."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.options import Column
from rolap.mining.tables import collated, collation, plain, sql_type, with_notes
from rolap.quoting import fold, literal

Kind = Literal["number", "date", "timestamp", "time", "interval", "boolean", "category"]
Encoded = list[np.ndarray]
"""An array for each feature: float64 with NaN for NULL, or int32 codes. They may be read-only."""

_MANY_ROWS = 10
_LIKE_A_KEY = re.compile(r"(^|[\W_])(?i:id|no|nr|num|number|code|uuid|guid|sk|pk)$|(?i:key)$|[a-z](Id|ID)$")
_LIKE_A_NAME = re.compile(r"(name|email|phone)$", re.IGNORECASE)
_IS_IDENTIFIER = b"is identifier"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
DAY = 86_400  # seconds


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The options that say which columns are features."""

    features: list[Column] | None = None
    exclude: list[Column] | None = None
    id: Column | None = None
    categorical: list[Column] | None = None


@dataclass(frozen=True)
class Feature:
    """Dates and timestamps count in days since 1970, and times and intervals in seconds.

    A category's code is its place in `categories`. NULL has the next code, and a value not seen before the one after.
    """

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()  # as text, in the column's own order
    collation: str = ""
    is_zoned: bool = False  # a timestamp that counts in UTC
    is_float: bool = False  # a number that SQL holds in four bytes

    @staticmethod
    def of(name: str, column: pa.ChunkedArray, as_category: bool = False) -> "Feature":
        kind = _kind(name, column.type)
        if kind == "boolean":
            return Feature(name, kind, ("false", "true"))
        if kind != "category" and not as_category:
            is_zoned = bool(getattr(column.type, "tz", None))
            return Feature(name, kind, is_zoned=is_zoned, is_float=pa.types.is_float32(column.type))
        if kind == "interval":
            raise MiningError(f"{name} holds intervals, which can't be categories. Cast it to text.")
        values = pc.unique(column).drop_null()
        order = values.indices if pa.types.is_dictionary(values.type) else values
        return Feature(name, "category", tuple(as_text(values.take(pc.sort_indices(order))).to_pylist()))

    @staticmethod
    def in_table(data: pa.Table, name: str, as_category: bool = False) -> "Feature":
        return replace(Feature.of(name, data[name], as_category), collation=collation(data.field(name)))

    @property
    def is_number(self) -> bool:
        return self.kind not in ("boolean", "category")

    @property
    def null_code(self) -> int:
        return len(self.categories)

    @property
    def codes(self) -> int:
        """How many codes there are."""
        return len(self.categories) + 2

    def encode(self, column: pa.ChunkedArray) -> np.ndarray:
        if not self.is_number:
            kind = _kind(self.name, column.type)
            if self.kind == "boolean" and kind not in ("boolean", "category") and column.null_count < len(column):
                raise MiningError(f"{self.name} is not a boolean here, as it was in training. Cast it.")
            texts = collated(as_text(column), self.collation)
            places = pc.index_in(texts, value_set=self._known)
            codes = _array(places.fill_null(self.null_code + 1) if places.null_count else places)
            return np.where(_array(column.is_null()), np.int32(self.null_code), codes) if column.null_count else codes
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        if {self.kind, _kind(self.name, column.type)} not in ({self.kind}, {"date", "timestamp"}):
            raise MiningError(f"{self.name} is not a {self.kind} here, as it was in training. Cast it.")
        numbers = _numbers(column)
        if np.isinf(numbers).any():
            raise MiningError(f"{self.name} holds an infinite value. Make it NULL, or leave the column out.")
        return numbers

    def literal(self, value: float) -> str:
        """A number of this feature, or a code below `null_code`, as SQL that the column can be compared with."""
        if not self.is_number:
            return self.categories[int(value)] if self.kind == "boolean" else literal(self.categories[int(value)])
        if self.kind == "number":
            # DuckDB rounds a constant to FLOAT to compare it with a FLOAT column. A cut may only be rounded up.
            would_fall = self.is_float and float(np.float32(value)) < value
            return repr(float(value)).removesuffix(".0") + "::DOUBLE" * bool(would_fall)
        if self.kind == "interval":
            return f"INTERVAL '{value:.6f} seconds'"
        try:
            moment = datetime(1970, 1, 1) + (timedelta(seconds=value) if self.kind == "time" else timedelta(days=value))
        except OverflowError as error:
            raise MiningError(f"{self.name} goes beyond the years 1 to 9999. Make such dates NULL.") from error
        if self.is_zoned:
            return f"TIMESTAMPTZ '{moment}+00'"
        if self.kind == "time":
            return f"TIME '{moment.time()}'"
        return f"DATE '{moment.date()}'" if self.kind == "date" and value % 1 == 0 else f"TIMESTAMP '{moment}'"

    @cached_property
    def _known(self) -> pa.Array:
        return collated(pa.array(self.categories, pa.string()), self.collation)


@dataclass(frozen=True)
class Encoder:
    features: tuple[Feature, ...]
    identifiers: tuple[str, ...] = ()  # the columns that were left out as such

    @staticmethod
    def fit(data: pa.Table, selection: Selection, without: Collection[str] = ()) -> "Encoder":
        """`without` is for the target."""
        unwanted = {*without, *(selection.exclude or ()), selection.id}
        names = [name for name in selection.features or data.column_names if name not in unwanted]
        identifiers = [] if selection.features else [name for name in names if _is_identifier(data, name)]
        codes = selection.categorical or ()
        features = [Feature.in_table(data, name, name in codes) for name in names if name not in identifiers]
        if not features:
            raise MiningError("No column is left to be a feature. Name some with features := [...].")
        return Encoder(tuple(features), tuple(identifiers))

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def columns_in(self, data: pa.Table) -> list[str]:
        """The features' columns, as another table spells them."""
        spellings = {fold(name): name for name in data.column_names}
        if missing := [name for name in self.names if fold(name) not in spellings]:
            named = ", ".join(map(repr, missing[:10])) + f" and {len(missing) - 10:,} more" * (len(missing) > 10)
            raise MiningError(
                f"The input has no column {named}, which the model was trained on. Add what is missing, as NULL if it"
                " is unknown, or train with features := [...]."
            )
        return [spellings[fold(name)] for name in self.names]

    def encode(self, data: pa.Table) -> Encoded:
        return [feature.encode(data[name]) for feature, name in zip(self.features, self.columns_in(data), strict=True)]


def row_hashes(columns: Sequence[np.ndarray], seed: int = 0) -> np.ndarray:
    """A random uint64 for each row that depends on its values alone, so that chance need not depend on its place."""
    hashes = np.full(len(columns[0]), seed, np.uint64)
    for column in columns:
        # Adding zero makes 0.0 of -0.0.
        hashes += (column + 0.0).view(np.uint64) if column.dtype == np.float64 else column.astype(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
            hashes ^= hashes >> np.uint64(31)
            hashes *= np.uint64(multiplier)
    return hashes


def shuffle(columns: Sequence[np.ndarray], seed: int = 0) -> np.ndarray:
    """Row numbers that put the rows in a random order, which is the same whatever order they came in."""
    return np.argsort(row_hashes(columns, seed))


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Up to so many of the codes that occur, by falling count."""
    return np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), most)]


def as_text(column: Any) -> Any:
    """Equal numbers get the same text whatever their type, so that 1, 1.0 and 1.00 are one category."""
    text = plain(column).cast(pa.string())
    if pa.types.is_decimal(column.type) and column.type.scale:
        return pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    return text


def with_identifiers_marked(data: pa.Table) -> pa.Table:
    """Settle which columns are identifiers, before the table is cut into parts that are too small to tell."""
    return with_notes(data, _IS_IDENTIFIER, {name: str(_is_identifier(data, name)) for name in data.column_names})


def _is_identifier(data: pa.Table, name: str) -> bool:
    field = data.field(name)
    if mark := (field.metadata or {}).get(_IS_IDENTIFIER):
        return bool(mark == b"True")
    is_text = pa.types.is_string(field.type) or pa.types.is_large_string(field.type)
    is_whole = pa.types.is_integer(field.type) or sql_type(field) == "HUGEINT"
    is_named_so = (_LIKE_A_KEY.search(name) and (is_text or is_whole)) or (_LIKE_A_NAME.search(name) and is_text)
    if not is_named_so or len(data) < _MANY_ROWS or data[name].null_count:
        return False
    if pa.types.is_integer(field.type):  # sorting is several times quicker than hashing so many values
        return bool(np.diff(np.sort(_array(data[name]))).all())
    return bool(len(pc.unique(data[name])) == len(data))


def _kind(name: str, kind: pa.DataType) -> Kind:
    types = pa.types
    tests: dict[Kind, list[Any]] = {
        "number": [types.is_integer, types.is_floating, types.is_decimal, types.is_null],
        "category": [types.is_string, types.is_large_string, types.is_string_view, types.is_dictionary],
        "boolean": [types.is_boolean],
        "date": [types.is_date],
        "timestamp": [types.is_timestamp],
        "time": [types.is_time],
        "interval": [types.is_interval],
    }
    for found, checks in tests.items():
        if any(check(kind) for check in checks):
            return found
    raise MiningError(f"{name} holds lists, structs or bytes, which can't be a feature. Leave it out with exclude.")


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    kind = column.type
    if pa.types.is_interval(kind):
        spans = column.to_pylist()
        return np.array([np.nan if s is None else (30 * s.months + s.days) * DAY + s.nanoseconds / 1e9 for s in spans])
    if pa.types.is_decimal(kind):  # Arrow's own cast is not correctly rounded
        whole = pa.chunked_array([chunk.view(pa.decimal128(38, 0)) for chunk in column.chunks], pa.decimal128(38, 0))
        return np.asarray(_array(whole.cast(pa.float64(), safe=False)) / float(10**kind.scale))
    if not pa.types.is_temporal(kind):
        return _array(column.cast(pa.float64(), safe=False))
    ticks = _array(column.cast(f"int{kind.bit_width}").cast(pa.float64(), safe=False))
    ticks = np.where(abs(ticks) >= 2.0 ** (kind.bit_width - 1) - 1, np.inf, ticks)  # DuckDB's infinite dates
    return (
        ticks if pa.types.is_date(kind) else ticks / (_PER_SECOND[kind.unit] * (1 if pa.types.is_time(kind) else DAY))
    )


def _array(column: Any) -> np.ndarray:
    array: np.ndarray = column.to_numpy(zero_copy_only=False)
    return array
