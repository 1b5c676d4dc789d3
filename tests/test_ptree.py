"""P-trees against NumPy, on seeded random data with runs, noise and awkward lengths."""

import doctest
import operator

import numpy as np
import pytest

from rolap import ptree
from rolap.ptree import BitSlices, Column, PTree, Ranges, peano_order, simple_order
from rolap.ptree.bits import kernel, subroutine

SIZES = (0, 1, 63, 64, 65, 4095, 4096, 4097, 20_000, 70_001)
SPANS = ((0, 1), (0, 10), (-5, 300), (10**9, 10**9 + 10**6), (-(2**63), 2**63 - 1))
seeds = pytest.mark.parametrize("seed", range(40))


def draw_bits(rng: np.random.Generator, size: int) -> np.ndarray:
    """Stretches that are all zeros, all ones, sparse or mixed."""
    lengths = rng.choice([1, 50, 64, 700, 9000], size + 1)
    lengths = lengths[: lengths.cumsum().searchsorted(size) + 1]
    return rng.random(size) < np.repeat(rng.choice([0, 1, 0.01, 0.5], len(lengths)), lengths)[:size]


def draw_values(rng: np.random.Generator, size: int) -> np.ndarray:
    low, high = SPANS[rng.integers(len(SPANS))]
    values = rng.integers(low, high, size, endpoint=True)
    values[rng.random(size) < 0.01] = rng.choice([low, high])
    return np.sort(values) if rng.random() < 0.5 else values


@seeds
def test_the_algebra_is_numpys(seed: int) -> None:
    rng, size = np.random.default_rng(seed), SIZES[seed % len(SIZES)]
    a, b = draw_bits(rng, size), draw_bits(rng, size)
    left, right = PTree.of(a), PTree.of(b)

    results = [(apply(left, right), apply(a, b)) for apply in (operator.and_, operator.or_, operator.xor)]
    for tree, bits in [*results, (left, a), (~left, ~a), (left - right, a & ~b)]:
        assert np.array_equal(tree.to_bools(), bits)
        assert np.array_equal(tree.rows(), np.flatnonzero(bits))
        assert tree.count() == bits.sum()
        assert tree == PTree.of_rows(np.flatnonzero(bits), size)
        assert tree.nbytes == PTree.of(bits).nbytes, "a result is as compressed as it can be"
    assert left.count(within=right) == (a & b).sum()


@seeds
def test_predicates_and_sums_are_numpys(seed: int) -> None:
    rng, size = np.random.default_rng(seed), SIZES[seed % len(SIZES)]
    values, nulls, mask = draw_values(rng, size), draw_bits(rng, size) & (seed % 3 == 0), draw_bits(rng, size)
    column, within = Column.of(values, nulls), PTree.of(mask)
    picks = rng.choice(values, 20).tolist() if size else [0] * 20
    low, high = sorted(picks[:2])

    for tree, bits in [
        (column.equal(low), values == low),
        (column.between(low, high), (low <= values) & (values <= high)),
        (column.between(low + 1, None), values > low),
        (column.between(None, high - 1, within), (values < high) & mask),
        (column.isin(picks), np.isin(values, picks)),
        (column.isin(picks[:2], within), np.isin(values, picks[:2]) & mask),
        (column.isin([]), np.zeros(size, bool)),
        (column.ball(low, 3), values >> 3 == low >> 3),
    ]:
        assert np.array_equal(tree.to_bools(), bits & ~nulls)
    assert np.array_equal(column.is_null().to_bools(), nulls)
    assert column.sum(within) == sum(values[mask & ~nulls].tolist())


@seeds
def test_a_few_slices_still_search_exactly(seed: int) -> None:
    rng, size = np.random.default_rng(seed), SIZES[1 + seed % (len(SIZES) - 1)]
    values = draw_values(rng, size)
    slices = BitSlices.of(values, depth=int(rng.choice([0, 1, 4, 8])))
    low, high = sorted(rng.choice(values, 2).tolist())
    picks = rng.choice(values, 300)

    assert np.array_equal(slices.take(np.arange(size)), values)
    assert np.array_equal(slices.select(Ranges.between(low, high)).to_bools(), (low <= values) & (values <= high))
    assert np.array_equal(slices.select(Ranges.of(picks)).to_bools(), np.isin(values, picks))
    assert np.array_equal(Ranges.of(picks).holds(values), np.isin(values, picks))


def test_the_basic_trees_are_the_values_bits() -> None:
    values = np.arange(10_000) * 7 % 1000
    for bit, tree in enumerate(Column.of(values).bits):
        assert np.array_equal(tree.to_bools(), values >> bit & 1)


def test_pure_regions_take_no_leaves() -> None:
    half = PTree.of(np.arange(1_000_000) < 500_001)
    assert len(half.leaves) == len((~half).leaves) == 1


def test_the_orders_sort_by_interleaved_and_by_whole_values() -> None:
    x, y = np.random.default_rng(0).integers(0, 2**14, (2, 100_000))
    x[0] = y[0] = 0
    interleaved = sum((x >> bit & 1) << 2 * bit + 1 | (y >> bit & 1) << 2 * bit for bit in range(14))

    assert np.array_equal(peano_order([x, y]), np.argsort(interleaved, kind="stable"))
    assert np.array_equal(simple_order([x - 5, y]), np.lexsort([y, x]))


def test_peano_order_compresses_every_column() -> None:
    columns = np.random.default_rng(0).integers(0, 256, (3, 200_000))
    order = peano_order(list(columns))
    for column in columns:
        assert BitSlices.of(column[order], depth=2).leaves.size < BitSlices.of(column, depth=2).leaves.size / 20


def test_wrong_arguments_are_errors() -> None:
    for wrong in (
        lambda: PTree.ones(3) & PTree.ones(4),
        lambda: PTree.ones(-1),
        lambda: PTree.of([[True]]),
        lambda: PTree.of_rows([3], size=3),
        lambda: Column.of([1.5]),
        lambda: Column.of([2**63]),
        lambda: Column.of([1], nulls=[True, False]),
        lambda: Column.of([1]).equal(1, PTree.ones(2)),
        lambda: BitSlices.of([1]).take([-1]),
        lambda: BitSlices.of([1], base=2),
        lambda: BitSlices.of([0, 255], depth=2).slice(0),
        lambda: peano_order([[1], [1, 2]]),
    ):
        with pytest.raises((ValueError, IndexError)):
            wrong()


def test_the_examples_run() -> None:
    for module in (ptree, ptree.column, ptree.order, ptree.tree):
        assert not doctest.testmod(module).failed


def test_a_kernel_stops_when_its_subroutine_runs_out_of_memory():
    @subroutine("int64", allocates=True)
    def make(size):
        return np.empty(size).size

    @kernel("int64")
    def call(size):
        return make(size)

    assert call(3) == 3
    with pytest.raises(MemoryError):
        call(2**55)
