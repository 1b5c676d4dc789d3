"""Questions that only DuckDB can answer about a statement being planned: names, types and the values of constants."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import duckdb
from sqlglot import exp

from rolap.catalog import Catalog
from rolap.names import Column
from rolap.query.dialect import Slot
from rolap.query.refusal import Refusal
from rolap.query.star import Call, Term, attributes_of
from rolap.quoting import fold
from rolap.tokens import find, outermost, split, tokenize

Parameters = Mapping[str, Any]

_SLOT = re.compile("\0([^\0]+)\0")
_TIGHT_TYPES = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\)|DATE|TIME|UUID|BLOB")


def fill(template: str, literals: Sequence[str], parameters: Parameters) -> tuple[str, dict[str, Any]]:
    """SQL with its slots filled, and the parameters that it still takes."""
    pieces = _SLOT.split(template)
    slots = pieces[1::2]
    pieces[1::2] = [slot if slot[0] == "$" else literals[int(slot)] for slot in slots]
    names = [fold(slot[1:]) for slot in slots if slot[0] == "$"]
    return "".join(pieces), {name: parameters.get(name) for name in names}


class Binder:
    """Binds SQL without running it, and notes which of the statement's constants the answers depended on."""

    def __init__(self, catalog: Catalog, literals: Sequence[str] = (), parameters: Parameters | None = None) -> None:
        self.catalog = catalog
        self.literals = literals
        self.parameters = parameters or {}
        self.open_slots: set[str] = set()  # the literals that became slots; the rest are a part of the plan
        self.pinned: set[str] = set()

    def show(self, text: str) -> str:
        """Text for the user, with the statement's constants back in place."""
        return fill(text, self.literals, self.parameters)[0]

    def pin(self, sql: str) -> str:
        """SQL with its literals in place. The plan is now good only for these values."""
        self.pinned.update(map(fold, _SLOT.findall(sql)))
        return self.show(sql)

    def describe(self, sql: str, takes_all: bool = False) -> list[Column]:
        """The columns of a query. Raises Refusal if it does not bind. The user's own text `takes_all` parameters."""
        relation = self.relation(with_fixed_pivots(sql), takes_all)
        return [Column(name, str(kind)) for name, kind in zip(relation.columns, relation.types, strict=True)]

    def value(self, constant: str) -> Any:
        """The value of an expression that can't fail."""
        self.pin(constant)
        return self.relation(f"SELECT {constant}").fetchall()[0][0]

    def is_null(self, constant: exp.Expr) -> bool:
        """A lone parameter pins nothing, since plans are kept apart by which of their parameters are NULL."""
        while type(constant) in (exp.Paren, exp.Neg, exp.Cast):
            constant = constant.this
        if isinstance(constant, Slot):
            return constant.this[0] == "$" and self.parameters.get(fold(constant.this[1:])) is None
        term = Term.of(constant)
        return not isinstance(constant, exp.Literal) and is_constant(term) and self.value(f"TRY({term.sql}) IS NULL")

    def type_of(self, expression: Term | Call) -> str:
        if isinstance(expression, Term) and expression.attribute:
            return expression.attribute.type
        if "\0" in expression.sql:
            self.pin(expression.sql)
            return self._bind_type(expression)
        if expression not in self.catalog.types:
            self.catalog.types[expression] = self._bind_type(expression)
        return self.catalog.types[expression]

    def is_loose(self, term: Term) -> bool:
        """Whether values of the term can be equal and yet differ: 'a' and 'A' under NOCASE, 0.0 and -0.0."""
        kind = self.type_of(term)
        if kind == "VARCHAR":
            return bool(
                self.catalog.settings["default_collation"]
                or any(attribute.column and attribute.column.collation for attribute in term.attributes)
                or (not term.attribute and "collate" in self.catalog.reach(tokenize(self.show(term.sql))).words)
            )
        return not _TIGHT_TYPES.fullmatch(kind) and not (kind.startswith(("TIMESTAMP", "ENUM")) and kind[-1] != "]")

    def _bind_type(self, expression: Term | Call) -> str:
        terms: Iterable[Term] = [expression] if isinstance(expression, Term) else expression.terms
        columns = ", ".join(f"NULL::{attribute.type} AS {attribute.sql}" for attribute in attributes_of(terms))
        return self.describe(f"SELECT {expression.sql} FROM (SELECT {columns or 1})")[0].type

    def relation(self, template: str, takes_all: bool = False) -> duckdb.DuckDBPyRelation:
        sql, parameters = fill(template, self.literals, self.parameters)
        try:
            # A failure to bind leaves an open transaction alone.
            return self.catalog.bind(sql, (self.parameters if takes_all else parameters) or None)
        except duckdb.Error as error:
            raise Refusal(f"DuckDB can't read a part of it on its own ({str(error).splitlines()[0]})") from error


def with_fixed_pivots(sql: str) -> str:
    """Give each PIVOT that takes its columns from the data an IN list, so that binding it reads nothing."""
    if "pivot" not in sql.lower():
        return sql
    tokens = tokenize(sql.replace("\0", " "))
    ends = []
    for start in (index for index, token in enumerate(tokens) if token.word == "pivot"):
        rest = tokens[start:]
        on = find(rest, "on", "for")
        if on is None or rest[on].word == "for":
            continue
        rest = rest[on + 1 :]
        depths = [0]
        for _, token in outermost(rest):
            depths.append(depths[-1] + (token.text == "(") - (token.text == ")"))
            if depths[-1] < 0 or token.word in ("using", "group", "order", "limit"):
                rest = rest[: rest.index(token)]
                break
        ends += [column[-1].end for column in split(rest, ",") if column and find(column, "in") is None]
    for end in sorted(ends, reverse=True):
        sql = f"{sql[:end]} IN (NULL){sql[end:]}"
    return sql


def is_constant(term: Term) -> bool:
    return not term.attributes and not term.node.find(exp.Query)
