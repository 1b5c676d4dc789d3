"""The tests in a rule, as SQL that reads well and selects exactly the rows that the model means."""

import re
from collections.abc import Collection, Iterable
from functools import cache

import numpy as np

from rolap.mining.features import Feature
from rolap.quoting import quote
from rolap.tokens import is_keyword, tokenize


def between(feature: Feature, low: float | None, high: float | None, or_null: bool = False) -> str:
    """From `low` up to, but not including, `high`. None leaves an end open."""
    name = column(feature.name)
    ends = [f"{name} {sign} {feature.literal(end)}" for sign, end in ((">=", low), ("<", high)) if end is not None]
    if not ends:
        return "true" if or_null else f"{name} IS NOT NULL"
    return f"({' AND '.join(ends)} OR {name} IS NULL)" if or_null else " AND ".join(ends)


def in_bins(feature: Feature, edges: np.ndarray, first: int, last: int, or_null: bool = False) -> str:
    """A run of the bins that these edges cut a number into. The bin after the last is NULL's."""
    if first > len(edges):
        return is_null(feature)
    return between(feature, edges[first - 1] if first else None, edges[last] if last < len(edges) else None, or_null)


def among(feature: Feature, codes: Collection[int]) -> str:
    """One of these codes of a category, which may include those for NULL and for values not seen in training."""
    name, has_null, is_open = column(feature.name), feature.null_code in codes, feature.null_code + 1 in codes
    listed = [feature.literal(code) for code in range(feature.null_code) if (code in codes) != is_open]
    if not listed:
        return ("true" if has_null else f"{name} IS NOT NULL") if is_open else is_null(feature) if has_null else "false"
    if len(listed) == 1:
        test = f"{name} {'<>' if is_open else '='} {listed[0]}"
    else:
        test = f"{name} {'NOT IN' if is_open else 'IN'} ({', '.join(listed)})"
    return f"({test} OR {name} IS NULL)" if has_null else test


def is_null(feature: Feature) -> str:
    return f"{column(feature.name)} IS NULL"


def all_of(tests: Iterable[str]) -> str:
    return " AND ".join(test for test in tests if test != "true") or "true"


@cache
def column(name: str) -> str:
    """Quoted only if it has to be."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not is_keyword(tokenize(name)[0]) else quote(name)
