"""Proving that all of a file's JSON lines are like its first, so that DuckDB need read it only once, and in types."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rolap.ingest.blocks import line_blocks, map_blocks
from rolap.ingest.conversion import places
from rolap.ingest.guessing import MOST_PLACES
from rolap.ingest.layout import HEAD
from rolap.ingest.names import name_key
from rolap.ingest.plain import all_match

_EXACT_DIGITS = 15  # of a fraction, which DuckDB reads as a double
_MOST_KEYS = 64  # with more, RE2's automaton outgrows its memory, and the proof costs ten times what it saves


class Shape(NamedTuple):
    """What a key's values are, other than null."""

    kind: str  # as DuckDB's json_structure names it
    pattern: str
    places: int | None = None  # the most, of numbers that DuckDB reads exactly

    def fits(self, kind: str) -> bool:
        """Whether DuckDB's own conversion to a type can only keep such a value, or fail."""
        if kind == "DOUBLE":
            return self.kind in ("BIGINT", "DOUBLE")
        scale = places(kind)
        return scale is not None and self.places is not None and self.places <= scale


def prove_shapes(path: Path) -> dict[str, Shape] | None:
    """Each key's shape, if the top records show every key and shape that the file has, and nothing is nested."""
    values: dict[str, list[object]] = {}
    with path.open("rb") as file:
        try:
            for line in islice(file, HEAD):
                for key, value in json.loads(line, parse_float=Decimal).items():
                    values.setdefault(key, []).append(value)
        except (ValueError, AttributeError, ArithmeticError, RecursionError):  # it is no object
            return None
    shapes = {key: shape for key in values if key.isprintable() and name_key(key) and (shape := _shape(values[key]))}
    if not 0 < len(values) <= _MOST_KEYS or len(set(map(name_key, shapes))) < len(values):
        return None
    member = "|".join(f"{_key_pattern(key)}: ?(?:{shape.pattern}|null)" for key, shape in shapes.items())
    record = rf"\{{(?:{member})(?:, ?(?:{member}))*\}}"
    return shapes if all(map_blocks(path, line_blocks(path, 0), partial(all_match, record))) else None


def _shape(values: Sequence[object]) -> Shape | None:
    types = {type(value) for value in values if value is not None}
    if not types:
        return Shape("NULL", "null")
    if types == {str}:
        return Shape("VARCHAR", r'"(?:[^"\\\n]|\\.)*"')
    if types == {bool}:
        return Shape("BOOLEAN", "true|false")
    if types == {int}:
        return Shape("BIGINT", r"-?\d{1,18}", 0)
    if not types <= {int, Decimal}:
        return None
    most = max(2, *(-int(value.as_tuple().exponent) for value in values if isinstance(value, Decimal)))
    if most > MOST_PLACES:
        return Shape("DOUBLE", r"-?\d{1,18}(?:\.\d+)?(?:[eE](?:-\d+|\+?\d\d?))?")  # no long code, no overflow
    return Shape("DOUBLE", rf"-?\d{{1,{_EXACT_DIGITS - most}}}(?:\.\d{{1,{most}}})?", most)


def _key_pattern(key: str) -> str:
    spellings = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
    return f"(?:{'|'.join(map(re.escape, spellings))})"
