"""From what will be asked of a cube to the aggregates to build, and the order to build them in."""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product, starmap
from math import inf, prod

import numpy as np

from rolap.advisor.greedy import Floats, Selection
from rolap.advisor.lattice import Lattice, Node, determines, subsets
from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.build import BITS_PER_ENTRY
from rolap.aggregates.design import design_for, table_name
from rolap.aggregates.match import Match
from rolap.aggregates.sample import Ceiling, Sample
from rolap.aggregates.state import State
from rolap.errors import MaterializeError
from rolap.query.binder import Binder
from rolap.query.partials import Partial
from rolap.query.refusal import Refusal
from rolap.query.star import Call, StarQuery, Table, Term, attributes_of

MOST_CUBOIDS = 1024

_LIKELY_NODES = 500
_MOST_QUESTIONS = 1500
_MOST_GUESSES = 16  # aggregates, where no workload says what is needed
_MOST_UNIONS = 400
_OVERHEAD_SHARE = 0.01
_NEIGHBOUR_WEIGHT = 0.2
_INSTANT_ROWS = 5_000  # reading fewer is no faster
_QUICK_ROWS = 150_000  # a few milliseconds, which will do for a query that may never be asked
_QUICK_SHARE = 0.05  # of the facts, where that is fewer
_SCAFFOLD_SHARE, _MOST_SCAFFOLD_ROWS = 0.02, 10_000_000
_FULL_CUBE_SHARE, _FULL_CUBE_ROWS = 2, 1_000_000


@dataclass(frozen=True)
class Proposal:
    query: StarQuery
    rows: int  # estimated
    is_scaffold: bool = False
    rank: int = 0  # its place in the order of choosing


@dataclass(frozen=True)
class _Question:
    """Queries that need the same keys and calls. An aggregate stores the calls of the questions that it serves."""

    keys: Node
    calls: frozenset[Call]


