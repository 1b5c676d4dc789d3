"""DuckDB's types on Spark, and the casts that give the same value on both."""

import re

from sqlglot import exp

from rolap.query.dialect import Node, call
from rolap.query.refusal import Refusal

SIGNED = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
FLOATS = ("FLOAT", "DOUBLE")
ZONED = "TIMESTAMP WITH TIME ZONE"
MOMENTS = ("DATE", "TIMESTAMP", ZONED)

# Spark has no unsigned or 128-bit integers. A value that does not fit its stand-in fails the job.
_STAND_INS = {
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    "HUGEINT": "DECIMAL(38,0)",
    "VARCHAR": "STRING",
    "BLOB": "BINARY",
    "TIMESTAMP": "TIMESTAMP_NTZ",
    ZONED: "TIMESTAMP",
}
_SAME = re.compile(r"BOOLEAN|(TINY|SMALL|BIG)INT|INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|DATE")


def spark_type(kind: str) -> str:
    if kind not in _STAND_INS and not _SAME.fullmatch(kind):
        raise Refusal(f"Spark has no type like {kind}")
    return _STAND_INS.get(kind, kind)


def is_integer(kind: str) -> bool:
    return kind.removeprefix("U") in SIGNED


def is_decimal(kind: str) -> bool:
    return kind.startswith("DECIMAL") and kind.endswith(")")


def scale_of(kind: str) -> int:
    return int(kind[:-1].partition(",")[2]) if is_decimal(kind) else 0


def cast(value: Node, kind: str) -> Node:
    """Spark's own cast to its form of a DuckDB type."""
    return exp.Cast(this=value, to=exp.DataType(this=exp.DType.USERDEFINED, kind=spark_type(kind)))


def constant(text: str | None, kind: str) -> Node:
    """A value that DuckDB has spelled."""
    if kind == "BLOB" and text is not None:
        raise Refusal("Spark spells a BLOB in another way")
    if kind in MOMENTS and text is not None and not re.match(r"\d{4}-\d\d-\d\d(?! \(BC)", text):
        raise Refusal(f"{text} is outside the years 1 to 9999")
    return cast(exp.Null() if text is None else exp.Literal.string(text), kind)


def convert(value: Node, source: str, target: str) -> Node:
    """DuckDB's cast, in Spark's terms. Raises Refusal if they could differ."""
    is_exact = is_integer(source) or is_decimal(source)
    if source == target:
        return value
    if target in SIGNED and is_decimal(source):
        return cast(call("round", value), target)  # Spark would cut the fraction off
    if target in SIGNED and source in FLOATS and target != "HUGEINT":
        return cast(call("rint", value), target)
    if source == "DOUBLE" and is_decimal(target) and int(target[8:].partition(",")[0]) <= 18:
        # DuckDB rounds the scaled binary number, where Spark would round its shortest spelling: 1.005 is 1.00.
        scale = scale_of(target)
        whole = cast(call("round", exp.Mul(this=value, expression=constant(f"1e{scale}", "DOUBLE"))), "BIGINT")
        return cast(exp.Mul(this=whole, expression=constant(f"1e-{scale}", f"DECIMAL({scale + 1},{scale})")), target)
    if source in MOMENTS and target in MOMENTS:
        return cast(in_calendar(value, source), target)
    if (
        (is_exact and (is_decimal(target) or target in ("DOUBLE", "BOOLEAN")))
        or (is_integer(source) and (target in (*SIGNED, "FLOAT", "VARCHAR") or _widens_unsigned(source, target)))
        or (source == "BOOLEAN" and target in (*SIGNED, "DOUBLE", "VARCHAR"))
        or (source in FLOATS and target in FLOATS)
    ):
        return cast(value, target)
    raise Refusal(f"Spark casts {source} to {target} by other rules")


def is_read_alike(stored: str, kind: str) -> bool:
    """Whether Spark reads a file's column as a type with DuckDB's values. It would take 12.34 for the integer 1234."""
    if stored in SIGNED:
        return kind in SIGNED[SIGNED.index(stored) :] or is_decimal(kind) or kind == "DOUBLE"
    if is_decimal(stored):
        return is_decimal(kind) and scale_of(kind) >= scale_of(stored)
    return (stored, kind) in ((kind, kind), ("FLOAT", "DOUBLE"), ("BLOB", "VARCHAR"))


def in_calendar(moment: Node, kind: str) -> Node:
    """The moment, or a failed job: Spark takes DuckDB's infinity for a day like any other."""
    low, high = (constant(text, kind) for text in ("0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"))
    is_outside = exp.Not(this=exp.Paren(this=exp.Between(this=moment.copy(), low=low, high=high)))
    failure = call("raise_error", exp.Literal.string("a date is outside the years 1 to 9999"))
    return call("if", is_outside, failure, moment)


def _widens_unsigned(source: str, target: str) -> bool:
    unsigned = [f"U{kind}" for kind in SIGNED]
    return source in unsigned and target in unsigned[unsigned.index(source) :]
