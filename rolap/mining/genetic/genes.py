"""A rule as a bit string: a gene for each feature, with a bit for each of its values that the rule lets pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rolap.mining import bins, conditions
from rolap.mining.features import Feature

MOST_BINS = 32
MOST_CATEGORIES = 60
ANY = -1
"""A gene of a finished rule that tests nothing."""


@dataclass(frozen=True)
class Gene:
    """Bit 0 is NULL's. The next are a number's bins, or else the commonest categories and then one for all others."""

    feature: Feature
    marks: np.ndarray  # the edges of the bins, or each code's bit

    @staticmethod
    def fit(feature: Feature, column: np.ndarray) -> "Gene":
        if feature.is_number:
            edges = bins.equal_frequency(column, MOST_BINS)
            return Gene(feature, np.ceil(edges) if feature.kind == "date" else edges)
        counts = np.bincount(column, minlength=feature.codes)[: feature.null_code]
        named = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        bits = np.full(feature.codes, len(named) + 1, np.uint8)
        bits[named], bits[feature.null_code] = np.arange(len(named)) + 1, 0
        return Gene(feature, bits)

    def bits_of(self, column: np.ndarray) -> np.ndarray:
        if not self.feature.is_number:
            return np.asarray(self.marks[column], np.uint8)
        return np.where(np.isnan(column), 0, bins.bin_numbers(column, self.marks) + 1).astype(np.uint8)

    def finished(self, bits: int, seen: int) -> int:
        """What training left open: a new category passes a test that most of the `seen` ones pass."""
        if bits == seen:
            return ANY
        is_negation = not self.feature.is_number and 2 * (bits >> 1).bit_count() > (seen >> 1).bit_count()
        return bits | (1 << int(self.marks[-1]) & ~seen) if is_negation else bits

    def condition(self, bits: int) -> str:
        if not self.feature.is_number:
            return conditions.among(self.feature, {at for at, bit in enumerate(self.marks.tolist()) if bits >> bit & 1})
        if not (run := bits >> 1):
            return conditions.is_null(self.feature)
        first, last = (run & -run).bit_length() - 1, run.bit_length() - 1
        return conditions.in_bins(self.feature, self.marks, first, last, or_null=bool(bits & 1))


def state_of(genes: Sequence[Gene]) -> dict[str, np.ndarray]:
    return {f"gene_{at}": gene.marks for at, gene in enumerate(genes)}


def genes_of(features: Sequence[Feature], state: Mapping[str, np.ndarray]) -> list[Gene]:
    return [Gene(feature, state[f"gene_{at}"]) for at, feature in enumerate(features)]


def passes(rule: np.ndarray, values: Mapping[int, np.ndarray] | np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which of these rows a finished rule covers, given each gene's bit for every row."""
    covered = np.ones(len(rows), bool)
    for at in np.flatnonzero(rule != ANY).tolist():
        covered &= (rule[at] >> np.arange(64) & 1 > 0)[values[at][rows]]
    return covered
