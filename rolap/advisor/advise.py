"""From what will be asked of a cube to the aggregates to build, and the order to build them in."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from math import prod

import numpy as np

from rolap.advisor.greedy import Floats, Selection
from rolap.advisor.lattice import Lattice, Node, determines, subsets
from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.design import design_for, table_name
from rolap.aggregates.match import Match
from rolap.aggregates.sample import Ceiling, Sample
from rolap.aggregates.state import State
from rolap.errors import MaterializeError
from rolap.query.binder import Binder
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
    """Queries that need the same keys. Only distinct counts and quantiles make a difference to what can serve them."""

    keys: Node
    heavy_calls: frozenset[Call]


class Advisor:
    def __init__(self, lattice: Lattice, state: State, calls: Sequence[Call]) -> None:
        self._lattice, self._star, self._state = lattice, lattice.star, state
        self._binder = Binder(state.session.catalog)
        self._fact_rows = state.size(table_name(self._star.fact))
        self._is_heavy: dict[Call, bool] = {}
        self._calls = self._storable(calls)
        self._leaky: set[Table] = set()

    def within_budget(self, workload: Counter[StarQuery], budget: int) -> tuple[list[Proposal], float]:
        """The aggregates to add, largest first, and the expected gain. A workload holds weighted shapes."""
        asked, guessed = self._questions(workload)
        questions = list(dict.fromkeys([*asked, *guessed]))
        nodes = self._candidates(asked, questions)
        existing = [a for a in self._state.aggregates if a.fact == self._star.fact.source and not a.stale]
        sample = self._sample(nodes)
        # The flag of a join that many facts miss splits every group, so it is kept only where it may be needed.
        self._leaky = {j for j in self._star.joins if sample.groups([j.matched.term]) > 1} - _idle_joins(workload)
        keys = [_stored_keys(self._query(node, self._calls)) for node in nodes]
        rows = np.array(list(map(sample.groups, keys)), float)

        advised = [aggregate for aggregate in existing if aggregate.definition.is_advised]
        most = MOST_CUBOIDS if workload else _MOST_GUESSES - len(advised)
        spent = sum(aggregate.contents.rows for aggregate in advised)
        sizes = np.array(list(map(sample.at_most, keys)))
        baseline = np.minimum(self._fact_rows, self._existing_costs(existing, questions))
        overhead = 1 + budget * (_OVERHEAD_SHARE if workload else 1 / _MOST_GUESSES)
        selection = Selection(self._costs(nodes, rows, questions), sizes, baseline, budget - spent, overhead, most)
        # What was asked comes first. Guesses get what is left.
        weights = [np.array([counts[question] for question in questions], float) for counts in (asked, guessed)]
        selection.serve(weights[0])
        selection.serve(weights[0] + weights[1])

        costs = selection.costs_with(selection.chosen)
        proposals: list[Proposal] = []
        for at in selection.chosen:
            served = [question for question, cost in zip(questions, selection.costs[at], strict=True) if cost < np.inf]
            best = [
                question
                for question, cost, least in zip(questions, selection.costs[at], costs, strict=True)
                if cost == least
            ]
            heavy = {call for question in served for call in question.heavy_calls}
            groups = _in_order_of_use(nodes[at], [question for question in best if question in asked] or best)
            calls = [call for call, is_heavy in self._is_heavy.items() if not is_heavy or call in heavy]
            proposals.append(Proposal(self._query(groups, calls), int(rows[at]), rank=len(proposals)))
        gain = np.exp(np.average(np.log(max(self._fact_rows, 1) / np.maximum(costs, 1)), weights=weights[0]))
        return self._with_scaffolds(proposals, sample), float(gain)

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
        if needs_sizes or budget is not None or sum(map(sample.groups, nodes)) > _SCAFFOLD_SHARE * self._fact_rows:
            sample = self._sample(nodes)  # which reads all the facts, and is not worth that for a cube that is small
        proposals = [Proposal(self._star.query(node, self._calls), sample.groups(node)) for node in nodes]
        total = sum(proposal.rows for proposal in proposals)
        if total > limit:
            raise MaterializeError(
                f"The full cube would have about {total:,} rows in {len(nodes):,} cuboids, for {self._fact_rows:,} "
                f"facts; the limit is {limit:,} unless --budget sets another. {advice}"
            )
        return self._with_scaffolds(proposals, sample)

    def _questions(self, workload: Counter[StarQuery]) -> tuple[Counter[_Question], Counter[_Question]]:
        """What was asked, and what is likely to be asked next, with weights."""
        asked, guessed = Counter[_Question](), Counter[_Question]()
        for shape, weight in workload.items():
            heavy = frozenset(call for call in self._storable(shape.calls) if self._is_heavy[call])
            asked[_Question(self._within_the_model(shape), heavy)] += weight
        asked = Counter(dict(asked.most_common(_MOST_QUESTIONS // 2)))
        for question, weight in asked.items():
            for node in self._lattice.neighbours(question.keys):
                guessed[replace(question, keys=node)] += weight * _NEIGHBOUR_WEIGHT  # type: ignore[assignment]
        if not asked:
            heavy = frozenset(call for call in self._calls if self._is_heavy[call])
            asked.update(_Question(node, heavy) for node in self._lattice.likely_nodes(_LIKELY_NODES))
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
        return np.where(covers, np.maximum(rows, min(_INSTANT_ROWS, self._fact_rows / 20))[:, None], np.inf)

    def _existing_costs(self, existing: Sequence[Aggregate], questions: Sequence[_Question]) -> Floats:
        light = [call for call, is_heavy in self._is_heavy.items() if not is_heavy]
        usable = [aggregate for aggregate in existing if self._answers(aggregate, light)]
        rows = np.array([aggregate.contents.rows for aggregate in usable], float)
        costs = self._costs([aggregate.design.keys for aggregate in usable], rows, questions)
        for calls in {question.heavy_calls for question in questions if question.heavy_calls}:
            lacking = np.array([not self._answers(aggregate, calls) for aggregate in usable], bool)
            costs[np.ix_(lacking, np.array([question.heavy_calls == calls for question in questions]))] = np.inf
        least: Floats = costs.min(axis=0, initial=np.inf)
        return least

    def _answers(self, aggregate: Aggregate, calls: Iterable[Call]) -> bool:
        try:
            Match(aggregate.design, self._star.query((), list(calls)), self._binder)
        except Refusal:
            return False
        return True

    def _storable(self, calls: Iterable[Call]) -> list[Call]:
        """Those of the calls that an aggregate of the cube can store. From now on, each aggregate will."""
        held, storable = {self._star.fact, *self._star.joins}, []
        for call in calls:
            if call not in self._is_heavy and all(a.table in held for term in call.terms for a in term.attributes):
                try:
                    partials = design_for(self._star.query((), [call]), self._binder).partials
                except Refusal:
                    continue
                self._is_heavy[call] = any(partial.needs_dictionary or partial.rules.is_list for partial in partials)
            storable += [call] if call in self._is_heavy else []
        return storable

    def _query(self, groups: Node, calls: Sequence[Call]) -> StarQuery:
        return self._star.query(groups, calls, without=self._leaky)

    def _sample(self, nodes: Iterable[Node]) -> Sample:
        terms = [*(key for node in nodes for key in node), *(join.matched.term for join in self._star.joins)]
        return Sample(self._state.session, [self._star.fact, *self._star.joins], terms)

    def _with_scaffolds(self, proposals: list[Proposal], sample: Sample | Ceiling) -> list[Proposal]:
        """Largest first, after any small aggregates that let several be rolled up from one scan of the facts."""
        proposals = sorted(proposals, key=lambda proposal: (-proposal.rows, -len(proposal.query.groups)))
        scans: list[list[Proposal]] = []
        for proposal in proposals:
            keys = proposal.query.groups
            if any(self._is_heavy[call] for call in proposal.query.calls):
                continue
            if any(all(determines(_keys(scan), keys)) for scan in scans):
                continue
            sizes = [sample.groups(_keys([*scan, proposal])) for scan in scans]
            if sizes and min(sizes) <= min(_SCAFFOLD_SHARE * self._fact_rows, _MOST_SCAFFOLD_ROWS):
                scans[sizes.index(min(sizes))].append(proposal)
            else:
                scans.append([proposal])
        shared = [self._query(_keys(scan), scan[0].query.calls) for scan in scans if len(scan) > 1]
        return [*(Proposal(query, sample.groups(query.groups), is_scaffold=True) for query in shared), *proposals]


def _idle_joins(workload: Iterable[StarQuery]) -> set[Table]:
    """Those that some query makes without reading them. They still drop its orphans."""
    read = {shape: {step for a in attributes_of(shape.terms) for step in a.table.path} for shape in workload}
    return {join for shape, tables in read.items() for join in shape.joins if join not in tables}


def _stored_keys(query: StarQuery) -> Node:
    return (*query.groups, *(join.matched.term for join in query.joins))


def _keys(proposals: Iterable[Proposal]) -> Node:
    return tuple(dict.fromkeys(key for proposal in proposals for key in proposal.query.groups))


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list({frozenset(node): node for node in nodes}.values())


def _in_order_of_use(node: Node, questions: Sequence[_Question]) -> Node:
    """Rows are sorted by their keys. A shape lists its filtered columns first, and so should its aggregate."""
    places = {key: [q.keys.index(key) for q in questions if key in q.keys] for key in node}
    return tuple(sorted(node, key=lambda key: (-len(places[key]), sum(places[key]))))
