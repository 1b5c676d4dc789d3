"""Telling from a query's tokens alone that planning it would not pay.

A look-up by order number takes DuckDB a millisecond, since it skips most of the table, and planning it takes five.
Only speed is at stake here: a query that is misread is still answered by DuckDB, from its own text.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from rolap.aggregates.state import State
from rolap.index.carriers import scale_of
from rolap.index.cost import LARGEST_SHARE_AT_A_GLANCE, PLAIN_FUNCTIONS, check_worth_planning, share_read
from rolap.index.current import Current
from rolap.index.memory import keep
from rolap.names import Column
from rolap.ptree import Ranges
from rolap.quoting import fold
from rolap.request import Text
from rolap.tokens import Token, find, split

_Comparison = tuple[str, str, list[Any]]  # a column's name, an operator and constants

_NESTING = frozenset(["with", "pivot", "pivot_wider", "unpivot", "union", "intersect", "except"])
_AFTER_WHERE = ("group", "having", "window", "qualify", "order", "limit", "offset")
_AROUND_CONSTANTS = ("(", ")", ",", "::", "date", "timestamp", "$")
_BOUNDS = {  # whether an operator sets a least value, and a greatest
    **dict.fromkeys(("=", "in", "between"), (True, True)),
    **dict.fromkeys((">", ">="), (True, False)),
    **dict.fromkeys(("<", "<="), (False, True)),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def glance(current: Current, text: Text, parameters: Mapping[str, Any], state: State) -> None:
    """Raise Refusal if one plain SELECT of the index's fact table is better left to DuckDB unplanned."""
    tokens, folded = text.tokens, text.sql.lower()
    sorted_by = keep(state, (current, "sorted by"), _sorted_columns, current, state)
    is_filtered = "where" in folded
    if not (any(name in folded for name in sorted_by) if is_filtered else not state.aggregates):
        return
    names = _names_of_fact([token.name for token in tokens], current.index.fact.name)
    if not names or "\0" in folded or not keep(state, (current, "named"), _is_found_by_name, current, state):
        return
    if is_filtered:
        share = _share_read(current, sorted_by, _comparisons(tokens, names, parameters))
        if share <= LARGEST_SHARE_AT_A_GLANCE:
            check_worth_planning(text.shape, share * current.index.rows + current.pending)
    elif _is_plain_total(tokens):
        check_worth_planning(text.shape, None)


def _share_read(current: Current, sorted_by: Mapping[str, int], comparisons: Iterable[_Comparison]) -> float:
    ends: dict[int, tuple[int, int]] = {}
    ranges: dict[int, Ranges] = {}
    for name, operator, values in comparisons:
        with suppress(ValueError, ArithmeticError, LookupError):  # another column, another operator or no such value
            at = sorted_by[name]
            field, (has_low, has_high) = current.index.fields[at], _BOUNDS[operator]
            codes = [_stored(value, field.columns[0]) - field.base for value in values]
            low, high = ends.get(at, (field.least, field.most))
            ends[at] = max(low, min(codes)) if has_low else low, min(high, max(codes)) if has_high else high
            ranges[at] = Ranges.of(codes) if operator == "in" else Ranges.between(*ends[at])
    return share_read(current.segments, ranges) if ranges else 1


def _sorted_columns(current: Current, state: State) -> dict[str, int]:
    """The numbers that the table is more or less in the order of, with their fields; but none that aggregates serve."""
    served = {fold(a.column.name) for one in state.aggregates for a in one.design.attributes if a.column}
    found = {}
    for at, field in enumerate(current.index.fields):
        if field.kind == "number" and current.segments and fold(field.columns[0].name) not in served:
            zones = np.concatenate([segment.fields[at].zones for segment in current.segments])
            if np.median(zones[:, 1] - zones[:, 0]) < LARGEST_SHARE_AT_A_GLANCE * (field.most - field.least):
                found[fold(field.columns[0].name)] = at
    return found


def _is_found_by_name(current: Current, state: State) -> bool:
    catalog, fact = state.session.catalog, current.index.fact
    return catalog.table_name(catalog.resolve([fact.name])) == fact


def _names_of_fact(words: list[str], fact: str) -> list[str]:
    """The fact table's name and what may be its alias. None unless the query is one block that reads it once."""
    if words[0] not in ("select", "from") or words.count("select") > 1 or not _NESTING.isdisjoint(words):
        return []
    name = fold(fact)
    mentions = [at for at, word in enumerate(words) if word == name and words[at + 1 : at + 2] != ["."]]
    if len(mentions) != 1 or words[mentions[0] - 1] not in ("from", "join", ","):
        return []
    return [word for word in words[mentions[0] : mentions[0] + 3] if word != "as"][:2]


def _is_plain_total(tokens: Sequence[Token]) -> bool:
    """Whether it is just `SELECT sum(x), count(*) FROM fact`, or the like."""
    end = find(tokens, "from") or 0
    items, rest = split(tokens[1:end], ","), [token.word for token in tokens[end + 2 :]]
    starts = ([token.word for token in item[:3]] for item in items)
    are_plain = all(len(s) == 3 and s[0] in PLAIN_FUNCTIONS and s[1] == "(" and s[2] != "distinct" for s in starts)
    return are_plain and rest in ([], ["group", "by", "all"])


def _comparisons(tokens: Sequence[Token], fact: list[str], parameters: Mapping[str, Any]) -> Iterator[_Comparison]:
    """The conjuncts of WHERE that compare a column with constants, unless it is plainly another table's."""
    marks = (token.start for token in tokens if token.text == "?")
    numbers = {start: str(number) for number, start in enumerate(marks, 1)} if parameters else {}
    condition = tokens[(find(tokens, "where") or len(tokens)) + 1 :]
    condition = condition[: find(condition, *_AFTER_WHERE)]
    if find(condition, "or", "case") is not None:
        return
    parts = iter(split(condition, "and"))
    for part in parts:
        if find(part, "between") is not None:
            part = [*part, *next(parts, ())]
        if len(part) > 2 and part[1].text == "." and part[0].name in fact:
            part = part[2:]
        if len(part) > 2:
            with suppress(LookupError):
                yield part[0].name, part[1].word, list(_constants(part[1:], numbers, parameters))


def _constants(operation: Sequence[Token], numbers: Mapping[int, str], parameters: Mapping[str, Any]) -> Iterator[Any]:
    """What follows an operator. `numbers` are the question marks'. Raises LookupError if it is not just constants."""
    for before, token in pairwise(operation):
        if before.text == "$":
            yield parameters[token.name]
        elif token.text == "?":
            yield parameters[numbers[token.start]]
        elif token.is_literal:
            yield token.spelling
        elif token.word not in _AROUND_CONSTANTS:
            raise LookupError(token.text)


def _stored(value: Any, column: Column) -> int:
    """About the integer that stands for a value of the column."""
    if (scale := scale_of(column.type)) is not None:
        return round(float(str(value)) * 10.0**scale)
    unit = timedelta(days=1) if column.type == "DATE" else timedelta(microseconds=1)
    return (datetime.fromisoformat(str(value)).replace(tzinfo=UTC) - _EPOCH) // unit
