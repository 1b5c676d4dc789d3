"""One query from text to text: find its blocks, give each its cheapest source, and check the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sqlglot import exp

from rolap.aggregates.choose import Choice, choose, matching
from rolap.aggregates.state import State
from rolap.cubes import known_facts
from rolap.errors import is_interrupt
from rolap.index.choose import choose_index
from rolap.index.cost import Rival, Wait
from rolap.index.listing import Listing
from rolap.index.memory import thread_count
from rolap.names import TableName
from rolap.plan import Refused, Route, Source
from rolap.query.binder import Binder
from rolap.query.block import Block
from rolap.query.dialect import render
from rolap.query.joins import select_sql
from rolap.query.meaning import check_builtins
from rolap.query.pivot import group_before_pivots
from rolap.query.quirks import check_quirks
from rolap.query.refusal import Refusal
from rolap.query.scope import Scope
from rolap.query.selects import from_items, is_aggregating, plain_select, tables_read
from rolap.query.shape import label_of, shape_of
from rolap.query.star import StarQuery
from rolap.query.statement import Statement
from rolap.quoting import fold
from rolap.request import Text
from rolap.store.history import Asked
from rolap.store.indexes import subject_of

if TYPE_CHECKING:
    from rolap.index.join import StarJoin

Reasons = Mapping[str, str] | Mapping[None, str]
"""Why not, by aggregate or index; or under None, why the block is not rewritten at all."""


@dataclass
class Rewrite:
    template: str | None = None  # SQL with slots; None leaves the user's own text
    sources: list[Source] = field(default_factory=list)
    queries: list[StarQuery] = field(default_factory=list)
    asked: list[Asked] = field(default_factory=list)
    problem: str | None = None  # the last reason for which a block, or all, could not be read as a star query
    only_reads: bool = False  # it binds, and calls nothing volatile
    joins: dict[int, StarJoin] = field(default_factory=dict)  # by block; each must run before the template does
    is_fixed: bool = False  # DuckDB's plan for the template holds for any constants, and any rows of the joins
    wait: Wait | None = None  # if an index was passed over only for work that is done once
    fallback: Rewrite | None = None  # the plan without the indexes, where that is simply the user's own text
    # If only the base tables could answer, whatever their rows are: the fact table of each source.
    unserved: list[TableName] | None = None

    def recounted(self, state: State) -> Rewrite:
        """An `unserved` plan, after rows have changed."""
        sizes = zip(self.sources, map(state.size, self.unserved or ()), strict=True)
        return replace(self, sources=[replace(source, rows=rows, fact_rows=rows) for source, rows in sizes])


def rewrite(text: Text, route: Route, state: State, binder: Binder, with_indexes: bool = True) -> Rewrite:
    """Never fails: whatever goes wrong, the user's own text is left for DuckDB to answer or reject."""
    rewriter = _Rewriter(text, route, state, binder, with_indexes)
    try:
        rewriter.run()
    except Exception as error:
        if is_interrupt(error):
            raise
        if isinstance(error, RecursionError):
            rewriter.give_up("it is nested too deeply")
        else:
            rewriter.give_up(str(error) if isinstance(error, Refusal) else f"rolap could not plan it ({error!r})")
    return rewriter.result


def base_source(fact: TableName, reasons: Reasons, state: State) -> Source:
    rows = state.size(fact)
    refusals = tuple(Refused(subject, reason) for subject, reason in reasons.items())
    return Source("base", str(fact), str(fact), rows, rows, refusals=refusals)


def facts_named(text: Text, state: State) -> list[TableName]:
    """The fact tables that a text may read, going by its words."""
    catalog = state.session.catalog
    words = catalog.reach(text.tokens).words
    return [fact for fact in sorted(_all_facts(state)) if fold(fact.name) in words and catalog.entry(fact)]


def _all_facts(state: State) -> set[TableName]:
    return known_facts(state) | {index.fact for index in state.indexes}


