"""DuckDB's expressions as Spark's: with the same value, or not at all.

Names alone would mislead: the engines type `a * b` differently, round casts differently and number weekdays from
different days. So DuckDB's binder types each node, DuckDB computes each constant, and a node is translated only by a
rule below. Spark runs in ANSI mode, where an overflow fails the job. sqlglot writes the SQL.
"""

from collections.abc import Callable, Sequence

from sqlglot import exp

from rolap.query.binder import Binder
from rolap.query.dialect import Node, Ref, bare, call, function_name
from rolap.query.refusal import Refusal
from rolap.query.star import Term
from rolap.spark import types
from rolap.spark.types import FLOATS, MOMENTS, SIGNED, ZONED, cast, convert, is_decimal

Columns = Callable[[Term], Node | None]
"""Gives Spark's expression for a term that it already has, as it does every attribute."""

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT")
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
# Spark's name for a part of a date, and what to add to its value.
_PARTS = {name: (name, 0) for name in _UNITS[:-1]} | {
    "dayofmonth": ("day", 0),
    "weekofyear": ("week", 0),
    "isoyear": ("yearofweek", 0),
    "isodow": ("dayofweek_iso", 0),
    "dayofweek": ("dayofweek", -1),
    "weekday": ("dayofweek", -1),
    "dow": ("dayofweek", -1),
    "dayofyear": ("doy", 0),
    "doy": ("doy", 0),
}


