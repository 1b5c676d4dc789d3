"""The frequent itemsets of some baskets: all of them, the closed ones or the maximal ones."""

from bisect import bisect
from dataclasses import dataclass
from functools import partial
from math import ceil, comb

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.itemsets import search, subsets
from rolap.mining.itemsets.baskets import Baskets
from rolap.mining.threads import in_parallel, in_pieces, spans, stoppably, thread_count
from rolap.progress import Progress, silent

MOST_SETS = 10_000_000
MOST_ITEMS = 150_000_000

_KINDS = {"all": search.ALL, "closed": search.CLOSED, "maximal": search.MAXIMAL}
_BRIEF = 3e7  # itemsets times baskets, below which threads are not worth starting
_PIECES_PER_THREAD = 8


@dataclass(frozen=True)
class Itemsets:
    items: np.ndarray  # of all sets end to end, ascending within each
    offsets: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, numbers: np.ndarray) -> "Itemsets":
        taken = pa.ListArray.from_arrays(self.offsets, self.items).take(numbers)
        return Itemsets(taken.values.to_numpy(), taken.offsets.to_numpy(), self.counts[numbers])


def frequent(baskets: Baskets, kind: str = "all", max_size: int | None = None, progress: Progress = silent) -> Itemsets:
    """Their order depends on neither the order of the baskets nor the number of threads."""
    max_size = max_size or len(baskets.items)
    if kind == "all":
        return _search(baskets, search.ALL, max_size, progress)
    # The search heeds no item rarer than a set's own. Of those that spoil a set, the commonest makes a set that the
    # search has found too. So it is enough to strike out the tail of each.
    found = _search(baskets, _KINDS[kind], max_size + 1, progress)
    tails = _tails(found, baskets, progress)
    spoils = tails >= 0 if kind == "maximal" else (tails >= 0) & (found.counts[tails] == found.counts)
    is_kept = found.sizes <= max_size
    is_kept[tails[spoils]] = False
    return found.take(np.flatnonzero(is_kept))


def _search(baskets: Baskets, kind: int, max_size: int, progress: Progress) -> Itemsets:
    roots, depth = len(baskets.items), min(max_size, 64)
    is_brief = comb(roots + depth, depth) * baskets.count < _BRIEF  # even if every set of items were frequent
    pieces = spans(roots, max(roots, 1) if is_brief else ceil(roots / (_PIECES_PER_THREAD * thread_count())) or 1)
    limits = np.array([MOST_SETS, MOST_ITEMS], float)
    tallies = np.zeros((len(pieces), 16))  # wide, so that no two threads write to one cache line
    layout = (baskets.contents, baskets.places, baskets.starts)
    too_long = _too_long(max_size, roots) if kind == search.ALL else roots + 1
    rules = (baskets.min_count, kind, max_size, too_long, limits)

    def find() -> list[np.ndarray]:
        return list(
            in_parallel(lambda at: search.families(*layout, *pieces[at], *rules, tallies[at]), range(len(pieces)))
        )

    def look(*_: object) -> None:
        sets, items, done = tallies[:, [search.SETS, search.ITEMS, search.ROOTS]].sum(axis=0)
        if sets > MOST_SETS or items > MOST_ITEMS:
            raise _too_many(baskets, kind)
        progress(f"Found {sets:,.0f} itemsets", done / max(roots, 1))

    try:
        parts = find() if is_brief else stoppably(find, "Searching", look)  # one piece can take minutes
    finally:
        limits.fill(-1)  # which stops the kernels
    look()

    firsts = np.cumsum([0, *tallies[:, search.SETS].round().astype(int)])
    items = np.empty(round(tallies[:, search.ITEMS].sum()), np.int32)
    found = Itemsets(items, np.zeros(firsts[-1] + 1, np.int32), np.empty(firsts[-1], np.int64))
    for part, first in zip(parts, firsts, strict=False):
        subsets.spell_out(part, baskets.items, max_size, items, found.offsets[first:], found.counts[first:])
    return found


def _too_long(max_size: int, items: int) -> int:
    """The size of an itemset whose subsets alone are too many. To meet one is to know the outcome early."""
    sizes = range(1, min(max_size, MOST_SETS.bit_length() + 1) + 1)
    return bisect(range(items + 1), MOST_SETS, key=lambda length: sum(comb(length, size) for size in sizes))


def _too_many(baskets: Baskets, kind: int) -> MiningError:
    return MiningError(
        f"Too many itemsets are in {baskets.min_count:,} or more of the {baskets.count:,} baskets: the limit is"
        f" {MOST_SETS:,} sets, with {MOST_ITEMS:,} items in all. Raise min_support, or give a small max_size."
        + " frequent_itemsets can also keep to kind := 'closed' or 'maximal'."
        * (kind == search.ALL)
    )


def _tails(found: Itemsets, baskets: Baskets, progress: Progress) -> np.ndarray:
    ranks = np.zeros(baskets.items.max(initial=0) + 1, np.int64)
    ranks[baskets.items] = np.arange(len(baskets.items))
    slots, tails = subsets.hash_table(found.items, found.offsets), np.empty(len(found), np.int64)
    find = partial(subsets.find_tails, found.items, found.offsets, slots, ranks)
    in_pieces(lambda first, last: find(first, last, tails), len(found), 100_000, progress, "Comparing itemsets")
    return tails
