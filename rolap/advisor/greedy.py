"""Choosing cuboids by benefit per row (Harinarayan, Rajaraman and Ullman 1996), as arithmetic on arrays.

A query costs the rows of the smallest chosen cuboid that covers it, or else all the facts. Each step takes the
cuboid that saves the most rows for each row that it takes up.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_WORTH_ANOTHER = 2.0
"""A cuboid helps a query only if it cuts the cost by this factor. Less is not worth building and refreshing."""


@dataclass
class Selection:
    costs: Floats  # [cuboid, query]: the rows read, or infinity if the cuboid does not cover the query
    sizes: Floats  # what each cuboid takes from the budget
    baseline: Floats  # each query's cost before any choice
    budget: float
    overhead: float  # what having one more cuboid to build and refresh weighs, in rows
    most: int  # cuboids
    chosen: list[int] = field(default_factory=list)

    def costs_with(self, cuboids: list[int]) -> Floats:
        cheapest: Floats = np.minimum(self.baseline, self.costs[cuboids].min(axis=0, initial=np.inf))
        return cheapest

    def served(self) -> dict[int, list[int]]:
        """For each chosen cuboid, the queries that will read it: of those that cost the same, the smallest."""
        served: dict[int, list[int]] = {cuboid: [] for cuboid in self.chosen}
        by_size = sorted(self.chosen, key=lambda cuboid: self.sizes[cuboid])
        for query in np.flatnonzero(self.costs_with(self.chosen) < self.baseline):
            served[by_size[self.costs[by_size, query].argmin()]].append(int(query))
        return served

    def serve(self, weights: Floats) -> None:
        """Add cuboids for queries of these weights until none that helps fits, and drop those that later ones outdo."""
        dropped = np.zeros(len(self.sizes), bool)
        while True:
            while len(self.chosen) < self.most and (best := self._best(weights, dropped)) is not None:
                self.chosen.append(best)
            spare = self._prune(weights)
            if not spare:
                return
            dropped[spare] = True

    def _best(self, weights: Floats, dropped: NDArray[np.bool_]) -> int | None:
        now = self.costs_with(self.chosen)
        fitting = np.flatnonzero((self.sizes <= self.budget - self.sizes[self.chosen].sum()) & ~dropped)
        costs = self.costs[fitting]
        gains = (
            np.where(costs * _WORTH_ANOTHER <= now, now - costs, 0) @ weights / (self.sizes[fitting] + self.overhead)
        )
        return int(fitting[gains.argmax()]) if gains.any() else None

    def _prune(self, weights: Floats) -> list[int]:
        spare = []
        allowed = self.costs_with(self.chosen) * _WORTH_ANOTHER
        for cuboid in sorted(self.chosen, key=lambda cuboid: -self.sizes[cuboid]):
            others = [other for other in self.chosen if other != cuboid]
            if np.all((self.costs_with(others) < allowed) | (weights == 0)):
                self.chosen = others
                spare.append(cuboid)
        return spare
