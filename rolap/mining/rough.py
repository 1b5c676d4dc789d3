"""Pawlak's rough sets: the rows that features can't tell apart, and the fewest features that tell as much as all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.features import Feature
from rolap.mining.ranks import ranked
from rolap.mining.tables import collated, plain
from rolap.mining.threads import spans
from rolap.progress import Progress

MOST_FEATURES = 64
MOST_CANDIDATES = 10_000
MOST_ROWS_CHECKED = 500_000_000

_PAIRS_AT_ONCE = 4096
_REMEDY = "Name fewer features, or find one reduct with method := 'greedy'."


def codes_of(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """Numbers from 0 that are in the order of the values, and equal just where those are. NULL is one more value."""
    feature = Feature.of(name, column.slice(0, 0))
    if feature.kind == "interval" or pa.types.is_null(column.type):  # Arrow does not rank these
        return np.unique(feature.encode(column), return_inverse=True)[1]
    return np.asarray(pc.rank(collated(plain(column), ""), tiebreaker="dense").to_numpy(), np.int64) - 1


def equivalence_classes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Each row's class, numbered from 0 in the order of the columns' codes."""
    return ranked(columns)[0]


def agreement(classes: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """For each row, the share of its class that has its decision."""
    alike = equivalence_classes([classes, decisions])
    return np.asarray(np.bincount(alike)[alike] / np.bincount(classes)[classes])


@dataclass(frozen=True)
class Discerning:
    """A row for each equivalence class. Features are enough if they tell apart all rows that differ in `labels`."""

    columns: list[np.ndarray]
    labels: np.ndarray
    dependency: float

    @staticmethod
    def of(columns: Sequence[np.ndarray], decisions: np.ndarray | None) -> "Discerning":
        classes, examples = ranked(columns)
        decisions = classes if decisions is None else decisions
        is_certain = agreement(classes, decisions) == 1
        # The classes of mixed decisions need only be kept apart from the others, so they share a label.
        labels = np.where(is_certain, decisions + 1, 0)[examples]
        return Discerning([column[examples] for column in columns], labels, float(is_certain.mean()))

    def core(self, progress: Progress) -> list[int]:
        """The features that all the others can't make up for."""
        after = np.zeros_like(self.labels)
        befores = list(accumulate(self.columns[:-1], lambda a, b: equivalence_classes([a, b]), initial=after))
        core = []
        for at in reversed(range(len(self.columns))):
            progress("Finding the core", 1 - at / len(self.columns))
            if self._confused_pairs([befores.pop(), after]):
                core.append(at)
            after = equivalence_classes([after, self.columns[at]])
        return core[::-1]

    def greedy_reduct(self, core: list[int], progress: Progress) -> list[int]:
        """Add the feature that tells the most pairs apart until none is left, then drop any that has become idle."""
        chosen = list(core)
        while self._confused_pairs([classes := equivalence_classes(self._only(chosen))]):
            pairs = {}
            for at in sorted(set(range(len(self.columns))) - set(chosen)):
                progress(f"Choosing feature {len(chosen) + 1}", at / len(self.columns))
                pairs[at] = self._confused_pairs([classes, self.columns[at]])
            chosen.append(min(pairs, key=pairs.__getitem__))
        for at in chosen[len(core) :]:
            rest = [other for other in chosen if other != at]
            chosen = chosen if self._confused_pairs(self._only(rest)) else rest
        return sorted(chosen)

    def all_reducts(self, core: list[int], progress: Progress) -> list[list[int]]:
        """A reduct is a least set that holds a feature in which they differ for each pair of rows to tell apart.

        Most pairs add nothing, so they are not all compared. The candidates suit the pairs seen so far; one that is
        not enough for the whole table shows which pairs to see next. Sets of features are the bits of a word.
        """
        candidates = np.array([sum(1 << at for at in core)], np.uint64)
        reducts: set[int] = set()
        checks = 0
        while waiting := [candidate for candidate in candidates.tolist() if candidate not in reducts]:
            if (checks + len(waiting)) * len(self.labels) > MOST_ROWS_CHECKED:
                raise MiningError(f"There are too many sets of features to check on so many different rows. {_REMEDY}")
            for candidate in sorted(waiting, key=int.bit_count):
                progress(f"Found {len(reducts):,} reducts", len(reducts) / len(candidates))
                checks += 1
                if len(differences := self._differences_missed(_members(candidate))):
                    candidates = _meeting_all(candidates, differences)
                    break
                reducts.add(candidate)
        return sorted(map(_members, reducts), key=lambda reduct: (len(reduct), reduct))

    def _only(self, features: Sequence[int]) -> list[np.ndarray]:
        return [self.columns[at] for at in features] or [np.zeros_like(self.labels)]

    def _confused_pairs(self, columns: Sequence[np.ndarray]) -> int:
        """How many pairs of rows are alike in these columns, and not in their labels."""
        classes = equivalence_classes(columns)
        alike, agreeing = np.bincount(classes), np.bincount(equivalence_classes([classes, self.labels]))
        return int(alike @ alike - agreeing @ agreeing) // 2

    def _differences_missed(self, features: Sequence[int]) -> np.ndarray:
        """For some of the pairs that these features confuse, the features in which the two rows differ."""
        keys = equivalence_classes(self._only(features))
        order = np.argsort(keys, kind="stable")  # neighbours then differ in few features, and so say most
        confused = np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(self.labels[order]) != 0))
        confused = confused[:: 1 + len(confused) // _PAIRS_AT_ONCE]
        one, other = order[confused], order[confused + 1]
        differences = np.zeros(len(confused), np.uint64)
        for at, column in enumerate(self.columns):
            differences[column[one] != column[other]] |= np.uint64(1 << at)
        return differences


def _meeting_all(sets: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """The least sets that hold one of `sets` and a feature of each difference, by Berge's method."""
    while len(differences):
        smallest = min(differences.tolist(), key=int.bit_count)
        differences = differences[differences & smallest != smallest]  # whatever meets it meets these too
        shared = sets & smallest
        missing, grown = sets[shared == 0], [sets[shared != 0]]
        for at in _members(smallest):
            rivals = sets[shared == 1 << at]
            for start, end in spans(len(missing), 256):
                larger = missing[start:end] | 1 << at
                grown.append(larger[(rivals & ~larger[:, None]).all(axis=1)])
        sets = np.concatenate(grown)
        if len(sets) > MOST_CANDIDATES:
            raise MiningError(f"There are over {MOST_CANDIDATES:,} candidates for a reduct. {_REMEDY}")
    return sets


def _members(features: int) -> list[int]:
    return [at for at in range(features.bit_length()) if features >> at & 1]
