"""Breeding one rule: selection, crossover and mutation. A population has a row for each rule, and a gene a column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rolap.mining.genetic.kernels import count_covered, mark_rows

_TOURNAMENT = 2
_PATIENCE = 20  # generations without a fitter rule
_CAUTION = 0.5  # a rule that covers this times the square root of the rows has its gain halved
_TEST_COST = 0.5  # the share of the nats that it takes to name a test, which the rule must earn back


@dataclass(frozen=True)
class Breeding:
    population: int
    generations: int
    crossover: float
    mutation: float


@dataclass(frozen=True)
class Genome:
    """What the genes can hold."""

    anything: np.ndarray  # for each, the bits of all values that were seen in training
    lengths: np.ndarray  # in bits
    is_ordered: np.ndarray  # a number's bits are kept in one run, beside NULL's

    @staticmethod
    def of(values: np.ndarray, is_ordered: list[bool]) -> "Genome":
        anything = [sum(1 << bit for bit in np.flatnonzero(np.bincount(bits)).tolist()) for bits in values]
        return Genome(np.array(anything), np.array([bits.bit_length() for bits in anything]), np.array(is_ordered))

    def tests_in(self, rules: np.ndarray) -> np.ndarray:
        """How many ends of ranges, and how many categories, each rule has to name."""
        rule, gene = np.nonzero(rules != self.anything)
        bits, anything = rules[rule, gene], self.anything[gene]
        ends = np.bitwise_count((bits ^ bits >> 1) & anything >> 1 & ~1)
        listed = np.minimum(np.bitwise_count(bits), np.bitwise_count(bits ^ anything))
        return np.bincount(rule, np.maximum(np.where(self.is_ordered[gene], ends, listed), 1), len(rules))


class Judge:
    """Scores rules on some rows, which it holds as bitmaps with the classes one after another."""

    def __init__(self, genome: Genome, values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        sizes = np.bincount(labels, minlength=len(weights))
        self._genome = genome
        self._weights = weights * len(labels) / (weights @ sizes)
        self._totals = sizes * self._weights
        self._class_starts = np.append(0, np.cumsum(-(-sizes // 64)))
        self._starts = np.append(0, np.cumsum(genome.lengths + 1))
        self._below = np.zeros((self._starts[-1], self._class_starts[-1]), np.uint64)
        places = np.empty(len(labels), np.int64)
        padding = 64 * self._class_starts[:-1] - (np.cumsum(sizes) - sizes)
        places[np.argsort(labels, kind="stable")] = np.arange(len(labels)) + np.repeat(padding, sizes)
        mark_rows(np.ascontiguousarray(values), places, self._starts, self._below)

    def __call__(self, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each rule's fitness, and the class that suits it best.

        Fitness is the gain in accuracy over guessing that class, less the share of the rule's evidence that goes to pay
        for its tests. It is above 0 only if they are paid for, which chance seldom does.
        """
        counts = count_covered(rules, self._genome.anything, self._starts, self._below, self._class_starts)
        counts *= self._weights
        rows, covered = self._totals.sum(), counts.sum(axis=1)
        classes = counts.argmax(axis=1)
        right, prior = counts.max(axis=1), self._totals[classes] / rows
        gain = (right - prior * covered) / (1 - prior) / (covered + _CAUTION * np.sqrt(rows))
        evidence = _nats(prior * rows, rows) - _nats(right, covered) - _nats(prior * rows - right, rows - covered)
        cost = _TEST_COST * np.maximum(self._genome.tests_in(rules), 1) * np.log(self._genome.lengths.sum())
        fitness = np.where(evidence > cost, gain * (1 - cost / np.maximum(evidence, cost)), evidence / cost - 1)
        return np.where(gain > 0, fitness, -1), classes


def fittest_rule(
    genome: Genome, judge: Judge, breeding: Breeding, random: np.random.Generator, tell: Callable[[], None]
) -> np.ndarray | None:
    """None if no rule is worth having."""
    rules = np.tile(genome.anything, (4 * breeding.population, 1))
    _mutate(rules, genome, 1, random)
    _mutate(rules, genome, 0.5, random)
    fitness, classes = judge(rules)
    best, stale = -np.inf, 0
    for generation in range(breeding.generations + 1):
        tell()
        # Rules of equal fitness are mostly twins. Keeping one of them keeps the population varied.
        survivors = np.unique(-fitness, return_index=True)[1][: breeding.population]
        rules, fitness, classes = rules[survivors], fitness[survivors], classes[survivors]
        best, stale = fitness[0], 0 if fitness[0] > best else stale + 1
        if stale == _PATIENCE or generation == breeding.generations:
            break
        children = _children(rules, classes, breeding, random)
        _mutate(children, genome, breeding.mutation, random)
        rules, fitness, classes = map(
            np.concatenate, zip((rules, fitness, classes), (children, *judge(children)), strict=True)
        )
    return rules[0] if best > 0 else None


def _children(rules: np.ndarray, classes: np.ndarray, breeding: Breeding, random: np.random.Generator) -> np.ndarray:
    """Parents win tournaments among the rules, which come fittest first. Two of one class mix their genes."""
    mothers, fathers = random.integers(len(rules), size=(_TOURNAMENT, 2, breeding.population)).min(axis=0)
    crosses = (classes[mothers] == classes[fathers]) & (random.random(len(mothers)) < breeding.crossover)
    from_father = random.integers(2, size=(len(mothers), rules.shape[1]), dtype=bool) & crosses[:, None]
    return np.asarray(np.where(from_father, rules[fathers], rules[mothers]))


def _mutate(rules: np.ndarray, genome: Genome, rate: float, random: np.random.Generator) -> None:
    """Change one gene of some rules. Half of the time it is one that tests something, as few of many genes do."""
    chosen = np.flatnonzero(random.random(len(rules)) < rate)
    which, how, where, spot = random.random((4, len(chosen)))
    genes = random.integers(rules.shape[1], size=len(chosen))
    owners, testing = np.nonzero(rules[chosen] != genome.anything)
    counts = np.bincount(owners, minlength=len(chosen))
    refines = (which < 0.5) & (counts > 0)
    genes[refines] = testing[(np.cumsum(counts) - counts + (spot * counts).astype(int))[refines]]

    bits, anything = rules[chosen, genes], genome.anything[genes]
    first = 1 - (anything & 1)
    bit = 1 << first + (where * (genome.lengths[genes] - first)).astype(int)
    run = bits & ~1
    beneath = (run & -run) - 1
    moved = np.where(how < 0.5, (run | beneath) & -bit, ~beneath & 2 * bit - 1) & ~1 | bits & 1
    flipped = np.where((bits == anything) & (how < 0.5), bit, bits ^ bit)
    changed = np.where(genome.is_ordered[genes] & (bit > 1), moved, flipped)
    rules[chosen, genes] = np.where(refines & (which < 0.15), anything, changed & anything)


def _nats(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """What it takes to say which rows of a whole are in a part."""
    of_whole, of_part, of_rest = (x * np.log(np.maximum(x, 1e-300)) for x in (whole, part, whole - part))
    return np.asarray(of_whole - of_part - of_rest)
