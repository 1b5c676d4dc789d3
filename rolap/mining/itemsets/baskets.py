"""Baskets laid out for the search: by basket and by item at once, with only the frequent items."""

import math
from dataclasses import dataclass

import numpy as np

from rolap.ptree.bits import kernel, reads, u64

END = -1


@dataclass(frozen=True)
class Baskets:
    """An item's rank is its place among the frequent ones, from the rarest up."""

    count: int
    min_count: int
    items: np.ndarray  # by rank
    contents: np.ndarray  # each basket's ranks in ascending order, then END
    places: np.ndarray  # where in `contents` each rank occurs
    starts: np.ndarray  # where in `places` each rank's begin

    @staticmethod
    def of(baskets: np.ndarray, items: np.ndarray, min_support: float, min_count: int = 1) -> "Baskets":
        """From the basket and the item of each line. A negative item is none, though its basket counts."""
        grouped, ends, counts, count = _grouped(baskets, items, baskets.max(initial=0) + 1, items.max(initial=0) + 1)
        min_count = max(min_count, least_count(min_support, count))
        frequent = np.flatnonzero(counts >= min_count)
        frequent = frequent[np.argsort(counts[frequent], kind="stable")]
        ranks = np.full(len(counts), END, np.int32)
        ranks[frequent] = np.arange(len(frequent))
        starts = np.append(0, np.cumsum(counts[frequent]))
        contents, places = _ranked(grouped, ends, ranks, starts)
        return Baskets(count, min_count, frequent.astype(np.int32), contents, places, starts)


def least_count(share: float, total: int) -> int:
    """The least count whose share of the total is enough. 7 of 100 is 0.07, though 0.07 * 100 is more than 7."""
    near = math.ceil(share * total)
    return next(
        count for count in range(max(near - 1, 1), near + 2) if count >= share * total or count / total >= share
    )


@kernel(reads("int32"), reads("int32"), "int64", "int64")
def _grouped(
    baskets: np.ndarray, items: np.ndarray, basket_numbers: int, item_numbers: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The distinct items basket by basket, where each basket ends, each item's count, and the number of baskets."""
    ends = np.zeros(basket_numbers + 1, np.int64)
    for basket in baskets:
        ends[u64(basket + 1)] += 1
    for basket in range(basket_numbers):
        ends[basket + 1] += ends[basket]
    grouped = np.empty(len(items), np.int32)
    for line in range(len(items)):
        grouped[u64(ends[u64(baskets[line])])] = items[line]
        ends[u64(baskets[line])] += 1

    counts, last_seen_in = np.zeros(item_numbers, np.int64), np.zeros(item_numbers, np.int64)
    start = kept = count = 0
    for basket in range(basket_numbers):
        end = ends[basket]
        if end > start:
            count += 1
            for line in range(start, end):
                item = grouped[u64(line)]
                if item >= 0 and last_seen_in[u64(item)] != count:
                    last_seen_in[u64(item)] = count
                    counts[u64(item)] += 1
                    grouped[u64(kept)] = item
                    kept += 1
            start, ends[count - 1] = end, kept
    return grouped, ends[:count], counts, count


@kernel(reads("int32"), reads("int64"), reads("int32"), reads("int64"))
def _ranked(
    grouped: np.ndarray, ends: np.ndarray, ranks: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Dealing the baskets out to their items, and the items back in order, sorts every basket without comparing."""
    places, next_of_rank = np.empty(starts[-1], np.int64), starts.copy()
    contents, next_of_basket = np.empty(starts[-1] + len(ends), np.int32), np.empty(len(ends), np.int64)
    start = filled = 0
    for basket in range(len(ends)):
        next_of_basket[basket] = filled
        for line in range(start, ends[basket]):
            rank = ranks[u64(grouped[u64(line)])]
            if rank != END:
                places[u64(next_of_rank[u64(rank)])] = basket
                next_of_rank[u64(rank)] += 1
                filled += 1
        contents[filled] = END
        start, filled = ends[basket], filled + 1
    for rank in range(len(starts) - 1):
        for at in range(starts[rank], starts[rank + 1]):
            holder = u64(places[u64(at)])
            places[u64(at)] = next_of_basket[holder]
            contents[u64(next_of_basket[holder])] = rank
            next_of_basket[holder] += 1
    return contents, places
