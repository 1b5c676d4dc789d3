"""Which aggregates a call of `materialize` asks for. `materializing` builds them."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rolap import materializing, modelling
from rolap.aggregates.definition import Definition
from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.cubes import CubeStar, level_names
from rolap.errors import MaterializeError
from rolap.progress import Progress
from rolap.query.joins import select_sql
from rolap.quoting import fold
from rolap.reports import Built, Materialized, plural

if TYPE_CHECKING:
    from rolap.advisor.advise import Proposal
    from rolap.advisor.workload import Given

_DEFAULT_BUDGET = "10%"
_BUDGET = re.compile(r"(?P<share>\d+(\.\d+)?) ?%|(?P<rows>\d+|\d{1,3}([,_]\d{3})+)")


@dataclass(frozen=True)
class Order:
    """The arguments of `Warehouse.materialize`."""

    cube: str | None
    by: list[str] | None
    measures: list[str] | None
    name: str | None
    workload: "Given | None"
    budget: str | int | None
    full: bool
    dry_run: bool

    def __post_init__(self) -> None:
        if self.workload is not None and (self.full or self.by is not None):
            raise MaterializeError("A workload is for rolap to choose from. Leave out the levels and full.")
        if self.budget is not None and self.is_single:
            raise MaterializeError("A budget is for rolap to choose within. Leave out the levels, or the budget.")
        if self.name is not None and not (self.is_single and self.name.strip()):
            raise MaterializeError("A name is for one aggregate: give its levels too, and a name that is not empty.")
        if self.budget is not None and not _BUDGET.fullmatch(str(self.budget).strip()):
            raise MaterializeError(f"A budget is a share such as 10% or a number of rows, not {self.budget!r}.")

    @property
    def is_single(self) -> bool:
        return self.by is not None and not self.full

    def budget_in_rows(self, fact_rows: int) -> int:
        budget = _BUDGET.fullmatch(str(_DEFAULT_BUDGET if self.budget is None else self.budget).strip())
        assert budget
        return (
            int(float(budget["share"]) / 100 * fact_rows) if budget["share"] else int(budget["rows"].replace(",", ""))
        )


def materialize(state: State, order: Order, progress: Progress) -> Materialized:
    model = state.model or modelling.infer(state)
    notes = [] if state.model else ["There was no model, so one was inferred. `rolap define` prints it."]
    is_for_one = order.cube is not None or order.by is not None or order.measures is not None
    stars = [
        CubeStar(model, cube, state) for cube in ([model.cube(order.cube)] if is_for_one else model.cubes.values())
    ]
    progress("Choosing aggregates", 0)
    proposals, gain = (
        ([_single(stars[0], order, state)], None) if order.is_single else _advise(stars, order, state, notes)
    )

    is_advised = not order.is_single and not order.full
    definitions = [
        Definition(
            order.name or "",
            select_sql(p.query),
            is_scaffold=p.is_scaffold,
            is_advised=is_advised,
            rank=p.rank,
            query=p.query,
        )
        for p in proposals
    ]
    if order.dry_run:
        return Materialized(_planned(state, definitions, proposals), notes, gain)
    facts = [table_name(star.fact) for star in stars if is_advised]
    budgets = {fact: order.budget_in_rows(state.size(fact)) for fact in facts}
    built = materializing.create(state, definitions, progress, budgets=budgets)
    if not state.model:
        modelling.store(state, model)
    return Materialized(built, notes, gain)


def _single(star: CubeStar, order: Order, state: State) -> "Proposal":
    from rolap.advisor.advise import Proposal
    from rolap.aggregates.sample import Sample

    levels = [*(star.levels([name])[-1] for name in order.by or ()), *star.levels(order.by or ())]
    query = star.query([star.term(level) for level in dict.fromkeys(levels)], star.calls(order.measures))
    rows = Sample(state.session, [query.fact, *query.joins], query.groups).groups(query.groups) if order.dry_run else 0
    return Proposal(query, rows)


def _advise(
    stars: list[CubeStar], order: Order, state: State, notes: list[str]
) -> tuple[list["Proposal"], float | None]:
    from statistics import geometric_mean

    from rolap.advisor.advise import Advisor
    from rolap.advisor.lattice import Lattice
    from rolap.advisor.workload import read_workload

    workload = None if order.workload is None else read_workload(order.workload, state)
    if workload and workload.skipped:
        notes.append(f"Passed over {plural(len(workload.skipped), 'statement')}, such as {workload.skipped[0]}.")
    proposals, gains = [], []
    for star in stars:
        advisor = Advisor(Lattice(star, state), state, star.calls(order.measures))
        budget = order.budget_in_rows(state.size(table_name(star.fact)))
        shapes = Counter(
            {s: weight for s, weight in workload.shapes.items() if s.fact == star.fact} if workload else {}
        )
        if order.full:
            levels = None if order.by is None else [star.term(star.levels([name])[-1]) for name in order.by]
            proposals += advisor.full_cube(levels, None if order.budget is None else budget, order.dry_run)
        elif shapes or not workload:
            chosen, gain = advisor.within_budget(shapes, budget)
            proposals += chosen
            gains.append(gain)
            if not chosen:
                notes.append(
                    f"Nothing more that would help {star.cube.name} fits its budget of {plural(budget, 'row')}."
                )
    if workload and not gains:
        raise MaterializeError(f"No query of the workload reads {' or '.join(star.cube.fact for star in stars)}.")
    return proposals, geometric_mean(gains) if gains else None


def _planned(state: State, definitions: list[Definition], proposals: list["Proposal"]) -> list[Built]:
    planned, names = [], {fold(aggregate.name) for aggregate in state.aggregates}
    for definition, proposal in zip(definitions, proposals, strict=True):
        design = materializing.design(state, definition)
        if twin := materializing.twin_of(state, definition, design):
            planned.append(materializing.report(twin, state, is_new=False))
        elif not proposal.is_scaffold:
            name = definition.name or materializing.default_name(design, names)
            names.add(fold(name))
            planned.append(
                Built(name, level_names(design, state), proposal.rows, state.size(table_name(design.fact)), "planned")
            )
    return planned
