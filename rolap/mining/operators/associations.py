"""What is bought together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.itemsets.coding import Lines, lines_of
from rolap.mining.options import Column, Count, Share
from rolap.mining.registry import operator
from rolap.mining.tables import with_sql_types
from rolap.progress import Progress

if TYPE_CHECKING:
    from rolap.mining.itemsets.frequent import Itemsets

_USUAL_SUPPORT = 0.01


@dataclass(frozen=True, kw_only=True)
class Search:
    """The options that say what the baskets are, and which itemsets count."""

    basket: list[Column] | None = None
    item: list[Column] | None = None
    min_support: Share | None = None
    min_count: Count | None = None
    max_size: Count | None = None


@operator(reads_only_named=True)
def frequent_itemsets(
    data: pa.Table, *, search: Search, kind: Literal["all", "closed", "maximal"] = "all", progress: Progress
) -> pa.Table:
    """The sets of items that many baskets hold.

    Returns `items`, a sorted list in the item's own type; the `count` of baskets that hold them all; and its share of
    all baskets, the `support`.

    - `basket`: the column or columns whose values tell baskets apart, as in GROUP BY. Without it each row is a basket.
    - `item`: a column of items, or of lists of them. Several columns give items like `'region=West'`, and so do all
      columns if none is named at all. NULL is no item, and an item repeated in a basket counts once.
    - `min_support`, `min_count`: the least share and the least number of baskets. With neither, the share is 0.01.
    - `kind`: `closed` leaves out a set if a larger one has the same count, and `maximal` if a larger one is frequent.
    - `max_size`: leaves out sets of more items. It does not change which sets are closed or maximal.

    A search that passes 10 million sets, or 150 million items in all, is refused.
    """
    lines, sets, baskets = _mined(data, search, kind, progress)
    table = pa.table({"items": _lists(sets, lines), "count": sets.counts, "support": sets.counts / baskets})
    return with_sql_types(table, items=_list_type(lines))


@operator(reads_only_named=True)
def association_rules(
    data: pa.Table, *, search: Search, min_confidence: Share = 0.5, max_consequent: Count = 1, progress: Progress
) -> pa.Table:
    """Rules of the form "baskets that hold these items tend to hold those too".

    Returns `antecedent` and `consequent`, both sorted lists; the `count` and `support` of baskets that hold both;
    `confidence`, their share of the baskets that hold the antecedent; `lift`, the support over what independent sides
    would have; `leverage`, the difference of those two; and `conviction`, which is infinite if the rule never fails.

    `max_consequent` is the most items on the right, and `max_size` the most on both sides together. The other options
    are those of `frequent_itemsets`, and so are the limits. More than 10 million rules are refused too.
    """
    from rolap.mining.itemsets.rules import measures, rules

    lines, sets, baskets = _mined(data, search, "all", lambda step, done: progress(step, done / 2))
    whole, left, right = rules(sets, min_confidence, max_consequent, lambda step, done: progress(step, (1 + done) / 2))
    sides = {"antecedent": _lists(sets.take(left), lines), "consequent": _lists(sets.take(right), lines)}
    table = pa.table(sides | measures(sets.counts[whole], sets.counts[left], sets.counts[right], baskets))
    return with_sql_types(table, **dict.fromkeys(sides, _list_type(lines)))


def _mined(data: pa.Table, search: Search, kind: str, progress: Progress) -> tuple[Lines, "Itemsets", int]:
    from rolap.mining.itemsets.baskets import Baskets
    from rolap.mining.itemsets.frequent import frequent

    if not search.item and (search.basket or not data.num_columns):
        raise MiningError("Say which column holds the items, with item := '...'.")
    progress("Filling baskets", 0)
    lines = lines_of(data, search.basket or [], search.item or data.column_names)
    is_usual = search.min_support is None and search.min_count is None
    min_support = _USUAL_SUPPORT if is_usual else search.min_support or 0
    baskets = Baskets.of(lines.baskets, lines.items, min_support, search.min_count or 1)
    return lines, frequent(baskets, kind, search.max_size, progress), baskets.count


def _lists(sets: "Itemsets", lines: Lines) -> pa.Array:
    is_text = lines.values.type in (pa.string(), pa.binary())  # which a dictionary saves copying for each set
    items = pa.DictionaryArray.from_arrays(sets.items, lines.values) if is_text else lines.values.take(sets.items)
    return pa.ListArray.from_arrays(sets.offsets, items)


def _list_type(lines: Lines) -> str | None:
    return lines.item_type and f"{lines.item_type}[]"
