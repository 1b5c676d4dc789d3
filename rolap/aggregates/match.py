"""Whether an aggregate can answer a StarQuery, and with what SQL."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from rolap.aggregates.design import Design
from rolap.query.binder import Binder
from rolap.query.block import Answer
from rolap.query.dialect import Node, Ref, bare, is_operator, render
from rolap.query.functions import finish
from rolap.query.implication import implies
from rolap.query.joins import base_tables, exposed, where
from rolap.query.partials import ROWS, Partial, with_netted_values
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute, Call, StarQuery, Table, Term
from rolap.query.time_grain import Buckets, date_part
from rolap.query.weights import weighted_sum
from rolap.quoting import quote


class Match:
    """An aggregate's rows, read as a query needs them. Raises Refusal if they don't tell enough.

    A dimension is joined back wherever its foreign key is at hand. That is the query's own join, made after grouping
    instead of before, so it is right even if the dimension has duplicates or has changed.
    """

    def __init__(self, design: Design, query: StarQuery, binder: Binder, may_fail: bool = False) -> None:
        """`may_fail` allows SQL that gives up with an error, for a caller that can then run the user's own text."""
        self._may_fail = may_fail
        self.design = design
        self.binder = binder
        self.query = query
        self.partials_read: set[Partial] = set()
        self.filters_applied: list[Term] = []
        self._joined_back: dict[Table, set[Attribute]] = {}
        self._computed_keys = [key for key in design.keys if not key.attribute]
        self._value_counts: dict[str, str] = {}

        for join in query.joins:
            if join not in design.joins:
                if not all(map(self._has, join.foreign_key)):
                    key = ", ".join(attribute.name for attribute in join.foreign_key)
                    raise Refusal(f"it is not joined to {join.name}; join that in, or group by {key}")
                self._read(join.matched)
        # Names leave out the dimension's side of a join, so two joins of one foreign key can share one.
        if {join.name for join in design.joins} & {join.name for join in self._joined_back}:
            raise Refusal("it joins the same dimension on other columns; make the same join")
        self._groups = {term: self.value(term) for term in query.groups}
        self._conditions = [sql for term in query.filters if (sql := self._condition(term))]
        for own in design.filters:
            if not implies(query.filters, own, binder):
                raise Refusal(f"it holds only the rows where {own}, and the query's filter does not imply that")
        self._calls = {call: self._finish(call) for call in query.calls}

    @property
    def joins_back(self) -> list[Table]:
        return [join for join in self.query.joins if join in self._joined_back]

    def answer(self, rows: str) -> Answer:
        """`rows` is the aggregate's table, or a subquery with the same columns."""
        tables = base_tables(self.binder.catalog)
        for join in self.joins_back:
            kind = "JOIN" if join.matched.term in self.query.filters else "LEFT JOIN"
            # The aggregate may have a column named like the dimension's key, so that gets another name here.
            keys = {quote(f"{join.name} key {at}"): ours.name for at, (_, ours) in enumerate(join.on, 1)}
            dimension = exposed(join, self._joined_back[join], tables, keys)
            on = " AND ".join(f"{theirs.sql} = {ours}" for theirs, ours in zip(join.foreign_key, keys, strict=True))
            rows += f" {kind} {dimension} ON {on}"
        expressions: dict[Term | Call, str] = {**self._groups, **self._calls}  # type: ignore[dict-item]
        if not self._value_counts:
            return Answer(rows, tuple(self._conditions), expressions)
        names = {term: quote(f"group.{at}") for at, term in enumerate(self._groups, 1)}
        columns = "".join(f", {sql} AS {names[term]}" for term, sql in self._groups.items())
        filtered = f"SELECT *{columns} FROM {rows}{where(self._conditions)}"
        return Answer(with_netted_values(filtered, list(names.values()), self._value_counts), (), expressions | names)

    def value(self, term: Term) -> str:
        """A term's value in each row, as SQL that can stand beside any operator."""
        if term in self.design.names:
            return self.design.column(term)
        if all(map(self._has, term.attributes)):
            for attribute in term.attributes:
                self._read(attribute)
            return term.operand
        sql = render(term.node, self._stand_in)
        return f"({sql})" if is_operator(term.node) else sql

    def row(self, partial: Partial) -> str:
        """A partial's value in each row: stored, or worked out from the keys and other partials."""
        if partial in self.design.names:
            self.partials_read.add(partial)
            return self.design.column(partial)
        for derive in (self._from_keys, self._from_branches, self._from_factors, self._from_weights):
            with suppress(Refusal):
                if sql := derive(partial):
                    return sql
        raise Refusal(f"it does not store {partial}; add the function to its definition")

    def netted(self, counts: str) -> str:
        """The column that will hold these value counts, added up for each of the query's groups."""
        name = next((name for name, sql in self._value_counts.items() if sql == counts), None)
        name = name or quote(f"values.{len(self._value_counts) + 1}")
        self._value_counts[name] = counts
        return name

    def _finish(self, call: Call) -> str:
        # Rows that hold netted values have no keys, and must not be taken for groups whose keys are NULL.
        nets = any(other.distinct or other.function.startswith(("median", "quantile")) for other in self.query.calls)
        return finish(call, _Rows(self, None, f"{self.design.column(ROWS)} IS NOT NULL" if nets else None))

    def _condition(self, term: Term) -> str | None:
        if term.attribute and term.is_flag:
            if term.attribute.table not in self.design.joins:
                return None  # it is joined back with an inner join
            return self.value(term)
        try:
            sql = self.value(term)
        except Refusal:
            if implies(self.design.filters, term, self.binder):
                return None
            raise
        self.filters_applied.append(term)
        return sql

    def _has(self, attribute: Attribute) -> bool:
        table = attribute.table
        return attribute.term in self.design.names or (bool(table.parent) and all(map(self._has, table.foreign_key)))

    def _read(self, attribute: Attribute) -> str:
        if attribute.term not in self.design.names:
            self._joined_back.setdefault(attribute.table, set()).add(attribute)
            for key in attribute.table.foreign_key:
                self._read(key)
        return attribute.sql

    def _stand_in(self, node: Node) -> str | None:
        """What the aggregate has in the place of a part of an expression."""
        if isinstance(node, Ref):
            if self._has(node.this):
                return self._read(node.this)
            raise Refusal(self._why_not(node.this))
        for key in self._computed_keys:
            if type(node) is type(key.node) and render(node) == key.sql:
                return self.design.column(key)
            if (part := date_part(key.node)) and date_part(node) == part:
                return self.design.column(key)
        for key in self._computed_keys:
            if (buckets := Buckets.of(key)) and buckets.determine(node, self.binder):
                start = f"CAST({self.design.column(key)} AS {buckets.attribute.type})"
                return render(node, lambda inner: start if isinstance(inner, Ref) else None)  # noqa: B023
        return None

    def _why_not(self, attribute: Attribute) -> str:
        for key in self._computed_keys:
            if attribute in key.attributes:
                return (
                    f"it keeps {attribute.name} only as {key}, which is too coarse here; group it by {attribute.name}"
                )
        return f"it is not grouped by {attribute.name}; add that to its keys"

    def _from_keys(self, partial: Partial) -> str | None:
        template = partial.rules.from_keys
        if template is None:
            return None
        arguments = [self.value(term) for term in partial.arguments]
        return f"({template.format(*arguments, rows=self.design.column(ROWS), wide=self._sum_type(partial))})"

    def _from_branches(self, partial: Partial) -> str | None:
        """The partial of `CASE WHEN key THEN x END` is, row by row, that of x or of nothing."""
        if len(set(partial.arguments)) != 1:
            return None
        whole = partial.arguments[0]
        case = whole.node.this if isinstance(whole.node, exp.Cast) and partial.kind == "moments" else whole.node
        if not isinstance(case, exp.Case):
            return None
        branches = [(self.value(Term.of(bare(when.this))), when.args["true"]) for when in case.args["ifs"]]
        results = {
            id(result): self._branch(partial, whole, case, bare(result))
            for result in (*(result for _, result in branches), case.args.get("default"))
            if result and not isinstance(result, exp.Null)
        }
        if partial.needs_dictionary and len(set(results.values())) > 1:
            return None
        subject = f" {self.value(Term.of(bare(case.this)))}" if case.this else ""
        whens = "".join(f" WHEN {test} THEN {results.get(id(result), 'NULL')}" for test, result in branches)
        return f"CASE{subject}{whens} ELSE {results.get(id(case.args.get('default')), 'NULL')} END"

    def _branch(self, partial: Partial, whole: Term, case: Node, result: Node) -> str:
        kind = self.binder.type_of(whole)
        term = Term.of(result) if case is whole.node else Term.of(result).cast(kind)
        if self.binder.type_of(term) != kind and partial.kind not in ("count", "sum"):
            if term.attributes:
                raise Refusal(f"the branches of {whole} differ in type")
            term = term.cast(kind)
        sql = self.row(Partial(partial.kind, (term,) * len(partial.arguments)))
        return f"CAST({sql} AS {self._sum_type(partial)})" if partial.kind == "sum" else sql

    def _from_factors(self, partial: Partial) -> str | None:
        """sum(quantity * price) is price * sum(quantity), where the price is a key."""
        if partial.kind not in ("sum", "count") or not isinstance(product := partial.arguments[0].node, exp.Mul):
            return None
        factors = [Term.of(bare(product.this)), Term.of(bare(product.expression))]
        for key, measure in (factors, factors[::-1]):
            with suppress(Refusal):
                value, rest = self.value(key), Partial(partial.kind, (measure,))
                if partial.kind == "count":
                    return f"CASE WHEN {value} IS NOT NULL THEN {self.row(rest)} END"
                # A 128-bit integer times a decimal would be worked out in floating point.
                wide = self._sum_type(rest).replace("HUGEINT", "DECIMAL(38,0)")
                if "HUGEINT" not in self.binder.type_of(key):
                    return f"CAST(CAST({self.row(rest)} AS {wide}) * {value} AS {self._sum_type(partial)})"
        return None

    def _from_weights(self, partial: Partial) -> str | None:
        if partial.kind != "float_sum" or not self._may_fail:
            return None
        return weighted_sum(partial.arguments[0], self.binder, self.value, self.row)

    def _sum_type(self, partial: Partial) -> str:
        return self.binder.type_of(Call("sum", partial.arguments)) if partial.kind == "sum" else ""


@dataclass(frozen=True)
class _Rows:
    """The `Summary` that a function's recipe reads: a match's rows, or those that pass a FILTER."""

    match: Match
    condition: str | None
    is_real: str | None

    @property
    def binder(self) -> Binder:
        return self.match.binder

    def merged(self, partial: Partial) -> str:
        row = _only(self.condition, self.match.row(partial))
        if partial.kind == "values":
            return partial.merge(self.match.netted(row))
        return partial.merge(row if partial in self.match.design.names else _only(self.is_real, row))

    def key(self, term: Term) -> str:
        return _only(self.is_real, _only(self.condition, self.match.value(term)))

    def where(self, condition: Term) -> _Rows:
        return _Rows(self.match, self.match.value(condition), self.is_real)


def _only(condition: str | None, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END" if condition else value
