"""How an index answers a StarQuery: which filters it applies, and what it gives DuckDB to finish.

Where the kernels can compute the partials, the result is a small aggregate, which `Match` reads like a stored one.
Otherwise it is the selected rows themselves, with the attributes that the query reads.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from rolap.aggregates.design import Design, design_for
from rolap.aggregates.match import Match
from rolap.aggregates.state import State
from rolap.index.arm import Arm
from rolap.index.bounds import constants_of
from rolap.index.carriers import BIGINT, DIGITS, can_travel, carrier_for, carrier_of, inbound
from rolap.index.cost import Rival
from rolap.index.current import Current
from rolap.index.encoding import group_exactly
from rolap.index.formulas import Formula, formula_of, stored
from rolap.index.join import StarJoin
from rolap.index.levels import Axis, column_of
from rolap.index.scan import MOMENTS, MOST_GROUPS, Measure
from rolap.names import Column, TableName
from rolap.query.binder import Binder
from rolap.query.block import Answer
from rolap.query.functions import check_ignores_order
from rolap.query.joins import base_tables, exposed, join_condition, star_sql, where
from rolap.query.meaning import can_fail, check_cannot_fail, is_momentary
from rolap.query.partials import ROWS, Partial
from rolap.query.refusal import Refusal
from rolap.query.shape import shape_of
from rolap.query.star import Attribute, Call, StarQuery, Table, Term, attributes_of
from rolap.quoting import quote
from rolap.store.indexes import Field

_EVERY_ROW = Measure("count", Formula(lambda _: 1, frozenset(), (1, 1)), BIGINT)


class IndexMatch:
    """Raises Refusal if the index can't answer."""

    def __init__(self, current: Current, query: StarQuery, state: State, binder: Binder) -> None:
        self._current, self._query, self._state, self._binder = current, query, state, binder
        self._fields = current.index.fields
        # The other joins are made afterwards, by DuckDB, from their foreign keys.
        self._homes: dict[Table, int] = {}
        for join in query.joins:
            if isinstance(join.source, TableName) and (home := self._axis_for(join)) is not None:
                self._homes[join] = home
        self._applied: dict[int, list[Term]] = {}
        self._left = tuple(term for term in query.filters if not self._apply(term))
        if state.session.in_transaction:
            check_cannot_fail(self._query.filters, self._query.joins, self._binder)

    def plan(self, name: str, groups_rows: bool, rival: Rival | None) -> tuple[StarJoin, Answer]:
        if groups_rows:
            with suppress(Refusal):
                return self._as_groups(name, rival)
        return self._as_rows(name, rival)

    def _as_groups(self, name: str, rival: Rival | None) -> tuple[StarJoin, Answer]:
        query, binder = replace(self._query, filters=self._left), self._binder
        shape = shape_of(query)
        keys = self._reached([*query.groups, *query.filters, *shape.groups])
        calls = [call for call in shape.calls if all(map(self._holds, attributes_of(call.terms)))]
        try:
            measures = self._measures(keys, calls)
        except Refusal:
            for call in calls:
                try:
                    self._measures(keys, [call])
                except Refusal:  # DuckDB may still work it out, from groups in which its arguments never vary
                    keys = list(dict.fromkeys([*keys, *self._reached(call.terms)]))
            measures = self._measures(keys, calls)
        if not all(self._can_group_by(key) for key in keys):
            raise Refusal("it groups by a column with too many values")
        design = Design(query.fact, tuple(self._homes), (), tuple(key.term for key in keys), tuple(measures))
        match = Match(design, query, binder, may_fail=not self._state.session.in_transaction)
        built = {design.names[partial]: partial.build() for partial in measures}
        arguments = [term for partial in measures for term in partial.arguments]
        if self._current.added and self._state.session.in_transaction and any(can_fail(t, binder) for t in arguments):
            raise Refusal("the arithmetic could fail on a new row that the query never reads")
        columns = {Column(design.names[partial], self._type(partial, m)): m for partial, m in measures.items()}
        join, rows = self._join(name, keys, columns, True, rival)
        if self._current.added:
            items = [*(key.sql for key in keys), *(f"{sql} AS {quote(alias)}" for alias, sql in built.items())]
            grouping = f"{group_exactly(list(map(column_of, keys)))} HAVING count(*) > 0"
            rows += self._added(items, [*keys, *attributes_of(arguments)]) + grouping
        return join, match.answer(f"({rows})")

    def _can_group_by(self, key: Attribute) -> bool:
        """Grouping by a number that has no level pays only where DuckDB would have to tell its values apart too."""
        field = self._fields[self._home(key)]
        if field.is_axis:
            return True
        told_apart = [
            *self._query.groups,
            *(term for call in self._query.calls if call.distinct for term in call.terms),
        ]
        is_narrow = field.kind == "number" and field.most < min(MOST_GROUPS, self._current.index.rows)
        return is_narrow and key.term in told_apart

    def _as_rows(self, name: str, rival: Rival | None) -> tuple[StarJoin, Answer]:
        query = replace(self._query, filters=self._left)
        for call in query.calls:
            check_ignores_order(call)
        read = self._reached(query.terms)
        homes = {attribute: self._home(attribute) for attribute in read}
        columns = {
            column_of(attribute): Measure("value", stored(at, self._fields[at]), carrier_for(column_of(attribute)))
            for attribute, at in homes.items()
            if self._fields[at].kind == "float" or self._is_span(at)
        }
        keys = [attribute for attribute in read if column_of(attribute) not in columns]
        marker = Column("rolap row", "BIGINT")  # a relation needs a column
        join, rows = self._join(name, keys, columns or {marker: _EVERY_ROW}, False, rival)
        if self._current.added:
            rows += self._added([a.sql for a in read] or [f"1 AS {quote(marker.name)}"], read)
        rows, tables = f"({rows})", base_tables(self._binder.catalog)
        wanted = {*attributes_of(query.terms), *(key for j in query.joins for key in (*j.key, *j.foreign_key))}
        for other in query.joins:
            if other not in self._homes:
                rows += f" LEFT JOIN {exposed(other, wanted, tables)} ON {join_condition(other)}"
        expressions: dict[Term | Call, str] = {term: term.operand for term in query.groups}
        expressions |= {call: call.sql for call in query.calls}
        return join, Answer(rows, tuple(term.operand for term in query.filters), expressions)

    def _join(
        self, name: str, keys: Sequence[Attribute], measures: dict[Column, Measure], groups: bool, rival: Rival | None
    ) -> tuple[StarJoin, str]:
        """The join, and a SELECT of its rows under their own names and types."""
        for key in keys:
            if not can_travel(key.type):
                raise Refusal(f"it can't return {key.name}, which is of type {key.type}")
        spans = {at: key for key in keys if self._is_span(at := self._home(key))}
        used = sorted({*self._homes.values(), *self._applied, *map(self._home, keys)} - spans.keys())
        arms = [
            self._arm(at, [key for key in keys if self._home(key) == at]) for at in used if self._fields[at].is_axis
        ]
        comparisons = {
            at: (filters, [constant for term in filters for constant in constants_of(term.node) or ()])
            for at, filters in self._applied.items()
            if not self._fields[at].is_axis
        }
        outputs = [*(output for arm in arms for output in arm.outputs), *spans.values()]
        columns = [*map(column_of, outputs), *measures]
        items = ", ".join(inbound(f"c{at}", column) for at, column in enumerate(columns))
        join = StarJoin(self._current, name, arms, list(spans), comparisons, list(measures.values()), groups, rival)
        return join, f"SELECT {items} FROM {name}"

    def _is_span(self, at: int) -> bool:
        """Whether a field is a number that needs no level, or can have none. Its values follow from its codes."""
        field = self._fields[at]
        return field.kind == "number" and not (field.is_axis and (at in self._applied or at in self._homes.values()))

    def _arm(self, at: int, outputs: Sequence[Attribute]) -> Arm:
        joins = tuple(join for join, home in self._homes.items() if home == at)
        applied = self._applied.get(at, [])
        filters = tuple(term for term in applied if not term.is_flag)
        inner = tuple(join for join in joins if join.matched.term in applied)
        attributes = tuple(attributes_of([*filters, *(output.term for output in outputs)]))
        return Arm(at, Axis(self._fields[at], self._query.fact, joins, inner, attributes), filters, tuple(outputs))

    def _added(self, items: Sequence[str], read: Iterable[Attribute]) -> str:
        """The new rows, joined and filtered in the ordinary way, to go after the index's own."""
        added, tables = self._current.added or "", base_tables(self._binder.catalog)
        filters = [term for terms in self._applied.values() for term in terms]
        star = star_sql(
            [self._query.fact, *self._homes],
            [*read, *attributes_of(filters)],
            lambda t: tables(t) if t.parent else added,
        )
        return f" UNION ALL BY NAME SELECT {', '.join(items)} FROM {star}{where(term.operand for term in filters)}"

    def _measures(self, keys: Sequence[Attribute], calls: Sequence[Call]) -> dict[Partial, Measure]:
        """Raises Refusal unless the kernels can compute all the partials that the calls take."""
        wanted = StarQuery(self._query.fact, groups=tuple(key.term for key in keys), calls=tuple(calls))
        return {partial: self._measure(partial) for partial in design_for(wanted, self._binder).partials}

    def _measure(self, partial: Partial) -> Measure:
        if partial == ROWS:
            return _EVERY_ROW
        term = partial.arguments[0]
        formula = formula_of(term, lambda a: (self._home(a), self._fields[self._home(a)]), self._binder)
        carrier = BIGINT if partial.kind == "count" else carrier_of(self._binder.type_of(term))
        if partial.kind == "sum" and formula.extent:
            is_exact = formula.magnitude * self._current.index.rows < 10**DIGITS
        elif partial.kind in ("min", "max"):
            is_exact = bool(formula.extent)
        elif partial.kind == "moments":
            is_exact = partial.arguments == (term, term)
        else:
            is_exact = partial.kind in ("count", "float_sum")
        if not (is_exact and carrier and formula.fields):
            raise Refusal(f"the kernels don't compute {partial}")
        return Measure(partial.kind, formula, carrier)

    def _type(self, partial: Partial, measure: Measure) -> str:
        """Like a stored aggregate, it keeps sums in 64 bits."""
        if partial.kind == "moments":
            return MOMENTS
        return self._binder.type_of(partial.arguments[0]) if partial.kind in ("min", "max") else measure.carrier.sql

    def _apply(self, term: Term) -> bool:
        """Take on a filter, if it tests one field and nothing else."""
        if not term.attributes or not all(map(self._holds, term.attributes)):
            return False
        at, *others = {self._home(attribute) for attribute in term.attributes}
        if others or (not term.attribute and (term.node.find(exp.Query) or is_momentary(term, self._binder))):
            return False
        field = self._fields[at]
        if not field.is_axis:
            is_safe = not self._state.session.in_transaction  # it is also evaluated on values that no row has
            if not (is_safe and field.kind == "number" and constants_of(term.node)):
                return False
        self._applied.setdefault(at, []).append(term)
        return True

    def _reached(self, terms: Iterable[Term]) -> list[Attribute]:
        """What the index must give for these terms: their attributes, and the keys of the joins that come after."""
        later = (key.term for join in self._query.joins if join not in self._homes for key in join.foreign_key)
        return [attribute for attribute in attributes_of([*terms, *later]) if self._holds(attribute)]

    def _holds(self, attribute: Attribute) -> bool:
        return not attribute.table.parent or attribute.table in self._homes

    def _home(self, attribute: Attribute) -> int:
        """The field that an attribute comes from."""
        if attribute.table.parent:
            return self._homes[attribute.table]
        for at, field in enumerate(self._fields):
            if attribute.column in field.columns:
                return at
        raise Refusal(
            f"it does not hold {attribute.name}, which is nested, has too many distinct values, or is newer than the "
            "index; leave it out, or rebuild the index if it is new"
        )

    def _axis_for(self, join: Table) -> int | None:
        if join.parent and join.parent.parent:
            return self._homes.get(join.parent)
        key = {theirs for theirs, _ in join.on}
        return next((at for at, field in enumerate(self._fields) if _covers(field, key)), None)


def _covers(field: Field, key: set[Column]) -> bool:
    return field.is_axis and key <= set(field.columns)
