"""Rows as points, for the classifiers that measure distances."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from rolap.mining.features import Encoded, Feature

NUMBER, CATEGORY, IS_NULL = range(3)
TIE = 1 + 1e-12
"""Distances that are equal but for the order of a sum differ by less than this factor."""

_STEPS_IN_A_DEVIATION = 64
_MOST_BITS = 24


@dataclass(frozen=True)
class Space:
    """The axes. Two categories are 1 apart. A NULL number counts as the mean, and has an axis that says it is NULL.

    For a metric that looks at bits, numbers lie on a grid: they are whole steps from an origin.
    """

    sources: np.ndarray  # the feature of each
    kinds: np.ndarray
    means: np.ndarray
    spreads: np.ndarray  # what counts as a distance of 1
    origins: np.ndarray
    grid: np.ndarray  # its step, a power of two, and how many bits it has; empty if there is none

    @staticmethod
    def fit(features: Sequence[Feature], columns: Encoded, standardize: bool, on_grid: bool) -> "Space":
        axes: list[tuple[int, int, float, float, float]] = []
        extent, is_whole = 0.0, not standardize
        for at, (feature, column) in enumerate(zip(features, columns, strict=True)):
            known = column[~np.isnan(column)]
            if not feature.is_number:
                axes.append((at, CATEGORY, 0, 1, 0))
            elif len(known):
                largest = abs(known).max() or 1  # dividing by it first keeps the squares finite
                spread = (standardize and (known / largest).std() * largest) or 1
                origin = known.min() if standardize else min(known.min(), 0)  # if it can, a value keeps its own bits
                axes.append((at, NUMBER, (known / largest).mean() * largest, spread, origin))
                extent = max(extent, float(known.max() / spread) - float(origin / spread))
                is_whole = is_whole and not (known % 1).any()
            if not len(known) or len(known) < len(column):
                axes.append((at, IS_NULL, 0, 1, 0))
        sources, kinds, means, spreads, origins = np.array(axes, float).T.copy()
        grid = _grid(extent, 1 / _STEPS_IN_A_DEVIATION if standardize else is_whole) if on_grid else ()
        return Space(sources.astype(int), kinds.astype(int), means, spreads, origins, np.array(grid, float))

    @staticmethod
    def of_state(state: Mapping[str, np.ndarray]) -> "Space":
        return Space(*(state[field.name] for field in fields(Space)))

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def units(self) -> np.ndarray:
        """By axis, the distance between points that differ by 1."""
        return np.where(self.kinds == NUMBER, self.grid[0] if len(self.grid) else 1 / self.spreads, 1)

    def points(self, columns: Encoded) -> np.ndarray:
        """By row and axis."""
        points = np.empty((len(self.sources), len(columns[0])))
        for axis, (source, kind) in enumerate(zip(self.sources, self.kinds, strict=True)):
            is_null = np.isnan(column := columns[source])
            points[axis] = is_null if kind == IS_NULL else np.where(is_null, self.means[axis], column)
            if kind == NUMBER and len(self.grid):
                step, bits = self.grid
                with np.errstate(over="ignore"):
                    steps = (points[axis] - self.origins[axis]) / self.spreads[axis] / step
                points[axis] = np.floor(steps).clip(0, 2**bits - 1)
        return points.T


def _grid(extent: float, finest: float) -> tuple[float, int]:
    """It has a bit to spare, for values above those seen in training."""
    top = math.frexp(min(extent, 1e300))[1]
    step = max(2.0 ** (top - _MOST_BITS), finest, 1e-300)
    return step, max(top - round(math.log2(step)), 0) + 1
