"""The association rules among frequent itemsets."""

import numpy as np

from rolap.errors import MiningError
from rolap.mining.itemsets import subsets
from rolap.mining.itemsets.frequent import Itemsets
from rolap.mining.threads import in_parallel, spans
from rolap.progress import Progress

MOST_RULES = 10_000_000


def rules(sets: Itemsets, min_confidence: float, max_consequent: int, progress: Progress) -> np.ndarray:
    """Three rows of numbers in `sets`, which must be all the frequent ones: wholes, antecedents and consequents."""
    slots, sizes = subsets.hash_table(sets.items, sets.offsets), sets.sizes

    def find(span: tuple[int, int]) -> np.ndarray:
        own = sizes[slice(*span)]
        room = min(own.sum() if max_consequent == 1 else np.exp2(own).sum(), MOST_RULES + 1)
        found = np.empty((int(room), 3), np.int32)
        options = (min_confidence, max_consequent)
        return found[: subsets.find_rules(sets.items, sets.offsets, slots, sets.counts, *span, *options, found)].copy()

    pieces, parts, total = spans(len(sets), 20_000), [np.empty((0, 3), np.int32)], 0
    for done, part in enumerate(in_parallel(find, pieces), 1):
        parts.append(part)
        total += len(part)
        if total > MOST_RULES:
            raise MiningError(
                f"There are more than {MOST_RULES:,} rules, which is the limit."
                " Raise min_support or min_confidence, or give a small max_size."
            )
        progress(f"Found {total:,} rules", done / len(pieces))
    return np.concatenate(parts).T


def measures(both: np.ndarray, left: np.ndarray, right: np.ndarray, baskets: int) -> dict[str, np.ndarray]:
    """From the counts of the rules and of their sides. Whole numbers come first, so that independence is exact."""
    misses = (left - both) * baskets
    return {
        "count": both,
        "support": both / baskets,
        "confidence": both / left,
        "lift": both * baskets / (left * right),
        "leverage": (both * baskets - left * right) / baskets**2,
        "conviction": np.divide(left * (baskets - right), misses, out=np.full(len(both), np.inf), where=misses > 0),
    }
