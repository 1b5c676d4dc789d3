"""Answering from a truncated date or timestamp: coarser truncations, date parts, and ranges that cut no bucket.

With `date_trunc('month', d)` stored, `year(d)` and `d < DATE '2026-04-01'` have one value for all of a month's days,
so the month's first day can stand in for `d`. `week(d)` and `d < DATE '2026-04-02'` do not.
"""

import re
from dataclasses import dataclass

from sqlglot import exp

from rolap.query.binder import Binder, is_constant
from rolap.query.dialect import Node, Ref, bare, bounds, call, function_name, render
from rolap.query.meaning import is_momentary
from rolap.query.star import Attribute, Term

# Each grain, and the next coarser ones that it nests in. Weeks nest in nothing.
_NESTS_IN = {
    "second": ["minute"],
    "minute": ["hour"],
    "hour": ["day"],
    "day": ["week", "month"],
    "week": [],
    "month": ["quarter"],
    "quarter": ["year"],
    "year": [],
}
_PARTS_BY_GRAIN = {
    "day": "dayofmonth dayofweek dayofyear dow doy isodow weekday dayname date",
    "week": "weekofyear isoyear yearweek",
    "month": "monthname last_day",
    "year": "decade century millennium era",
}
_GRAIN_OF_PART = {grain: grain for grain in _NESTS_IN} | {
    part: grain for grain, parts in _PARTS_BY_GRAIN.items() for part in parts.split()
}
_GRAIN_OF_FORMAT = {"Yy": "year", "mbB": "month", "GV": "week", "deaAjwu": "day", "HIp": "hour", "M": "minute"}
_ZONED = "TIMESTAMP WITH TIME ZONE"


@dataclass(frozen=True)
class Buckets:
    """A key that holds the start of each day, month or other bucket of an attribute."""

    attribute: Attribute
    grain: str

    @staticmethod
    def of(key: Term) -> "Buckets | None":
        node = key.node
        if _is_cast_to_date(node):
            grain, argument = "day", node.this if isinstance(node, exp.Cast) else node.expressions[0]
        elif function_name(node) in ("date_trunc", "datetrunc") and len(node.expressions) == 2:
            grain, argument = unit_of(node.expressions[0]), node.expressions[1]
        else:
            return None
        if not isinstance(argument, Ref) or grain not in _NESTS_IN:
            return None
        # When clocks go back, an hour comes twice.
        zoned = [_ZONED] if grain not in ("second", "minute", "hour") else []
        return Buckets(argument.this, grain) if argument.this.type in ("DATE", "TIMESTAMP", *zoned) else None

    def nest_in(self, other: "Buckets") -> bool:
        return self.attribute == other.attribute and _nests(self.grain, other.grain)

    def determine(self, node: Node, binder: Binder) -> bool:
        """Whether the expression has one value in each bucket."""
        if isinstance(node, exp.Between):
            ends = [(">=", node.args["low"]), ("<=", node.args["high"])]
            return self._is_ours(node.this) and all(self._cuts_none(operator, end, binder) for operator, end in ends)
        for subject, operator, limit in bounds(node):
            if self._is_ours(subject):
                return self._cuts_none(operator, limit, binder)
        grains, argument = _grains_read(node)
        while argument and not self._is_ours(argument) and _is_cast_to_date(argument):
            argument = bare(argument.this if isinstance(argument, exp.Cast) else argument.expressions[0])
        return bool(argument and self._is_ours(argument)) and all(_nests(self.grain, grain) for grain in grains)

    def _is_ours(self, node: Node) -> bool:
        return isinstance(node, Ref) and node.this == self.attribute

    def _cuts_none(self, operator: str, bound: Node, binder: Binder) -> bool:
        """DuckDB compares the bound with both ends of the bucket that it falls in."""
        limit, kind = Term.of(bare(bound)), self.attribute.type
        if not is_constant(limit) or (kind == _ZONED and binder.catalog.settings["TimeZone"] not in ("UTC", "Etc/UTC")):
            return False
        if _nests(self.grain, "day") and operator in (">=", "<") and binder.type_of(limit) == "DATE":
            return True
        if is_momentary(limit, binder) or (binder.type_of(limit) == _ZONED and kind != _ZONED):
            return False
        start = f"date_trunc('{self.grain}', CAST({limit.sql} AS {kind}))"
        ends = (start, f"{start} + INTERVAL 1 {self.grain} - INTERVAL 1 MICROSECOND")
        first, last = (f"CAST({end} AS {kind}) {operator} {limit.operand}" for end in ends)
        return bool(binder.value(f"TRY(({first}) = ({last}))"))


def bucket_for(term: Term, attribute: Attribute) -> Term | None:
    """The coarsest truncation of a date or timestamp that is likely to serve a term, whatever its constants are."""
    grains: list[str | None] = []
    for ref in term.node.find_all(Ref):
        if ref.this == attribute:
            # Ranges of timestamps usually start and end at midnight.
            is_range = isinstance(ref.parent, exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between)
            grains += ["day"] if is_range else (ref.parent and _grains_read(ref.parent)[0]) or [None]
    for grain in reversed(_NESTS_IN):
        if all(_nests(grain, needed) for needed in grains) and (attribute.type != "DATE" or not _nests(grain, "day")):
            key = Term.of(call("date_trunc", exp.Literal.string(grain), attribute.term.node))
            return key if Buckets.of(key) else None
    return None


def date_part(node: Node) -> tuple[str, str] | None:
    """`year(d)`, `date_part('year', d)` and `extract(year FROM d)` as one value: the part, and the argument's SQL."""
    name = function_name(node)
    if isinstance(node, exp.Extract):
        part, argument = unit_of(node.this), node.expression
    elif name in ("date_part", "datepart") and len(node.expressions) == 2:
        part, argument = unit_of(node.expressions[0]), node.expressions[1]
    elif name and len(node.expressions) == 1:
        part, argument = name, node.expressions[0]
    else:
        return None
    return (part, render(argument)) if part in _NESTS_IN else None


def _grains_read(node: Node) -> tuple[list[str | None], Node | None]:
    """The grains that a date function tells apart, and its date argument."""
    name, arguments = function_name(node), node.expressions
    if isinstance(node, exp.Extract):
        return [_GRAIN_OF_PART.get(unit_of(node.this))], node.expression
    if isinstance(node, exp.Cast) and _is_cast_to_date(node):
        return ["day"], node.this
    if name in ("date_trunc", "datetrunc", "date_part", "datepart") and len(arguments) == 2:
        return [_GRAIN_OF_PART.get(unit_of(arguments[0]))], arguments[1]
    if name == "strftime" and len(arguments) == 2 and arguments[1].is_string:
        letters = re.findall("%-?(.)", arguments[1].name)
        return [next((g for some, g in _GRAIN_OF_FORMAT.items() if c in some), None) for c in letters], arguments[0]
    if name in _GRAIN_OF_PART and len(arguments) == 1:
        return [_GRAIN_OF_PART[name]], arguments[0]
    return [], None


def _nests(fine: str, coarse: str | None) -> bool:
    return fine == coarse or any(_nests(next_up, coarse) for next_up in _NESTS_IN[fine])


def unit_of(node: Node) -> str:
    word = (node.name if node.is_string else render(node)).strip("'").lower()
    return word.removesuffix("s")


def _is_cast_to_date(node: Node) -> bool:
    if function_name(node) == "date":
        return len(node.expressions) == 1
    return type(node) is exp.Cast and render(node.args["to"]) == "DATE"
