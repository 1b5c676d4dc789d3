"""Features as small whole numbers that keep their order, so that an interval of values is a range of levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolap.errors import MiningError
from rolap.mining import conditions
from rolap.mining.features import Encoded, Feature

MOST_LEVELS = 255
"""With the level of NULL, a number fits in eight bit slices."""
MOST_COUNTS = 10**8


@dataclass(frozen=True)
class Levels:
    """A number has a level for each value, or for each quantile if it has many, and then one for NULL.

    A category's levels are its codes.
    """

    features: Sequence[Feature]
    edges: Sequence[np.ndarray]  # for each feature, the values at which its second and later levels start

    @staticmethod
    def fit(features: Sequence[Feature], columns: Encoded) -> "Levels":
        pairs = zip(features, columns, strict=True)
        return Levels(features, [_edges(column) if feature.is_number else np.empty(0) for feature, column in pairs])

    @staticmethod
    def of_state(features: Sequence[Feature], state: Mapping[str, np.ndarray]) -> "Levels":
        return Levels(features, np.split(state["edges"], state["edge_ends"][:-1]))

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {"edges": np.concatenate(self.edges), "edge_ends": np.cumsum([len(edges) for edges in self.edges])}

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many levels each feature has. A number's last one is for NULL."""
        pairs = zip(self.features, self.edges, strict=True)
        return np.array([len(edges) + 2 if feature.is_number else feature.codes for feature, edges in pairs])

    def encode(self, columns: Encoded) -> np.ndarray:
        """The levels, by feature and row."""
        codes = np.empty((len(columns), len(columns[0])), np.min_scalar_type(self.sizes.max() - 1))
        for at, (feature, edges, column) in enumerate(zip(self.features, self.edges, columns, strict=True)):
            codes[at] = edges.searchsorted(column, "right") + np.isnan(column) if feature.is_number else column
        return codes

    def histograms(self, codes: np.ndarray, labels: np.ndarray, classes: int) -> list[np.ndarray]:
        """For each feature, the count of rows by level and class."""
        if self.sizes.sum() * classes > MOST_COUNTS:
            widest = self.features[int(self.sizes.argmax())].name
            raise MiningError(
                f"{widest} has too many values to count for {classes:,} classes. Leave it out with exclude."
            )
        return [histogram(column, size, labels, classes) for column, size in zip(codes, self.sizes, strict=True)]

    def condition(self, at: int, low: int, high: int) -> str:
        """SQL for a range of a number's levels, or for one level of any feature."""
        feature, edges = self.features[at], self.edges[at]
        return conditions.in_bins(feature, edges, low, high) if feature.is_number else conditions.among(feature, [low])


def histogram(column: np.ndarray, size: int, labels: np.ndarray, classes: int) -> np.ndarray:
    """The count of rows by level and class."""
    return np.bincount(column.astype(np.int64) * classes + labels, minlength=size * classes).reshape(size, classes)


def _edges(column: np.ndarray) -> np.ndarray:
    known = np.sort(column[~np.isnan(column)])
    starts = np.flatnonzero(known[1:] != known[:-1]) + 1
    if len(starts) >= MOST_LEVELS:
        quantiles = np.arange(1, MOST_LEVELS) * len(known) // MOST_LEVELS
        starts = np.unique(starts[starts.searchsorted(quantiles).clip(max=len(starts) - 1)])
    return np.array(list(map(_midway, known[starts - 1].tolist(), known[starts].tolist())), float)


def _midway(below: float, above: float) -> float:
    """A number with few digits that is more than one value and at most the next."""
    middle = below / 2 + above / 2
    if below % 1 == above % 1 == 0:
        middle = math.ceil(middle)
    elif math.isfinite(gap := above - below):
        middle = round(middle, 1 - math.floor(math.log10(gap)))
    return middle if below < middle <= above else above