class Advisor:
    def __init__(self, lattice: Lattice, state: State, measures: Sequence[Call]) -> None:
        self._lattice, self._star, self._state = lattice, lattice.star, state
        self._binder = Binder(state.session.catalog)
        self._fact_rows = state.size(table_name(self._star.fact))
        self._partials = cache(self._find_partials)
        self._measures = [call for call in measures if self._partials(call)]

    def within_budget(self, workload: Counter[StarQuery], budget: int) -> tuple[list[Proposal], float]:
        """The aggregates to add, largest first, and the expected gain. A workload holds weighted shapes."""
        every_call = dict.fromkeys([*self._measures, *(call for shape in workload for call in shape.calls)])
        asked, guessed = self._questions(workload)
        questions = list(dict.fromkeys([*asked, *guessed]))
        nodes = self._candidates(asked, questions)
        sample = self._sample([*nodes, *(partial.arguments for partial in self._sets(every_call))])
        # The flag of a join that many facts miss splits every group, so it is kept only where it may be needed.
        leaky = {join for join in self._star.joins if sample.groups([join.matched.term]) > 1} - _idle_joins(workload)
        keys = [_stored_keys(self._star.query(node, self._measures, without=leaky)) for node in nodes]
        rows = np.array(list(map(sample.groups, keys)), float)
        enough = [_INSTANT_ROWS if question in asked else _QUICK_ROWS for question in questions]
        costs = np.maximum(self._costs(nodes, rows, questions), np.minimum(enough, _QUICK_SHARE * self._fact_rows))
        self._charge_for_sets(costs, keys, questions, sample)

        existing = [a for a in self._state.aggregates if a.fact == self._star.fact.source and not a.stale]
        advised = [aggregate for aggregate in existing if aggregate.definition.is_advised]
        selection = Selection(
            costs,
            sizes=np.array(list(map(sample.at_most, keys))),
            baseline=np.minimum(self._fact_rows, self._existing_costs(existing, questions, leaky)),
            budget=budget - sum(aggregate.contents.rows for aggregate in advised),
            overhead=1 + budget * (_OVERHEAD_SHARE if workload else 1 / _MOST_GUESSES),
            most=MOST_CUBOIDS if workload else _MOST_GUESSES - len(advised),
        )
        # What was asked comes first. Guesses get what is left.
        weights = [np.array([counts[question] for question in questions], float) for counts in (asked, guessed)]
        selection.serve(weights[0])
        selection.serve(weights[0] + weights[1])

        proposals: list[Proposal] = []
        for at, numbers in selection.served().items():
            served = [questions[number] for number in numbers]
            groups = _in_order_of_use(nodes[at], [question for question in served if question in asked] or served)
            wanted = {call for question in served for call in question.calls}
            query = self._star.query(groups, [call for call in every_call if call in wanted], without=leaky)
            proposals.append(Proposal(query, int(rows[at]), rank=len(proposals)))
        savings = max(self._fact_rows, 1) / np.maximum(selection.costs_with(selection.chosen), 1)
        gain = float(np.exp(np.average(np.log(savings), weights=weights[0])))
        return self._with_scaffolds(proposals, sample, leaky), gain

    def full_cube(self, levels: Sequence[Term] | None, budget: int | None, needs_sizes: bool) -> list[Proposal]:
        """Every cuboid of these levels, or of the cube's hierarchies."""
        choices = self._lattice.hierarchy_levels()
        count = prod(map(len, choices)) if levels is None else 2 ** len(levels)
        advice = "Name fewer levels with --by, or leave out --full and let rolap choose."
        if count > MOST_CUBOIDS:
            raise MaterializeError(f"The full cube has {count:,} cuboids, and the limit is {MOST_CUBOIDS:,}. {advice}")
        picks = [sum(pick, ()) for pick in product(*choices)] if levels is None else subsets(levels)
        nodes = _distinct(map(self._lattice.with_ancestors, picks))
        limit = max(_FULL_CUBE_ROWS, _FULL_CUBE_SHARE * self._fact_rows) if budget is None else budget
        sample: Sample | Ceiling = Ceiling(self._state.session, self._star.fact)
        # A sample reads all the facts. It is needed only if the cube may be too large, or may take several scans.
        small = _SCAFFOLD_SHARE * self._fact_rows if levels is None else limit
        if needs_sizes or budget is not None or sum(map(sample.groups, nodes)) > small:
            sample = self._sample(nodes)
        proposals = [Proposal(self._star.query(node, self._measures), sample.groups(node)) for node in nodes]
        total = sum(proposal.rows for proposal in proposals)
        if total > limit:
            raise MaterializeError(
                f"The full cube would have about {total:,} rows in {len(nodes):,} cuboids, for {self._fact_rows:,} "
                f"facts; the limit is {limit:,} unless --budget sets another. {advice}"
            )
        return self._with_scaffolds(proposals, sample, leaky=())

    def _questions(self, workload: Counter[StarQuery]) -> tuple[Counter[_Question], Counter[_Question]]:
        """What was asked, and what is likely to be asked next, with weights.

        Any sum of the workload may be asked at any level. Other calls are large or make a delete read the facts again,
        so they stay with their own queries. The cube's measures may be many, so they are left out of the guesses.
        """
        measures = frozenset(call for call in self._measures if not self._sets([call]))
        if not workload:
            calls = dict.fromkeys([frozenset(self._measures), measures])
            return Counter(starmap(_Question, product(self._lattice.likely_nodes(_LIKELY_NODES), calls))), Counter()
        sums = frozenset(call for shape in workload for call in shape.calls if self._adds_up(call))
        shapes, asked, guessed = Counter[_Question](), Counter[_Question](), Counter[_Question]()
        for shape, weight in workload.items():
            shapes[_Question(self._within_the_model(shape), sums.union(filter(self._partials, shape.calls)))] += weight
        for question, weight in shapes.most_common(_MOST_QUESTIONS // 2):
            asked[_Question(question.keys, question.calls | measures)] += weight
            for node in self._lattice.neighbours(question.keys):
                guessed[_Question(node, question.calls)] += weight * _NEIGHBOUR_WEIGHT  # type: ignore[assignment]
        return asked, Counter(dict(guessed.most_common(_MOST_QUESTIONS - len(asked))))

    def _within_the_model(self, shape: StarQuery) -> Node:
        """A shape's keys. A table that the cube can't hold is joined back, by its foreign key."""
        held = {self._star.fact, *self._star.joins}
        keys = [key for key in shape.groups if all(attribute.table in held for attribute in key.attributes)]
        outside = [join for join in shape.joins if join not in held and join.parent in held]
        return tuple(dict.fromkeys([*keys, *(key.term for join in outside for key in join.foreign_key)]))

    def _candidates(self, asked: Counter[_Question], questions: list[_Question]) -> list[Node]:
        """A cuboid for each question, and some that serve two at once."""
        pairs = list(combinations([question.keys for question, _ in asked.most_common(100)], 2))
        unions = [(*one, *other) for one, other in random.Random(0).sample(pairs, min(len(pairs), _MOST_UNIONS))]
        return _distinct(map(self._lattice.with_ancestors, [*(question.keys for question in questions), *unions]))

    def _costs(self, nodes: Sequence[Node], rows: Floats, questions: Sequence[_Question]) -> Floats:
        terms = list(dict.fromkeys(key for question in questions for key in question.keys))
        needs = np.array([[term in question.keys for term in terms] for question in questions], np.float32)
        lacks = np.array([[not has for has in determines(node, terms)] for node in nodes], np.float32)
        shape = (len(nodes), len(terms))
        covers = lacks.reshape(shape) @ needs.reshape(len(questions), len(terms)).T == 0
        return np.where(covers, rows[:, None], np.inf)

    def _charge_for_sets(
        self, costs: Floats, keys: Sequence[Node], questions: Sequence[_Question], sample: Sample
    ) -> None:
        """A distinct count or a quantile reads each value of each group: as a row, or as a bit."""
        needs = [self._sets(question.calls) for question in questions]
        for partial in set().union(*needs):
            asking = np.array([partial in sets for sets in needs])
            for at in np.flatnonzero(np.isfinite(costs[:, asking]).any(axis=1)).tolist():
                entries = sample.groups([*keys[at], *partial.arguments])
                bits = sample.groups(keys[at]) * sample.groups(partial.arguments) if partial.needs_dictionary else inf
                costs[at, asking] = np.maximum(costs[at, asking], min(entries, bits / BITS_PER_ENTRY))

    def _existing_costs(
        self, existing: Sequence[Aggregate], questions: Sequence[_Question], leaky: Collection[Table]
    ) -> Floats:
        rows = np.array([aggregate.contents.rows for aggregate in existing], float)
        costs = self._costs([aggregate.design.keys for aggregate in existing], rows, questions)
        for call in {call for question in questions for call in question.calls}:
            query = self._star.query((), [call], without=leaky)
            lacking = np.array([not self._answers(aggregate, query) for aggregate in existing], bool)
            costs[np.ix_(lacking, np.array([call in question.calls for question in questions]))] = np.inf
        least: Floats = costs.min(axis=0, initial=np.inf)
        return least

    def _answers(self, aggregate: Aggregate, query: StarQuery) -> bool:
        try:
            Match(aggregate.design, query, self._binder)
        except Refusal:
            return False
        return True

    def _find_partials(self, call: Call) -> tuple[Partial, ...]:
        """What a call takes to store. Nothing, if an aggregate of the cube can't."""
        held = {self._star.fact, *self._star.joins}
        if all(attribute.table in held for attribute in attributes_of(call.terms)):
            with suppress(Refusal):
                return design_for(self._star.query((), [call]), self._binder).partials
        return ()

    def _sets(self, calls: Iterable[Call]) -> set[Partial]:
        """The calls' partials that hold many values for each group."""
        partials = (partial for call in calls for partial in self._partials(call))
        return {partial for partial in partials if partial.needs_dictionary or partial.rules.is_list}

    def _adds_up(self, call: Call) -> bool:
        kinds = {partial.kind for partial in self._partials(call)}
        return bool(kinds) and kinds <= {"count", "sum", "float_sum"}

    def _sample(self, nodes: Iterable[Node]) -> Sample:
        terms = [*(key for node in nodes for key in node), *(join.matched.term for join in self._star.joins)]
        return Sample(self._state.session, [self._star.fact, *self._star.joins], terms)

    def _with_scaffolds(
        self, proposals: list[Proposal], sample: Sample | Ceiling, leaky: Collection[Table]
    ) -> list[Proposal]:
        """Largest first, after any small aggregates that let several be rolled up from one scan of the facts."""
        proposals = sorted(proposals, key=lambda proposal: (-proposal.rows, -len(proposal.query.groups)))
        scans: list[list[StarQuery]] = []
        for query in (proposal.query for proposal in proposals if not self._sets(proposal.query.calls)):
            if any(all(determines(_keys(scan), query.groups)) and {*query.calls} <= {*_calls(scan)} for scan in scans):
                continue
            sizes = [sample.groups(_keys([*scan, query])) * _widening(scan, query) for scan in scans]
            if sizes and min(sizes) <= min(_SCAFFOLD_SHARE * self._fact_rows, _MOST_SCAFFOLD_ROWS):
                scans[sizes.index(min(sizes))].append(query)
            else:
                scans.append([query])
        shared = [self._star.query(_keys(scan), _calls(scan), without=leaky) for scan in scans if len(scan) > 1]
        return [*(Proposal(query, sample.groups(query.groups), is_scaffold=True) for query in shared), *proposals]


def _idle_joins(workload: Iterable[StarQuery]) -> set[Table]:
    """Those that some query makes without reading them. They still drop its orphans."""
    read = {shape: {step for a in attributes_of(shape.terms) for step in a.table.path} for shape in workload}
    return {join for shape, tables in read.items() for join in shape.joins if join not in tables}


def _stored_keys(query: StarQuery) -> Node:
    return (*query.groups, *(join.matched.term for join in query.joins))


def _keys(queries: Iterable[StarQuery]) -> Node:
    return tuple(dict.fromkeys(key for query in queries for key in query.groups))


def _calls(queries: Iterable[StarQuery]) -> list[Call]:
    return list(dict.fromkeys(call for query in queries for call in query.calls))


def _widening(scan: Sequence[StarQuery], query: StarQuery) -> float:
    """How many times more calls a scan computes if the query shares it."""
    return (1 + len(_calls([*scan, query]))) / (1 + len(_calls(scan)))


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list({frozenset(node): node for node in nodes}.values())


def _in_order_of_use(node: Node, questions: Sequence[_Question]) -> Node:
    """Rows are sorted by their keys. A shape lists its filtered columns first, and so should its aggregate."""
    places = {key: [q.keys.index(key) for q in questions if key in q.keys] for key in node}
    return tuple(sorted(node, key=lambda key: (-len(places[key]), sum(places[key]))))
