"""Features as one matrix of numbers with no gaps, for the algorithms that know neither categories nor NULLs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from rolap.errors import MiningError
from rolap.mining.conditions import among, is_null
from rolap.mining.features import Encoded, Feature, commonest

MOST_INDICATORS = 100
"""A category has a column for each of its commonest values, up to this many. The others have none."""
MOST_CELLS = 500_000_000

NUMBER, IS_NULL = -1, -2
_FARTHEST = 1e20  # standard deviations, so that no sum or kernel of an outlier overflows


@dataclass(frozen=True)
class Dense:
    """The columns of the matrix: numbers, whose NULLs are taken for the mean, and indicators of 0 or 1."""

    sources: np.ndarray  # the feature of each
    codes: np.ndarray  # the code that it indicates, or NUMBER, or IS_NULL
    centres: np.ndarray
    spreads: np.ndarray

    @staticmethod
    def fit(features: Sequence[Feature], columns: Encoded) -> "Dense":
        """Numbers get a mean of 0 and a standard deviation of 1."""
        made: list[tuple[int, int, float, float]] = []
        for at, (feature, column) in enumerate(zip(features, columns, strict=True)):
            if feature.is_number:
                known = np.sort(column[~np.isnan(column)])  # so that no sum depends on the order of the rows
                made.append((at, NUMBER, *centre_and_spread(known)))
                made += [(at, IS_NULL, 0, 1)] * (0 < len(known) < len(column))
            else:
                made += [(at, code, 0, 1) for code in sorted(commonest(np.bincount(column), MOST_INDICATORS))]
        sources, codes, centres, spreads = zip(*made, strict=True)
        return Dense(np.array(sources), np.array(codes), np.array(centres, float), np.array(spreads, float))

    @staticmethod
    def of_state(state: Mapping[str, np.ndarray]) -> "Dense":
        return Dense(*(state[f"dense_{field.name}"] for field in fields(Dense)))

    @property
    def state(self) -> dict[str, np.ndarray]:
        """For a model to keep among its own arrays."""
        return {f"dense_{field.name}": getattr(self, field.name) for field in fields(self)}

    def names(self, features: Sequence[Feature]) -> list[str]:
        """A number's own name, and an indicator's condition."""
        return [
            feature.name if code == NUMBER else is_null(feature) if code == IS_NULL else among(feature, [code])
            for feature, code in zip((features[source] for source in self.sources), self.codes, strict=True)
        ]

    def in_own_units(self, weights: np.ndarray) -> np.ndarray:
        """The weights that give the same sums from numbers as they came. The matrix's come first, and the bias last."""
        own, columns = weights.copy(), len(self.sources)
        own[:columns] /= self.spreads[:, None]
        own[-1] -= self.centres @ own[:columns]
        return own

    def matrix(self, columns: Encoded) -> np.ndarray:
        if len(columns[0]) * len(self.sources) > MOST_CELLS:
            raise MiningError(
                f"{len(columns[0]):,} rows of {len(self.sources):,} numbers and category values are more than the limit"
                f" of {MOST_CELLS:,} in all. Take fewer rows with USING SAMPLE, or fewer columns with exclude."
            )
        matrix = np.empty((len(columns[0]), len(self.sources)), order="F")
        for at, (source, code) in enumerate(zip(self.sources, self.codes, strict=True)):
            column = columns[source]
            if code == NUMBER:
                with np.errstate(over="ignore"):
                    scaled = (column - self.centres[at]) / self.spreads[at]
                matrix[:, at] = np.where(np.isnan(scaled), 0, scaled.clip(-_FARTHEST, _FARTHEST))
            else:
                matrix[:, at] = np.isnan(column) if code == IS_NULL else column == code
        return matrix


def centre_and_spread(ordered: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of sorted numbers. A spread is never 0, so that it can be divided by."""
    if not len(ordered) or ordered[0] == ordered[-1]:  # rounding can give equal numbers a deviation
        return ordered[0] if len(ordered) else 0, 1
    unit = np.ldexp(0.5, np.frexp(max(-ordered[0], ordered[-1]))[1])  # so that no square overflows or vanishes
    return (ordered / unit).mean() * unit, (ordered / unit).std() * unit
