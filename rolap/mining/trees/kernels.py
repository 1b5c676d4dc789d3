"""The loops that grow a tree, one level and one feature at a time.

A feature is a list of entries, each a row's rank, class and number in one integer. The list is sorted once, and dealt
out to the nodes of each level in that order, so no node sorts again (Shafer, Agrawal and Mehta's SPRINT).
"""

import math
from typing import Any

import numpy as np

from rolap.ptree.bits import inlined, kernel, reads, sort_by, subroutine, writes

ROW_BITS, LABEL_BITS = 26, 10
RANK_SHIFT = ROW_BITS + LABEL_BITS
TIE = 1e-10
"""Scores this close differ only by rounding. The first of them wins."""

_ROW, _LABEL = (1 << ROW_BITS) - 1, (1 << LABEL_BITS) - 1
_MOST_ORDERS = 8
_RUNS = (reads("int64"), reads("int32"), reads("int32"))


@inlined
def _term(weight: float, x_log_x: Any, is_gini: bool) -> Any:
    """What a class of this weight adds to the sum that `_impurity` takes."""
    if is_gini:
        return weight * weight
    whole = np.uint64(np.int64(weight))
    return x_log_x[whole] if whole == weight and whole < len(x_log_x) else weight * math.log2(max(weight, 1e-300))


@inlined
def _impurity(weight: float, terms: float, x_log_x: Any, is_gini: bool) -> Any:
    """A branch's entropy or Gini index, times its weight."""
    return weight - terms / max(weight, 1e-300) if is_gini else _term(weight, x_log_x, False) - terms


@inlined
def _find_runs(entries: Any, start: int, end: int, runs: Any, values: Any) -> int:
    """Note where each run of one value and class starts, and which run starts each value. Returns how many values."""
    run, value, previous = 0, 0, -1
    for at in range(np.uint64(start), np.uint64(end)):
        entry = entries[at]
        runs[np.uint64(run)], values[np.uint64(value)] = at, run
        run += (entry ^ previous) >> ROW_BITS != 0
        value += (entry ^ previous) >> RANK_SHIFT != 0
        previous = entry
    runs[run], values[value] = end, run
    return value


@inlined
def _run(entries: Any, runs: Any, run: int) -> Any:
    """Its class and its length."""
    start = runs[np.uint64(run)]
    return np.uint64(entries[np.uint64(start)] >> ROW_BITS & _LABEL), runs[np.uint64(run + 1)] - start


@subroutine(*_RUNS, "int64", reads("float64"), reads("float64"), "boolean")
def _branch_each(entries: Any, runs: Any, values: Any, count: int, weights: Any, x_log_x: Any, is_gini: bool) -> Any:
    """With a branch for each value: the impurity, the sum of the entropy terms of their weights, and the least size."""
    impurity, sizes, smallest = 0.0, 0.0, len(entries)
    for value in range(count):
        weight, terms = 0.0, 0.0
        for run in range(values[value], values[value + 1]):
            label, length = _run(entries, runs, run)
            weight += length * weights[label]
            terms += _term(length * weights[label], x_log_x, is_gini)
        impurity += _impurity(weight, terms, x_log_x, is_gini)
        sizes += _term(weight, x_log_x, False)
        smallest = min(smallest, runs[values[value + 1]] - runs[values[value]])
    return impurity, sizes, smallest


@subroutine(*_RUNS, reads("int64"), "int64", writes("int32"), allocates=True)
def _order_by_share(entries: Any, runs: Any, values: Any, whole: Any, attempt: int, order: Any) -> None:
    """The values by their share of one class: the commonest at the first attempt, then the next."""
    shares, chosen = np.empty(len(order)), 0
    for label in range(len(whole)):
        commoner = 0
        for other in range(len(whole) if whole[label] else 0):
            commoner += whole[other] + (other < label) > whole[label]
        chosen = label if whole[label] and commoner == attempt else chosen
    for value in range(len(order)):
        order[value], shares[value] = value, 0
        for run in range(values[value], values[value + 1]):
            label, length = _run(entries, runs, run)
            if label == chosen:
                shares[value] = length / (runs[values[value + 1]] - runs[values[value]])
    sort_by(shares, order)


