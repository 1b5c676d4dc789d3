"""Breeding one rule: selection, crossover and mutation. A population has a row for each rule, and a gene a column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rolap.mining.bitmaps import ByClass
from rolap.mining.genetic import kernels

_TOURNAMENT = 2
_PATIENCE = 20  # generations without a fitter rule


@dataclass(frozen=True)
class Breeding:
    population: int
    generations: int
    crossover: float
    mutation: float


class Genome(NamedTuple):
    """What the genes can hold."""

    anything: np.ndarray  # for each, the bits of all values that were seen in training
    lengths: np.ndarray  # in bits
    is_ordered: np.ndarray  # a number's bits are kept in one run, beside NULL's

    @staticmethod
    def of(values: np.ndarray, is_ordered: list[bool]) -> "Genome":
        anything = [sum(1 << bit for bit in np.flatnonzero(np.bincount(bits)).tolist()) for bits in values]
        return Genome(np.array(anything), np.array([bits.bit_length() for bits in anything]), np.array(is_ordered))


class Judge:
    """Scores rules on some rows, which it holds as bitmaps."""

    def __init__(self, genome: Genome, values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        layout, sizes = ByClass.of(labels, len(weights)), np.bincount(labels, minlength=len(weights))
        below = [
            layout.bitmaps(bits[layout.rows] < np.arange(length + 1, dtype=np.uint8)[:, None])
            for bits, length in zip(values, genome.lengths, strict=True)
        ]
        weights, scratch = weights * len(labels) / (weights @ sizes), np.empty((2, layout.starts[-1]), np.uint64)
        self._known = *genome, np.concatenate(below), layout.starts, weights, sizes * weights, scratch

    def __call__(self, rules: np.ndarray, bar: float = -np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Each rule's fitness, and the class that suits it best."""
        verdicts = np.empty(len(rules)), np.empty(len(rules), np.int64)
        kernels.judge(*self._known, rules, bar, *verdicts)
        return verdicts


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
        order = (-fitness).argsort(kind="stable")
        survivors = order[np.concatenate([[True], fitness[order[1:]] != fitness[order[:-1]]])][: breeding.population]
        rules, fitness, classes = rules.take(survivors, axis=0), fitness[survivors], classes[survivors]
        best, stale = fitness[0], 0 if fitness[0] > best else stale + 1
        if stale == _PATIENCE or generation == breeding.generations:
            break
        children = _children(rules, classes, breeding, random)
        _mutate(children, genome, breeding.mutation, random)
        bar = fitness[-1] if len(fitness) == breeding.population else -np.inf
        their_fitness, their_classes = judge(children, bar)
        (rivals,) = np.nonzero(their_fitness > bar)
        rules = np.concatenate([rules, children.take(rivals, axis=0)])
        fitness = np.concatenate([fitness, their_fitness[rivals]])
        classes = np.concatenate([classes, their_classes[rivals]])
    return rules[0] if best > 0 else None


def _children(rules: np.ndarray, classes: np.ndarray, breeding: Breeding, random: np.random.Generator) -> np.ndarray:
    """Parents win tournaments among the rules, which come fittest first."""
    parents = random.integers(len(rules), size=(_TOURNAMENT, 2, breeding.population)).min(axis=0)
    may_cross = random.random(breeding.population) < breeding.crossover
    picks = random.integers(2, size=(breeding.population, rules.shape[1]), dtype=bool)
    return np.asarray(kernels.cross(rules, classes, parents, may_cross, picks))


def _mutate(rules: np.ndarray, genome: Genome, rate: float, random: np.random.Generator) -> None:
    (chosen,) = np.nonzero(random.random(len(rules)) < rate)
    chances, genes = random.random((4, len(chosen))), random.integers(rules.shape[1], size=len(chosen))
    kernels.mutate(*genome, rules, chosen, chances, genes)
