"""The loops of a generation: crossing and mutating rules, and judging them on bitmaps."""

import math
from typing import Any

import numpy as np

from rolap.ptree.bits import ONE, Integers, Words, count_ones, inlined, kernel, lowest_one, reads, u64, writes

_CAUTION = 0.5  # a rule that covers this times the square root of the rows has its gain halved
_TEST_COST = 0.5  # the share of the nats that it takes to name a test, which the rule must earn back
_GENOME = (reads("int64"), reads("int64"), reads("boolean"))  # the fields of a Genome


@kernel(reads("int64", 2), reads("int64"), reads("int64", 2), reads("boolean"), reads("boolean", 2))
def cross(rules: Integers, classes: Integers, parents: Integers, may_cross: np.ndarray, picks: np.ndarray) -> Integers:
    """A child is like its mother, but for the genes that it `picks` from a father of the same class."""
    children = np.empty(picks.shape, np.int64)
    for child in range(len(children)):
        mother, father = parents[0, child], parents[1, child]
        father = father if may_cross[child] and classes[mother] == classes[father] else mother
        for gene in range(picks.shape[1]):
            children[child, gene] = rules[father if picks[child, gene] else mother, gene]
    return children


@kernel(*_GENOME, writes("int64", 2), reads("int64"), reads("float64", 2), reads("int64"), allocates=False)
def mutate(
    anything: Integers,
    lengths: Integers,
    is_ordered: np.ndarray,
    rules: Integers,
    chosen: Integers,
    chances: np.ndarray,
    genes: Integers,
) -> None:
    """Change one gene of each chosen rule, by its four chances.

    Half of the time it is not the one drawn in `genes` but one that tests something, as few of many genes do.
    """
    for at in range(len(chosen)):
        rule, gene = rules[chosen[at]], genes[at]
        which, how, where, spot = chances[0, at], chances[1, at], chances[2, at], chances[3, at]
        testing = 0
        for other in range(len(rule)):
            testing += rule[other] != anything[other]
        to_pass = int(spot * testing)
        for other in range(len(rule) if which < 0.5 else 0):
            if rule[other] != anything[other]:
                gene, to_pass = gene if to_pass else other, to_pass - 1
        bits, first = rule[gene], 1 - (anything[gene] & 1)
        bit = 1 << first + int(where * (lengths[gene] - first))
        if which < 0.15 and testing:  # drop the test
            bits = anything[gene]
        elif is_ordered[gene] and bit > 1:  # move one end of the run
            run = bits & ~1
            beneath = (run & -run) - 1
            bits = ((run | beneath) & -bit if how < 0.5 else ~beneath & 2 * bit - 1) & ~1 | bits & 1
        else:
            bits = bit if bits == anything[gene] and how < 0.5 else bits ^ bit
        rule[gene] = bits & anything[gene]


@kernel(writes("uint64"), "int64", reads("uint64", 2), "int64", writes("uint64"), allocates=False)
def _narrow(covered: Words, bits: int, below: Words, start: int, passing: Words) -> None:
    """Keep the rows that pass a gene. A run of bits holds the rows that are below its end and not below its start."""
    ends = u64(bits ^ (bits << 1))
    is_one_run = count_ones(ends) == 2
    for word in range(0 if is_one_run else len(covered)):
        passing[word] = 0
    while ends:
        low, ends = u64(start) + lowest_one(ends), ends & ends - ONE
        high, ends = u64(start) + lowest_one(ends), ends & ends - ONE
        if is_one_run:
            for word in range(len(covered)):
                covered[word] &= below[low, word] ^ below[high, word]
        else:
            for word in range(len(covered)):
                passing[word] |= below[low, word] ^ below[high, word]
    for word in range(0 if is_one_run else len(covered)):
        covered[word] &= passing[word]


@inlined
def _named(bits: int, anything: int, is_ordered: bool) -> Any:
    """How many ends of a range, or how many categories, a gene has to name."""
    ends = count_ones(u64((bits ^ bits >> 1) & anything >> 1 & ~1))
    listed = min(count_ones(u64(bits)), count_ones(u64(bits ^ anything)))
    return max(np.int64(ends if is_ordered else listed), 1)


@inlined
def _nats(part: float, whole: float) -> float:
    """What it takes to say which rows of a whole are in a part."""
    rest = whole - part
    return (
        whole * math.log(max(whole, 1e-300)) - part * math.log(max(part, 1e-300)) - rest * math.log(max(rest, 1e-300))
    )


@kernel(
    *_GENOME,
    reads("uint64", 2),
    reads("int64"),
    *[reads("float64")] * 2,
    writes("uint64", 2),
    reads("int64", 2),
    "float64",
    writes("float64"),
    writes("int64"),
    allocates=False,
)
def judge(
    anything: Integers,
    lengths: Integers,
    is_ordered: np.ndarray,
    below: Words,
    class_starts: Integers,
    weights: np.ndarray,
    totals: np.ndarray,
    scratch: Words,
    rules: Integers,
    bar: float,
    fitness: np.ndarray,
    classes: Integers,
) -> None:
    """Fill in each rule's fitness, and the class that suits it best.

    Fitness is the gain in accuracy over guessing that class, less the share of the rule's evidence that goes to pay for
    its tests. It is above 0 only if they are paid for, which chance seldom does. A rule that can't beat `bar`
    may get -1.

    `below` has, for each bit of each gene and for one more, the rows whose value has a lower bit.
    """
    covering, passing, rows, name = scratch[0], scratch[1], totals.sum(), math.log(lengths.sum())
    for rule in range(len(rules)):
        for word in range(len(covering)):
            covering[word] = below[lengths[0], word]
        start, tests = 0, 0
        for gene in range(len(anything)):
            bits = rules[rule, gene]
            if bits != anything[gene]:
                _narrow(covering, bits, below, start, passing)
                tests += _named(bits, anything[gene], is_ordered[gene])
            start += lengths[gene] + 1

        covered, right, classes[rule], fitness[rule] = 0.0, 0.0, 0, -1
        for label in range(len(weights)):
            count = u64(0)
            for place in range(u64(class_starts[label]), u64(class_starts[label + 1])):
                count += count_ones(covering[place])
            covered += count * weights[label]
            if count * weights[label] > right:
                right, classes[rule] = count * weights[label], label
        prior = totals[classes[rule]] / rows
        gain = (right - prior * covered) / (1 - prior) / (covered + _CAUTION * math.sqrt(rows)) if prior < 1 else 0
        if gain > max(bar, 0):
            evidence = _nats(prior * rows, rows) - _nats(right, covered) - _nats(prior * rows - right, rows - covered)
            cost = _TEST_COST * max(tests, 1) * name
            fitness[rule] = gain * (1 - cost / evidence) if evidence > cost else evidence / cost - 1
