"""Patterns: which rows match one, how it reads in SQL, and how a model keeps them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rolap.mining import conditions
from rolap.mining.levels import Levels


class Test(NamedTuple):
    """That a feature's level is from `low` to `high` or, for a category, that it has any value but `low`."""

    feature: int
    low: int
    high: int
    is_negated: bool


Pattern = tuple[Test, ...]


def passes(
    tests: Sequence[Test], levels: Levels, codes: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """By test and row. `codes` is by feature and row."""
    passed = np.empty((len(tests), len(codes[0, rows])), bool)
    for own, (feature, low, high, is_negated) in zip(passed, tests, strict=True):
        column = codes[feature][rows]
        if is_negated:
            np.logical_and(column != low, column != levels.features[feature].null_code, out=own)
        else:
            np.less_equal(column - low, high - low, out=own)  # the levels are unsigned, so those below wrap around
    return passed


def matches(pattern: Pattern, levels: Levels, codes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Whether each row passes all the tests."""
    return np.asarray(passes(pattern, levels, codes, rows).all(axis=0))


def condition(pattern: Iterable[Test], levels: Levels) -> str:
    """The ranges of one feature are made one, and so are its negations."""
    ranges: dict[int, tuple[int, int]] = {}
    denied: dict[int, set[int]] = {}
    for feature, low, high, is_negated in pattern:
        if is_negated:
            denied.setdefault(feature, {levels.features[feature].null_code}).add(low)
        else:
            least, most = ranges.get(feature, (low, high))
            ranges[feature] = max(low, least), min(high, most)
    parts = {
        at: conditions.among(levels.features[at], set(range(levels.features[at].codes)) - denied[at]) for at in denied
    }
    parts |= {at: levels.condition(at, *ends) for at, ends in ranges.items()}
    return conditions.all_of(parts[at] for at in sorted(parts))


def to_state(patterns: Sequence[Pattern]) -> dict[str, np.ndarray]:
    tests = np.array([test for pattern in patterns for test in pattern], np.int64).reshape(-1, len(Test._fields))
    return {"tests": tests, "pattern_sizes": np.array([len(pattern) for pattern in patterns], np.int64)}


def of_state(state: Mapping[str, np.ndarray]) -> list[Pattern]:
    tests = (Test(*test) for test in state["tests"].tolist())
    return [tuple(next(tests) for _ in range(size)) for size in state["pattern_sizes"]]
