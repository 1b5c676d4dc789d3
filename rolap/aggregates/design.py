"""The design of an aggregate: its keys and its partials, worked out from the query that it is to serve."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from rolap.names import TableName
from rolap.query.binder import Binder
from rolap.query.dialect import call
from rolap.query.functions import finish
from rolap.query.meaning import meaning_of
from rolap.query.partials import ROWS, Partial
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, StarQuery, Table, Term, attributes_of
from rolap.quoting import fold, quote


@dataclass(frozen=True)
class Design:
    """Every fact row that passes `filters`, left-joined to `joins` and grouped by `keys`.

    The keys include each join's "matched" flag, so inner, left and absent joins can all be answered.
    """

    fact: Table
    joins: tuple[Table, ...]
    filters: tuple[Term, ...]
    keys: tuple[Term, ...]
    partials: tuple[Partial, ...]
    stored_names: tuple[str, ...] = field(default=(), compare=False)  # as built, whatever they would be called now

    @cached_property
    def names(self) -> dict[Term | Partial, str]:
        """The name of each key's and each partial's column."""
        contents: list[Term | Partial] = [*self.keys, *self.partials]
        return dict(zip(contents, self.stored_names or _unique(map(str, contents)), strict=True))

    def column(self, content: Term | Partial) -> str:
        return quote(self.names[content])

    @property
    def key_columns(self) -> list[str]:
        return [self.column(key) for key in self.keys]

    @property
    def tables(self) -> tuple[Table, ...]:
        return (self.fact, *self.joins)

    @property
    def terms(self) -> Iterator[Term]:
        yield from (*self.filters, *self.keys)
        for partial in self.partials:
            yield from partial.arguments

    @cached_property
    def attributes(self) -> list[Attribute]:
        """All that it reads, the joins' columns included."""
        keys = (attribute.term for join in self.joins for attribute in (*join.key, *join.foreign_key))
        return attributes_of([*self.terms, *keys])

    @property
    def levels(self) -> list[Term]:
        """The keys that were asked for, without rolap's own."""
        computed = any(not key.attribute for key in self.keys)
        spellings = {_spelling(key, is_float) for key in self.keys for is_float in (False, True) if computed}
        return [key for key in self.keys if not key.is_flag and key not in spellings]

    def keeping(self, partials: Collection[Partial]) -> Design:
        """The same columns, without the other partials."""
        kept = tuple(partial for partial in self.partials if partial in partials)
        contents: list[Term | Partial] = [*self.keys, *kept]
        return replace(self, partials=kept, stored_names=tuple(self.names[content] for content in contents))

    @cached_property
    def substance(self) -> tuple[object, ...]:
        """Equal for designs that hold the same, in whatever order and form."""
        partials = (replace(p, kind="bitmap") if p.needs_dictionary else p for p in self.partials)
        return frozenset(self.keys), frozenset(self.filters), frozenset(partials), self.fact


def table_name(table: Table) -> TableName:
    """A stored design reads nothing but the warehouse's tables."""
    assert isinstance(table.source, TableName)
    return table.source


def design_for(query: StarQuery, binder: Binder) -> Design:
    """What to store so that the query, and any coarser one, can be answered. Raises Refusal."""
    for join in query.joins:
        if isinstance(join.source, str):
            raise Refusal(
                f"it joins {binder.show(join.source)}, which is not simply a table of this database, so its changes "
                "can't be followed; join the table itself and filter it in WHERE"
            )
    keys = [term for term in query.groups if term.attributes]
    for join in reversed(query.joins):
        # With the foreign key, any column of the dimension can be had by joining back.
        if all(attribute.term in keys for attribute in join.key):
            keys += [attribute.term for attribute in join.foreign_key]
    # Grouping by a loose key's exact spelling too keeps 'Paris' apart from 'PARIS', so functions of it stay right.
    keys += [_spelling(key, binder.type_of(key) in ("FLOAT", "DOUBLE")) for key in keys if binder.is_loose(key)]
    keys += [join.matched.term for join in query.joins]

    recorder = _Recorder(binder, {key.attribute for key in keys}, {ROWS: None})
    for aggregate in query.calls:
        finish(aggregate, recorder)
    filters = tuple(term for term in query.filters if not term.is_flag)
    design = Design(query.fact, query.joins, filters, tuple(dict.fromkeys(keys)), tuple(recorder.partials))
    meaning_of(design.terms, binder)
    return design


@dataclass
class _Recorder:
    """A summary that has whatever a recipe asks for, and takes note of it."""

    binder: Binder
    keys: set[Attribute | None]
    partials: dict[Partial, None]

    def merged(self, partial: Partial) -> str:
        if not (partial.rules.from_keys and all(term.attributes <= self.keys for term in partial.arguments)):
            self.partials[partial] = None
            if partial.kind.endswith("sum"):  # it serves avg too, and tells a sum of nothing from a sum of 0
                self.partials[Partial("count", partial.arguments)] = None
        return "NULL"

    def key(self, term: Term) -> str:
        if not term.attributes <= self.keys:
            raise Refusal(f"{term} is not a key")
        return term.sql

    def where(self, condition: Term) -> _Recorder:
        self.key(condition)
        return self


def _spelling(key: Term, is_float: bool) -> Term:
    if is_float:
        return Term.of(call("signbit", key.node))
    return Term.of(call("encode", key.cast("VARCHAR").node))


def _unique(names: Iterable[str]) -> Iterator[str]:
    seen: set[str] = set()
    for at, name in enumerate(names):
        yield f"{name} #{at}" if fold(name) in seen else name
        seen.add(fold(name))
