"""Equal or linked points as one, in an order that depends on their values alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.features import row_hashes


@dataclass(frozen=True)
class Distinct:
    points: np.ndarray  # sorted, with NULL last
    sizes: np.ndarray  # how many rows each stands for
    of_point: np.ndarray  # which of them each of the cloud's points is

    @staticmethod
    def of(cloud: Cloud, most: int, method: str, remedy: str) -> "Distinct":
        # Counting hashes is many times quicker than sorting rows, and a table far past the limit shows it early.
        for points in (cloud.points[: 2 * most], cloud.points) if len(cloud) > most else ():
            if np.count_nonzero(np.diff(np.sort(row_hashes(list(points.T))))) >= most:
                raise MiningError(
                    f"{method} takes at most {most:,} distinct rows, and these {len(cloud):,} have more. {remedy}"
                )
        of_point, examples = ranked(cloud.points.T)
        return Distinct(cloud.take(examples).points, np.bincount(of_point).astype(np.float64), of_point)

    def __len__(self) -> int:
        return len(self.points)


def ranked(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct rows in sorted order, and one row for each place."""
    keys, span = np.zeros((), np.int64), 1
    for column in columns:
        ranks, count = _ranks(column)
        if span * count >= 2**62:
            keys, span = _ranks(keys)
        keys, span = keys * count + ranks, span * count
        if count == len(column):  # no later column can matter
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


def connected(count: int, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A label for each of so many things, which is the same for those that these pairs link."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(ones), bool), (ones, others)), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def _ranks(values: np.ndarray) -> tuple[np.ndarray, int]:
    if values.dtype.kind == "i" and len(values) and 0 <= values.min() <= values.max() < 4 * len(values):
        ranks = np.cumsum(np.bincount(values) > 0) - 1
        return ranks[values], int(ranks[-1]) + 1
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)