class _Rewriter:
    def __init__(self, text: Text, route: Route, state: State, binder: Binder, with_indexes: bool) -> None:
        self.text, self.route, self.state, self.binder = text, route, state, binder
        self.with_indexes = with_indexes
        self.result = Rewrite()
        self.facts: set[TableName] = set()
        self._unindexed: dict[int, Source | None] = {}  # in the place of an index: the base tables, or an aggregate
        self._depends_on_rows = state.session.in_transaction  # in which more is refused

    def run(self) -> None:
        self.facts = _all_facts(self.state)
        views = {a.view_ddl: a.definition.sql for a in self.state.aggregates if a.view_ddl}
        statement = Statement(self.text.sql, self.text.tokens, self.binder, self.facts or None, views)
        self.result.only_reads = True
        group_before_pivots(statement)
        blocks = self._blocks(statement)
        for select, fact in blocks:
            self.result.sources.append(self._answer(statement, select, fact))
        if not (self._depends_on_rows or any(self._has_index(fact) for _, fact in blocks)):
            self.result.unserved = [fact for _, fact in blocks]
        elif any(source.kind != "base" for source in self.result.sources):
            template = probe = render(statement.tree)
            for join in self.result.joins.values():
                probe = probe.replace(join.name, join.no_rows)
            if self.binder.describe(probe) != statement.columns:
                raise Refusal("the rewritten query would have other column names or types")
            self.result.fallback = self._fallback()
            self.result.template = template
            self.result.is_fixed = bool(self.result.joins) and "\0" not in template and self._is_fixed(statement)

    def _is_fixed(self, statement: Statement) -> bool:
        """Whether it names just the warehouse's stars, and no clock or PIVOT. DuckDB rebinds what a macro reads."""
        others = (node for node in statement.tree.find_all(exp.Table) if not statement.cte(node))
        joined = (join.source for query in self.result.queries for join in query.joins)
        return not (
            any(others)
            or any(isinstance(source, str) for source in joined)
            or len(self.result.queries) < len(self.result.sources)
            or statement.tree.find(exp.Pivot)
            or statement.catalog.is_momentary(statement.reach)
        )

    def _fallback(self) -> Rewrite | None:
        others = (self._unindexed.get(at, source) for at, source in enumerate(self.result.sources))
        sources = [source for source in others if source and source.kind == "base"]
        if len(sources) < len(self.result.sources):
            return None
        asked = [asked._replace(aggregate=None) for asked in self.result.asked]
        return replace(self.result, sources=sources, asked=asked, joins={})

    def give_up(self, reason: str) -> None:
        result = self.result
        result.problem, result.joins = reason, {}
        facts = sorted(self.facts)
        if result.sources:
            facts = [fact for source in result.sources for fact in facts if str(fact) == source.fact]
        elif facts:
            facts = facts_named(self.text, self.state)
        result.sources = [self._base(fact, {None: reason}) for fact in facts]
        result.asked = [asked._replace(aggregate=None) for asked in result.asked]

    def _blocks(self, statement: Statement) -> list[tuple[exp.Select, TableName]]:
        """The SELECTs that read a fact table, leaving out those that are just a part of another's FROM."""
        selects = statement.selects()
        merged = {id(plain_select(statement, item)) for select in selects for item in from_items(select)}
        tables = [(select, tables_read(statement, select)) for select in selects if id(select) not in merged]
        blocks = [(select, facts) for select, read in tables if (facts := [t for t in read if t in self.facts])]
        self._depends_on_rows |= any(facts[1:] for _, facts in blocks)
        # Where no fact table is known yet, the largest table of an aggregating block is taken for one.
        blocks = blocks or [(select, read) for select, read in tables if read and is_aggregating(statement, select)]
        return [(select, max(facts, key=self.state.size) if facts[1:] else facts[0]) for select, facts in blocks]

    def _answer(self, statement: Statement, select: exp.Select, fact: TableName) -> Source:
        try:
            block = self._block(statement, select, fact)
        except Refusal as refusal:
            self.result.problem = str(refusal)
            return self._base(fact, {None: str(refusal)})
        source = self._source(block, fact)
        if isinstance(block, Listing):
            return source
        self.result.queries.append(block.query)
        if fact in self.facts and self.route != "base":
            shape = shape_of(block.query)
            answered_by = {"aggregate": source.name, "index": subject_of(source.name)}.get(source.kind)
            self.result.asked.append(Asked(select_sql(shape), label_of(shape), answered_by))
        return source

    def _block(self, statement: Statement, select: exp.Select, fact: TableName) -> Block:
        aggregates = is_aggregating(statement, select)
        if not aggregates and not (self.route in ("auto", "index") and self._has_index(fact)):
            raise Refusal("it returns the fact rows themselves, which no aggregate holds")
        check_builtins(self.binder.catalog)
        scope = Scope(statement, select)
        instances = [instance for instance in scope.instances if instance.source == fact]
        if not instances:
            raise scope.unmerged or Refusal(f"{fact} is read inside a join or a PIVOT that has to see its rows")
        block = (Block if aggregates else Listing)(scope, instances[0])
        if self.route != "base":
            check_quirks(block.query, self.binder)
        return block

    def _source(self, block: Block, fact: TableName) -> Source:
        if self.route == "base":
            return self._base(fact, {None: 'route="base" asks for the base tables'})
        if self.route == "index" and not self._has_index(fact):
            return self._base(fact, {None: f"{fact} has no index; build one with `rolap index`"})
        choice: Choice | None = None
        reasons: dict[str, str] = {}
        advice: dict[None, str] = {}
        if self.route != "index" and not isinstance(block, Listing):
            matches = matching(block.query, self.state, self.binder, reasons)
            self._depends_on_rows |= bool(matches)
            choice = choose(matches, self.state, self.route == "aggregate", reasons)
            advice[None] = f"{fact} has no aggregate; make one with CREATE MATERIALIZED VIEW or `rolap materialize`"
        if self.with_indexes and self.route != "aggregate" and self._has_index(fact):
            unindexed = None if choice else self._base(fact, reasons or advice)
            if source := self._try_index(block, fact, choice, reasons):
                self._unindexed[len(self.result.sources)] = unindexed
                return source
        if not choice:
            return self._base(fact, reasons or advice)
        block.rewrite(choice.answer)
        name, rows = choice.aggregate.name, choice.aggregate.contents.rows
        return replace(self._base(fact, reasons), kind="aggregate", name=name, rows=rows, pending=choice.rows.pending)

    def _has_index(self, fact: TableName) -> bool:
        return any(index.fact == fact for index in self.state.indexes)

    def _try_index(self, block: Block, fact: TableName, other: Choice | None, reasons: dict[str, str]) -> Source | None:
        """Adds to `reasons`. Whether the index is the quickest is decided again for each statement's constants."""
        number, threads = len(self.result.sources), thread_count(self.state.session)
        rival = None
        if other:
            rival = Rival.aggregate(other.aggregate.name, other.aggregate.contents.rows, threads)
        elif self.route == "auto":
            rival = Rival.base_tables(block.query, self.state.size(fact), threads)
        name, groups_rows = f'"rolap index scan {number + 1}"', not isinstance(block, Listing)
        found = choose_index(block.query, self.state, self.binder, name, groups_rows, rival)
        reasons |= found.reasons
        self.result.wait = self.result.wait or found.wait
        if not (found.join and found.answer):
            return None
        if other:
            reasons[other.aggregate.name] = "it could answer, but the index reads less"
        block.rewrite(found.answer)
        self.result.joins[number], current = found.join, found.join.current
        return replace(self._base(fact, reasons), kind="index", name=current.index.name, pending=current.pending)

    def _base(self, fact: TableName, reasons: Reasons) -> Source:
        return base_source(fact, reasons, self.state)
