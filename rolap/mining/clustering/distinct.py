"""Equal or linked points as one, in an order that depends on their values alone."""

from dataclasses import dataclass

import numpy as np

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.features import row_hashes
from rolap.mining.ranks import ranked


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


def connected(count: int, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A label for each of so many things, which is the same for those that these pairs link."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(ones), bool), (ones, others)), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])
