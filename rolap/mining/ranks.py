"""Numbering the distinct rows of some columns, in an order that depends on their values alone."""

from collections.abc import Iterable

import numpy as np

_FEW = 64  # values, which serve as digits without being ranked


def ranked(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct rows in sorted order, and one row for each place."""
    keys, span = np.zeros((), np.int64), 1
    for column in columns:
        bound = _bound(column)
        digits, count = (column, bound) if bound <= _FEW else _ranks(column)
        if span * count >= 2**62:
            keys, span = _ranks(keys)
        keys, span = keys * count + digits, span * count
        if bound > _FEW and count == len(column):  # no later column can matter
            break
    places, count = _ranks(keys)
    examples = np.empty(count, np.int64)
    examples[places] = np.arange(len(places))
    return places, examples


def places_among(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The place of a known point that equals each wanted one, or -1. Both have a row for each axis."""
    ranks, examples = ranked(np.concatenate([known, wanted], axis=1))
    places = np.full(len(examples), -1)
    places[ranks[: known.shape[1]]] = np.arange(known.shape[1])
    return np.asarray(places[ranks[known.shape[1] :]])


def _ranks(values: np.ndarray) -> tuple[np.ndarray, int]:
    if _bound(values) <= 4 * len(values):
        ranks = np.cumsum(np.bincount(values) > 0) - 1
        return ranks[values], int(ranks[-1]) + 1
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def _bound(values: np.ndarray) -> int:
    """One more than the greatest, if they are whole numbers from 0. Else it is huge."""
    return int(values.max()) + 1 if values.dtype.kind == "i" and len(values) and values.min() >= 0 else 2**63
