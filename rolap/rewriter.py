"""One query from text to text: find its blocks, give each its cheapest source, and check the result."""

from dataclasses import dataclass, field, replace

from sqlglot import exp

from rolap.aggregates.choose import choose
from rolap.aggregates.state import State
from rolap.catalog import TableName
from rolap.cubes import known_facts
from rolap.errors import is_interrupt
from rolap.plan import Refused, Route, Source
from rolap.query.binder import Binder
from rolap.query.block import Block, is_aggregating
from rolap.query.dialect import render
from rolap.query.joins import select_sql
from rolap.query.meaning import check_builtins
from rolap.query.pivot import group_before_pivots
from rolap.query.refusal import Refusal
from rolap.query.scope import Scope, from_items, plain_select, tables_read
from rolap.query.shape import label_of, shape_of
from rolap.query.star import StarQuery
from rolap.query.statement import Statement
from rolap.quoting import fold
from rolap.request import Text
from rolap.store.history import Asked


@dataclass
class Rewrite:
    template: str | None = None  # SQL with slots; None leaves the user's own text
    sources: list[Source] = field(default_factory=list)
    queries: list[StarQuery] = field(default_factory=list)
    asked: list[Asked] = field(default_factory=list)
    problem: str | None = None  # the last reason for which a block, or all, could not be read as a star query
    only_reads: bool = False  # it binds, and calls nothing volatile


def rewrite(text: Text, route: Route, state: State, binder: Binder) -> Rewrite:
    """Never fails: whatever goes wrong, the user's own text is left for DuckDB to answer or reject."""
    rewriter = _Rewriter(text, route, state, binder)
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


class _Rewriter:
    def __init__(self, text: Text, route: Route, state: State, binder: Binder) -> None:
        self.text, self.route, self.state, self.binder = text, route, state, binder
        self.result = Rewrite()
        self.facts: set[TableName] = set()

    def run(self) -> None:
        self.facts = known_facts(self.state)
        statement = Statement(self.text.sql, self.text.tokens, self.binder, self.facts or None)
        self.result.only_reads = True
        group_before_pivots(statement)
        for select, fact in self._blocks(statement):
            self.result.sources.append(self._answer(statement, select, fact))
        if any(source.kind != "base" for source in self.result.sources):
            template = render(statement.tree)
            if self.binder.describe(template) != statement.columns:
                raise Refusal("the rewritten query would have other column names or types")
            self.result.template = template

    def give_up(self, reason: str) -> None:
        result = self.result
        result.problem = reason
        facts = [TableName(*fact) for fact in sorted(self.facts)]
        if result.sources:
            facts = [fact for source in result.sources for fact in facts if str(fact) == source.fact]
        elif facts:
            words = self.binder.catalog.reach(self.text.tokens).words
            facts = [fact for fact in facts if fold(fact.name) in words and self.binder.catalog.entry(fact)]
        result.sources = [self._base(fact, {None: reason}) for fact in facts]
        result.asked = [asked._replace(aggregate=None) for asked in result.asked]

    def _blocks(self, statement: Statement) -> list[tuple[exp.Select, TableName]]:
        """The SELECTs that read a fact table, leaving out those that are just a part of another's FROM."""
        selects = statement.selects()
        merged = {id(plain_select(statement, item)) for select in selects for item in from_items(select)}
        tables = [(select, tables_read(statement, select)) for select in selects if id(select) not in merged]
        blocks = [(select, facts) for select, read in tables if (facts := [t for t in read if t in self.facts])]
        # Where no fact table is known yet, the largest table of an aggregating block is taken for one.
        blocks = blocks or [(select, read) for select, read in tables if read and is_aggregating(statement, select)]
        return [(select, max(facts, key=self.state.size) if facts[1:] else facts[0]) for select, facts in blocks]

    def _answer(self, statement: Statement, select: exp.Select, fact: TableName) -> Source:
        try:
            block = self._block(statement, select, fact)
        except Refusal as refusal:
            self.result.problem = str(refusal)
            return self._base(fact, {None: str(refusal)})
        self.result.queries.append(block.query)
        source = self._source(block, fact)
        if fact in self.facts:
            shape = shape_of(block.query)
            answered_by = source.name if source.kind == "aggregate" else None
            self.result.asked.append(Asked(select_sql(shape), label_of(shape), answered_by))
        return source

    def _block(self, statement: Statement, select: exp.Select, fact: TableName) -> Block:
        if not is_aggregating(statement, select):
            raise Refusal("it returns the fact rows themselves, which no aggregate holds")
        check_builtins(self.binder.catalog)
        scope = Scope(statement, select)
        instances = [instance for instance in scope.instances if instance.source == fact]
        if not instances:
            raise scope.unmerged or Refusal(f"{fact} is read inside a join or a PIVOT that has to see its rows")
        return Block(scope, instances[0])

    def _source(self, block: Block, fact: TableName) -> Source:
        if self.route == "base":
            return self._base(fact, {None: 'route="base" asks for the base tables'})
        if self.route == "index":
            return self._base(fact, {None: f"{fact} has no index"})
        choice, reasons = choose(block.query, self.state, self.binder, at_any_cost=self.route == "aggregate")
        if not choice:
            advice = f"{fact} has no aggregate; make one with CREATE MATERIALIZED VIEW or `rolap materialize`"
            return self._base(fact, {**reasons} or {None: advice})  # type: ignore[dict-item]
        block.rewrite(choice.answer)
        aggregate = choice.aggregate
        base = self._base(fact, {**reasons})  # type: ignore[dict-item]
        return replace(
            base, kind="aggregate", name=aggregate.name, rows=aggregate.contents.rows, pending=choice.rows.pending
        )

    def _base(self, fact: TableName, reasons: dict[str | None, str]) -> Source:
        rows = self.state.size(fact)
        refusals = tuple(Refused(subject, reason) for subject, reason in reasons.items())
        return Source("base", str(fact), str(fact), rows, rows, refusals=refusals)