@kernel(*[reads("int64")] * 2, reads("int64", 2), *[reads("float64")] * 2, "boolean", *["int64"] * 3, "boolean")
def best_splits(
    entries: Any,
    starts: Any,
    counts: Any,
    weights: Any,
    x_log_x: Any,
    is_gini: bool,
    least: int,
    most_branches: int,
    null: int,
    is_number: bool,
) -> Any:
    """The feature's best split of each node, as the branch that each entry takes.

    Also, for each node: the number of branches, which is 0 if there is no split; the fall in impurity; the entropy of
    the branches' sizes; and the bits per row that it takes to say which of the possible splits this one is.
    """
    branches, scores = np.empty(len(entries), np.int32), np.zeros((4, len(counts)))
    runs, values = np.empty(len(entries) + 1, np.int32), np.empty(len(entries) + 1, np.int32)
    order, passed = np.empty(len(entries), np.int32), np.empty(len(weights), np.int64)
    left_terms, right_terms = np.empty(len(weights)), np.empty(len(weights))

    for node in range(len(counts)):
        start, end, whole = starts[node], starts[node + 1], counts[node]
        if entries[start] >> RANK_SHIFT == entries[end - 1] >> RANK_SHIFT:
            continue
        count, size = _find_runs(entries, start, end, runs, values), end - start
        total, terms, classes = 0.0, 0.0, 0
        for label in range(len(weights)):
            total += whole[label] * weights[label]
            terms += _term(whole[label] * weights[label], x_log_x, is_gini)
            classes += whole[label] > 0
        before, spread = _impurity(total, terms, x_log_x, is_gini), _term(total, x_log_x, False)

        if not is_number and count <= most_branches:
            after, sizes, smallest = _branch_each(entries, runs, values, count, weights, x_log_x, is_gini)
            if smallest >= least:
                for value in range(count):
                    branches[runs[values[value]] : runs[values[value + 1]]] = value
                scores[0, node], scores[1, node] = count, max(before - after, 0) / total
                scores[2, node] = (spread - sizes) / total
                continue

        # Two branches: put the values in an order, and try every cut of it. Numbers have their own order, with NULL
        # last or first. Categories go by their share of a class, which for two classes is sure to find the best.
        if is_number:
            orders = 2 if entries[end - 1] >> RANK_SHIFT == null else 1
        else:
            orders = 1 if classes == 2 else min(classes, _MOST_ORDERS)
        best = np.inf
        for attempt in range(orders):
            if is_number:
                for at in range(count):
                    order[at] = at - attempt
                order[0] = attempt * (count - 1)
            else:
                _order_by_share(entries, runs, values, whole, attempt, order[:count])
            for label in range(len(weights)):
                passed[label], left_terms[label] = 0, 0
                right_terms[label] = _term(whole[label] * weights[label], x_log_x, is_gini)
            rows, weight, left, right, cut, cut_weight = 0, 0.0, 0.0, terms, 0, 0.0
            for at in range(count - 1):
                value = order[np.uint64(at)]
                for run in range(values[np.uint64(value)], values[np.uint64(value + 1)]):
                    label, length = _run(entries, runs, run)
                    passed[label] += length
                    rows, weight = rows + length, weight + length * weights[label]
                    new_left = _term(passed[label] * weights[label], x_log_x, is_gini)
                    new_right = _term((whole[label] - passed[label]) * weights[label], x_log_x, is_gini)
                    left, right = left + (new_left - left_terms[label]), right + (new_right - right_terms[label])
                    left_terms[label], right_terms[label] = new_left, new_right
                after = _impurity(weight, left, x_log_x, is_gini) + _impurity(total - weight, right, x_log_x, is_gini)
                if after < best - TIE * total and least <= rows <= size - least:
                    best, cut, cut_weight = after, at + 1, weight
            if not cut:
                continue
            if is_number:
                branches[start:end] = 1
                branches[start : runs[values[cut - attempt]]] = 0
                branches[runs[values[count - 1]] : end] = 1 - attempt
            else:
                is_swapped = True  # so that the first value takes the first branch
                for at in range(cut):
                    is_swapped &= order[at] != 0
                for at in range(count):
                    branches[runs[values[order[at]]] : runs[values[order[at] + 1]]] = (at >= cut) != is_swapped
            sizes = _term(cut_weight, x_log_x, False) + _term(total - cut_weight, x_log_x, False)
            choice = math.log2(count - 1) if is_number else count - 1 + math.log2(1 - 0.5 ** (count - 1))
            scores[0, node], scores[1, node] = 2, max(before - best, 0) / total
            scores[2, node], scores[3, node] = (spread - sizes) / total, choice / size
    return branches, scores


@kernel(reads("int64"), reads("int32"), *[reads("int64")] * 3, writes("int32"), writes("int64", 2), "int64", "boolean")
def send_down(
    entries: Any,
    branches: Any,
    starts: Any,
    nodes: Any,
    first_children: Any,
    child_of: Any,
    counts: Any,
    null: int,
    is_number: bool,
) -> Any:
    """Split these nodes: note each row's child, and count the children's classes.

    Returns pairs of a child and a rank that goes to it: every category, but of numbers only NULL and those at the cut.
    """
    pairs, found = np.empty((3 * len(nodes) if is_number else len(entries), 2), np.int64), 0
    for node in nodes:
        start, end = starts[node], starts[node + 1]
        for at in range(start, end):
            entry, child = entries[at], first_children[node] + branches[at]
            child_of[entry & _ROW] = child
            counts[child, entry >> ROW_BITS & _LABEL] += 1
            rank, is_new = entry >> RANK_SHIFT, at == start or entry >> RANK_SHIFT != entries[at - 1] >> RANK_SHIFT
            if not is_number or rank == null:
                is_wanted = is_new
            elif branches[at]:
                is_wanted = at > start and not branches[at - 1]
            else:
                is_wanted = at + 1 < end and branches[at + 1] == 1
            if is_wanted:
                pairs[found, 0], pairs[found, 1] = child, rank
                found += 1
    return pairs[:found].copy()


@kernel(reads("int64"), reads("int32"), reads("int64"), "int64")
def deal(entries: Any, child_of: Any, places: Any, size: int) -> Any:
    """The entries by child, each child's from its place on and still in order. Those of place -1 are left out."""
    dealt, places = np.empty(size, np.int64), places.copy()
    for entry in entries:
        child = np.uint64(child_of[np.uint64(entry & _ROW)])
        if places[child] >= 0:
            dealt[np.uint64(places[child])] = entry
            places[child] += 1
    return dealt