class Translator:
    def __init__(self, binder: Binder, columns: Columns) -> None:
        self._binder, self._columns = binder, columns

    def translate(self, node: Node, kind: str | None = None) -> Node:
        """The node's value, as its own type or cast to another. Raises Refusal."""
        node = bare(node)
        term = Term.of(node)
        own = self._binder.type_of(term)
        if not term.attributes:
            return types.constant(self._constant(node, kind or own), kind or own)
        if own == "VARCHAR" and self._binder.is_loose(term):
            raise Refusal(f"{term} has a collation, which Spark would not apply")
        if kind and kind != own and ZONED in (kind, own):
            self._check_utc(term)
        value = self._columns(term) or self._by_rule(node, own)
        if value is None:
            raise Refusal(f"{term} has no exact translation to Spark")
        return convert(exp.Paren(this=value), own, kind or own)

    def _by_rule(self, node: Node, kind: str) -> Node | None:
        name = function_name(node)
        if isinstance(node, exp.Cast):
            return None if isinstance(node, exp.TryCast) else self.translate(node.this, kind)
        if isinstance(node, exp.And | exp.Or | exp.Not):
            return self._rebuilt(node, "BOOLEAN")
        if isinstance(node, (*_COMPARISONS, exp.Between, exp.In)):
            return self._comparison(node)
        if isinstance(node, exp.Is):
            return self._is(node)
        if isinstance(node, exp.Like):
            return self._like(node)
        if isinstance(node, exp.Case):
            return self._case(node, kind)
        if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Neg):
            return self._arithmetic(node, kind)
        if isinstance(node, exp.Div | exp.IntDiv | exp.Mod):
            return self._division(node, kind)
        if isinstance(node, exp.DPipe) and kind == "VARCHAR":
            return call("concat", self.translate(node.this, kind), self.translate(node.expression, kind))
        if isinstance(node, exp.Extract):
            return self._date_part(node.this.name.strip("'").lower(), node.expression, kind)
        if isinstance(node, exp.Tuple) or name in ("row", "struct_pack"):
            return self._struct(node)
        return self._function(name, node.expressions, kind) if name else None

    def _function(self, name: str, arguments: Sequence[Node], kind: str) -> Node | None:
        given = [self._type(argument) for argument in arguments]
        if name in ("coalesce", "ifnull", "least", "greatest") and arguments[1:]:
            return call(name, *(self.translate(argument, kind) for argument in arguments))
        if name == "if":
            return call("if", *map(self.translate, arguments, ["BOOLEAN", kind, kind]))
        if name == "nullif":
            is_equal = self.translate(exp.EQ(this=_bracketed(arguments[0]), expression=_bracketed(arguments[1])))
            return call("if", is_equal, exp.Null(), self.translate(arguments[0], kind))
        if name == "abs" or (name == "length" and given == ["VARCHAR"]):
            return cast(call(name, self.translate(arguments[0])), kind)
        if name in ("floor", "ceil", "ceiling", "round") and is_decimal(given[0]) and is_decimal(kind):
            digits = [self.translate(argument, "INTEGER") for argument in arguments[1:]]
            return cast(call(name, self.translate(arguments[0]), *digits), kind)
        if name in ("left", "substr", "substring") and given[0] == "VARCHAR":
            numbers = [self._constant(argument, "INTEGER") or "0" for argument in arguments[1:]]
            is_plain = all(int(number) > 0 for number in numbers)  # they count from the end in different ways
            return call(name, self.translate(arguments[0]), *map(exp.Literal.number, numbers)) if is_plain else None
        if name == "signbit":
            return call("startswith", cast(self.translate(arguments[0], "DOUBLE"), "VARCHAR"), exp.Literal.string("-"))
        if name in ("date_part", "datepart", "date_trunc", "datetrunc"):
            part = (self._constant(arguments[0], "VARCHAR") or "").lower()
            return (self._date_part if "part" in name else self._truncated)(part, arguments[1], kind)
        return self._date_part(name, arguments[0], kind) if len(arguments) == 1 else None

    def _comparison(self, node: Node) -> Node | None:
        if any(node.args.get(key) for key in ("query", "field", "unnest", "symmetric")):
            return None
        return self._rebuilt(node, self._common_type(list(node.iter_expressions())))

    def _is(self, node: exp.Is) -> Node:
        test = node.copy()
        test.set("this", self.translate(node.this, None if isinstance(node.expression, exp.Null) else "BOOLEAN"))
        return test

    def _like(self, node: exp.Like) -> Node:
        # Spark takes a backslash for an escape, and DuckDB for a backslash.
        pattern = self._constant(node.expression, "VARCHAR")
        test = node.copy()
        test.set("this", self.translate(node.this, "VARCHAR"))
        test.set("expression", types.constant(pattern and pattern.replace("\\", "\\\\"), "VARCHAR"))
        return test

    def _case(self, node: exp.Case, kind: str) -> Node:
        def condition(when: Node) -> Node:
            return exp.EQ(this=_bracketed(node.this), expression=_bracketed(when)) if node.this else when

        ifs = [
            exp.If(
                this=self.translate(condition(branch.this), "BOOLEAN"), true=self.translate(branch.args["true"], kind)
            )
            for branch in node.args["ifs"]
        ]
        default = node.args.get("default")
        return exp.Case(ifs=ifs, default=self.translate(default, kind) if default else None)

    def _arithmetic(self, node: Node, kind: str) -> Node | None:
        given = [self._type(operand) for operand in node.iter_expressions()]
        if given == ["DATE", "DATE"]:
            return cast(call("datediff", self._moment(node.this), self._moment(node.expression)), kind)
        if given[0] == kind == "DATE":
            move = "date_add" if isinstance(node, exp.Add) else "date_sub"
            return call(move, self._moment(node.this), self.translate(node.expression, "INTEGER"))
        if is_decimal(kind) and all(is_decimal(operand) or types.is_integer(operand) for operand in given):
            return cast(self._rebuilt(node, None), kind)  # which keeps every digit, or fails
        return self._rebuilt(node, kind) if kind in (*SIGNED, *FLOATS) else None

    def _division(self, node: Node, kind: str) -> Node | None:
        settings = self._binder.catalog.settings
        top, bottom = self.translate(node.this, kind), self.translate(node.expression, kind)
        is_zero = exp.EQ(this=bottom.copy(), expression=exp.Literal.number(0))
        if kind in FLOATS:
            is_ieee = (settings["ieee_floating_point_ops"], settings["integer_division"]) == ("True", "False")
            if not (isinstance(node, exp.Div) and is_ieee):
                return None
            # Spark refuses to divide by zero, where DuckDB gives an infinity or NaN.
            infinite = exp.Mul(this=top.copy(), expression=call("pow", bottom, exp.Literal.number(-1)))
            return cast(call("if", is_zero, infinite, exp.Div(this=top, expression=bottom)), kind)
        if settings["error_on_division_by_zero"] == "False":
            bottom = call("if", is_zero, exp.Null(), bottom)
        if kind in SIGNED[:-1] or (is_decimal(kind) and isinstance(node, exp.Mod)):
            return cast(call("mod" if isinstance(node, exp.Mod) else "div", top, bottom), kind)
        return None

    def _date_part(self, part: str, moment: Node, kind: str) -> Node | None:
        if part == "yearweek":
            year, week = (self._date_part(name, moment, kind) for name in ("isoyear", "week"))
            return year and exp.Add(this=exp.Mul(this=year, expression=exp.Literal.number(100)), expression=week)
        if part not in _PARTS or self._type(moment) not in MOMENTS:
            return None
        name, shift = _PARTS[part]
        value = call("date_part", exp.Literal.string(name), self._moment(moment))
        return cast(exp.Add(this=value, expression=exp.Literal.number(shift)) if shift else value, kind)

    def _truncated(self, unit: str, moment: Node, kind: str) -> Node | None:
        if unit not in _UNITS or self._type(moment) not in MOMENTS:
            return None
        return cast(call("date_trunc", exp.Literal.string(unit), self._moment(moment)), kind)

    def _moment(self, node: Node) -> Node:
        if (kind := self._type(node)) == ZONED:
            self._check_utc(Term.of(node))
        return types.in_calendar(self.translate(node), kind)

    def _struct(self, node: Node) -> Node:
        fields: list[Node] = []
        for at, field in enumerate(node.expressions):
            name, value = (field.name, field.expression) if isinstance(field, exp.PropertyEQ) else (f"c{at}", field)
            fields += [exp.Literal.string(name), self.translate(value)]
        return call("named_struct", *fields)

    def _rebuilt(self, node: Node, kind: str | None) -> Node:
        """The same operator on translated operands."""
        copy = node.copy()
        for operand in list(copy.iter_expressions()):
            operand.replace(self.translate(operand, kind))
        return copy

    def _common_type(self, nodes: Sequence[Node]) -> str:
        kind = self._type(call("coalesce", *nodes))
        types.spark_type(kind)  # structs compare their NULLs differently
        if is_decimal(kind) and any(types.scale_of(self._type(node)) > types.scale_of(kind) for node in nodes):
            raise Refusal(f"comparing {Term.of(nodes[0])} takes more than 38 digits")
        return kind

    def _check_utc(self, term: Term) -> None:
        settings = self._binder.catalog.settings
        if settings["TimeZone"] not in _UTC or settings["Calendar"] != "gregorian":
            raise Refusal(
                f"{term} is read in the time zone {settings['TimeZone']}, whose rules may be of another version on "
                "Spark; SET TimeZone = 'UTC'"
            )

    def _constant(self, node: Node, kind: str) -> str | None:
        if node.find(Ref):
            raise Refusal(f"{Term.of(node)} must be a constant to be translated to Spark")
        text: str | None = self._binder.value(f"CAST(CAST({Term.of(node).sql} AS {kind}) AS VARCHAR)")
        return text

    def _type(self, node: Node) -> str:
        return self._binder.type_of(Term.of(bare(node)))


def _bracketed(node: Node) -> Node:
    return exp.Paren(this=node.copy())
