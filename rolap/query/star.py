"""The StarQuery: what a block asks of a fact table, free of aliases and of the way its joins were spelled.

Every column has one name, made from the path that leads to it: `sales.quantity`, `market.state`,
`product/brand.name`, `time[ship_id].year`. Expressions are SQL over those names, so the same text runs on any
relation that exposes them: the base tables, the change log or an aggregate.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from rolap.names import Column, TableName
from rolap.query.dialect import Node, Raw, Ref, is_operator, render
from rolap.quoting import quote


@dataclass(frozen=True)
class Table:
    """A table in a star: the fact table, or a dimension with the columns that join it to its parent."""

    source: TableName | str  # a string is the SQL of anything that is not a table of the warehouse
    parent: Table | None = None
    on: tuple[tuple[Column, Column], ...] = ()  # the parent's column, and this table's
    twin: int = 0  # tells apart two joins that are otherwise the same

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def name(self) -> str:
        if isinstance(self.source, str):
            return f"joined {self.twin}"
        name = ".".join(map(_plain, self.source[self.source.schema == "main" :]))
        if self.parent is None:
            return name
        if len(self.on) > 1 or self.on[0][0].name != self.on[0][1].name or self.source == self.parent.source:
            name += f"[{','.join(_plain(theirs.name) for theirs, _ in self.on)}]"
        return (f"{self.parent.name}/" if self.parent.parent else "") + name + "'" * self.twin

    @cached_property
    def matched(self) -> Attribute:
        """TRUE where the fact row found its row in this table, else NULL. An inner join is a filter on it."""
        return Attribute(self, None)

    @cached_property
    def foreign_key(self) -> tuple[Attribute, ...]:
        return tuple(Attribute(self.parent, theirs) for theirs, _ in self.on if self.parent)

    @cached_property
    def key(self) -> tuple[Attribute, ...]:
        return tuple(Attribute(self, ours) for _, ours in self.on)

    @property
    def casts_text(self) -> bool:
        """Whether the join compares text with another type, which fails on text that is not of that type."""
        return any((theirs.type == "VARCHAR") != (ours.type == "VARCHAR") for theirs, ours in self.on)

    @cached_property
    def path(self) -> tuple[Table, ...]:
        """The joins that lead here from the fact table, this one included."""
        return (*self.parent.path, self) if self.parent else ()


@dataclass(frozen=True)
class Attribute:
    """A column of a star's table or, with no column, the table's "matched" flag."""

    table: Table
    column: Column | None

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def name(self) -> str:
        return f"{self.table.name}.{_plain(self.column.name)}" if self.column else f"{self.table.name} matched"

    @cached_property
    def sql(self) -> str:
        return quote(self.name)

    @property
    def type(self) -> str:
        return self.column.type if self.column else "BOOLEAN"

    @cached_property
    def term(self) -> Term:
        return Term(self.sql, Ref(this=self), frozenset([self]))


@dataclass(frozen=True)
class Term:
    """An expression over attributes. Its tree is never changed."""

    sql: str
    node: Node = field(compare=False, repr=False)
    attributes: frozenset[Attribute] = field(repr=False)

    @staticmethod
    def of(node: Node) -> Term:
        if isinstance(node, Ref):
            attribute: Attribute = node.this
            return attribute.term
        return Term(render(node), node, frozenset(ref.this for ref in node.find_all(Ref)))

    @property
    def attribute(self) -> Attribute | None:
        """The attribute, if the term is nothing more."""
        return self.node.this if isinstance(self.node, Ref) else None

    @property
    def is_flag(self) -> bool:
        return self.attribute is not None and self.attribute.column is None

    @property
    def operand(self) -> str:
        """The term as SQL that can stand beside any operator."""
        return f"({self.sql})" if is_operator(self.node) else self.sql

    def cast(self, kind: str) -> Term:
        return Term.of(exp.Cast(this=self.node.copy(), to=Raw(this=kind)))

    def only_if(self, condition: Term) -> Term:
        """The term where the condition holds, and NULL elsewhere."""
        return Term.of(exp.Case(ifs=[exp.If(this=condition.node.copy(), true=self.node.copy())]))

    def __str__(self) -> str:
        return render(self.node, lambda node: node.this.name if isinstance(node, Ref) else None)


@dataclass(frozen=True)
class Call:
    """A call of an aggregate function. `count(*)` has no arguments."""

    function: str
    arguments: tuple[Term, ...] = ()
    distinct: bool = False
    condition: Term | None = None  # FILTER (WHERE ...)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.arguments, self.condition) if self.condition else self.arguments

    @property
    def sql(self) -> str:
        return self._spell([term.sql for term in self.terms])

    def __str__(self) -> str:
        return self._spell([str(term) for term in self.terms])

    def _spell(self, terms: list[str]) -> str:
        condition = f" FILTER (WHERE {terms.pop()})" if self.condition else ""
        return f"{self.function}({'DISTINCT ' * self.distinct}{', '.join(terms) or '*'}){condition}"


@dataclass(frozen=True)
class StarQuery:
    """The fact table left-joined to `joins`, filtered, grouped by any sets of `groups`, and aggregated."""

    fact: Table
    joins: tuple[Table, ...] = ()  # parents first
    filters: tuple[Term, ...] = ()  # conjuncts, with a "matched" flag for each inner join
    groups: tuple[Term, ...] = ()
    calls: tuple[Call, ...] = ()

    @property
    def terms(self) -> Iterator[Term]:
        yield from self.filters
        yield from self.groups
        for call in self.calls:
            yield from call.terms


def attributes_of(terms: Iterable[Term]) -> list[Attribute]:
    """The attributes that the terms read, in a steady order."""
    return sorted({attribute for term in terms for attribute in term.attributes}, key=lambda attribute: attribute.name)


def _plain(name: str) -> str:
    # Quoting whatever holds punctuation keeps the names of different attributes apart.
    return name if name.isidentifier() else quote(name)
