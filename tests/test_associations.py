"""Frequent itemsets and association rules, against counting by brute force."""

import math
from collections import Counter
from itertools import combinations
from pathlib import Path
from random import Random

import pyarrow as pa
import pytest

import rolap
from rolap.cli import grocery
from tests.sqltext import statements

KINDS = ["all", "closed", "maximal"]
COLUMNS = {"basket": "basket_id", "item": "item_id"}


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def random_baskets(seed):
    """Sparse or dense, in one word of bits or in several, with items that always come with another."""
    draw = Random(seed)
    chances = [draw.choice([0.05, 0.3, 0.6, 0.9, 1]) for _ in range(draw.randint(1, 8))]
    baskets = [{item for item, chance in enumerate(chances) if draw.random() < chance} for _ in range(3 ** (seed % 6))]
    return [basket | {8} if basket & {0, seed % 3} else basket for basket in baskets if basket] or [{0}]


def as_table(baskets, seed=0):
    lines = [(number, item) for number, basket in enumerate(baskets) for item in basket]
    lines += lines[::3]
    Random(seed).shuffle(lines)
    return pa.table(list(zip(*lines, strict=True)), ["basket_id", "item_id"])


def brute_force(baskets, min_count, kind="all", max_size=None):
    counts = Counter(s for basket in baskets for n in range(len(basket)) for s in combinations(sorted(basket), n + 1))
    counts = {items: count for items, count in counts.items() if count >= min_count}
    spoiled = {
        subset
        for items, count in counts.items()
        for subset in combinations(items, len(items) - 1)
        if kind == "maximal" or (kind == "closed" and counts.get(subset) == count)
    }
    return {items: n for items, n in counts.items() if items not in spoiled and len(items) <= (max_size or math.inf)}


def itemsets(db, data, **options):
    rows = db.mine.frequent_itemsets(data, **options).fetchall()
    found = {tuple(items): count for items, count, _ in rows}
    assert len(found) == len(rows)
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_itemsets_are_those_that_brute_force_counts(db, kind):
    for seed in range(36):
        baskets, draw = random_baskets(seed), Random(seed)
        options = {
            "min_count": draw.randint(1, len(baskets) // 2 + 1),
            "max_size": draw.choice([None, None, 1, 2, 3, 5]),
        }
        found = itemsets(db, as_table(baskets), kind=kind, **COLUMNS, **options)
        assert found == brute_force(baskets, kind=kind, **options), seed


@pytest.mark.parametrize("max_consequent", [1, 2, 9])
def test_rules_are_those_that_brute_force_finds(db, max_consequent):
    for seed in range(12):
        baskets, confidence = random_baskets(seed), [0, 0.5, 0.8, 1][seed % 4]
        counts, n, expected = brute_force(baskets, 2, max_size=5), len(baskets), {}
        for items, count in counts.items():
            for right in (
                s for size in range(1, min(len(items), max_consequent + 1)) for s in combinations(items, size)
            ):
                left = tuple(item for item in items if item not in right)
                if (sure := count / counts[left]) >= confidence:
                    usual = counts[right] / n
                    conviction = (1 - usual) / (1 - sure) if sure < 1 else math.inf
                    leverage = count / n - usual * counts[left] / n
                    expected[left, right] = (count, count / n, sure, sure / usual, leverage, conviction)
        options = {"min_count": 2, "max_size": 5, "min_confidence": confidence, "max_consequent": max_consequent}
        rows = db.mine.association_rules(as_table(baskets), **COLUMNS, **options).fetchall()
        assert sorted((tuple(left), tuple(right)) for left, right, *_ in rows) == sorted(expected)
        for left, right, *measures in rows:
            assert all(
                map(lambda a, b: math.isclose(a, b, abs_tol=1e-12), measures, expected[tuple(left), tuple(right)])
            )


def test_rounding_drops_nothing_at_the_threshold(db):
    data = "SELECT range(range + 1) AS items FROM range(100)"  # item i is in 100 - i baskets
    for count in (7, 14, 28, 55, 56, 100):
        assert min(itemsets(db, data, min_support=count / 100, max_size=1).values()) == count
    assert min(itemsets(db, data, min_support=0.0701, max_size=1).values()) == 8
    found = db.mine.association_rules(data, max_size=2, min_confidence=0.07).fetchall()
    assert ([0], [93]) in [row[:2] for row in found]


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("TINYINT", "-128", "127"),
        ("BIGINT", "-9223372036854775808", "9223372036854775807"),
        ("BIGINT", "9223372036854775806", "9223372036854775807"),
        ("HUGEINT", "9", "10"),
        ("DECIMAL(5, 2)", "9.5", "10"),
        ("DOUBLE", "-1", "nan"),
        ("BOOLEAN", "false", "true"),
        ("VARCHAR", "", "it''s"),
        ("BLOB", "a", "b"),
        ("DATE", "2026-01-02", "2026-10-01"),
        ("TIMESTAMP", "2026-01-02", "2026-10-01 12:00:00"),
        ("UUID", "0" * 32, "f" * 32),
        ("ENUM('small', 'medium', 'large')", "small", "large"),
    ],
)
def test_items_keep_their_type_and_its_order(db, kind, low, high):
    db.sql(f"CREATE OR REPLACE TABLE t (b INTEGER, i {kind})")
    assert itemsets(db, "t", basket="b", item="i") == {}
    db.sql(f"INSERT INTO t VALUES (1, '{high}'), (1, '{low}'), (1, '{high}')")
    expected = db.sql("SELECT list_sort(list(DISTINCT i)) FROM t")
    for call in ("t, basket := b", "(SELECT list(i) AS i FROM t)"):
        found = db.sql(f"SELECT items FROM frequent_itemsets({call}, item := i, kind := maximal)")
        assert (found.types, repr(found.fetchall())) == (expected.types, repr(expected.fetchall()))
    assert db.mine.association_rules("t", basket="b", item="i").types[:2] == expected.types * 2


def test_many_sets_of_text_items_come_through_whole(db):
    db.sql("CREATE OR REPLACE TABLE t AS SELECT 1 AS b, chr(97 + range::INTEGER) AS i FROM range(14)")
    assert itemsets(db, "t", basket="b", item="i") == brute_force([set("abcdefghijklmn")], 1)


def test_baskets_of_several_columns_and_nulls(db):
    lines = "(1, 1, 'a'), (1, 1, 'b'), (1, 2, 'a'), (NULL, 2, 'a'), (NULL, 2, 'b'), (2, NULL, NULL)"
    data = f"FROM (VALUES {lines}) t(c, d, i)"
    rows = db.mine.frequent_itemsets(data, basket=["c", "d"], item="i").fetchall()
    assert sorted(rows) == [(["a"], 3, 0.75), (["a", "b"], 2, 0.5), (["b"], 2, 0.5)]
    assert itemsets(db, data, basket="c", item="i") == {("a",): 2, ("a", "b"): 2, ("b",): 2}
    assert itemsets(db, "SELECT 1 AS b, NULL AS i", basket="b", item="i") == {}
    assert itemsets(db, "SELECT unnest([0.0::DOUBLE, -(0.0::DOUBLE)]) AS i") == {(0,): 2}


def test_items_are_one_where_their_collation_says_so(db):
    lines = "(SELECT unnest(['tea', 'Tea']) COLLATE NOCASE AS name)"
    assert db.sql(f"FROM frequent_itemsets({lines}, item := name)").fetchall() == [(["Tea"], 2, 1)]


def test_rows_as_baskets(db):
    data = "FROM (VALUES ('West', 1, true), ('West', 1, NULL), ('East', 1, false)) t(region, size, big)"
    expected = {("region=West",): 2, ("size=1",): 3, ("region=West", "size=1"): 2}
    assert itemsets(db, data, min_count=2) == itemsets(db, data, item=["size", "region"], min_count=2) == expected
    assert itemsets(db, data, basket="size", item=["region", "big"], kind="maximal") == {
        ("big=false", "big=true", "region=East", "region=West"): 1
    }
    lists = "FROM (VALUES ([2, 1, 1]), ([]), (NULL), ([1, NULL])) t(items)"
    assert sorted(db.mine.frequent_itemsets(lists).fetchall()) == [([1], 2, 0.5), ([1, 2], 1, 0.25), ([2], 1, 0.25)]


def test_each_cell_has_its_own_support(db):
    data = "FROM (VALUES ('x', 1, 'a'), ('x', 2, 'b'), ('y', 3, 'c')) t(shop, b, i)"
    rows = db.mine.frequent_itemsets(data, basket="b", item="i", partition_by="shop").fetchall()
    assert sorted(rows) == [("x", ["a"], 1, 0.5), ("x", ["b"], 1, 0.5), ("y", ["c"], 1, 1.0)]


@pytest.mark.parametrize("kind", KINDS)
def test_neither_threads_nor_row_order_change_even_the_order_of_the_result(db, kind, monkeypatch):
    draw, results = Random(1), []
    baskets = [draw.sample(range(40), 8) for _ in range(300)]
    for threads in (1, 3):
        monkeypatch.setattr(pa, "cpu_count", lambda threads=threads: threads)
        results.append(db.mine.frequent_itemsets(as_table(baskets, threads), kind=kind, **COLUMNS).fetchall())
    assert results[0] == results[1]


def test_an_explosion_is_refused_and_its_remedies_work(db):
    data = "SELECT range(2000) AS items FROM range(3)"
    for operator in (db.mine.frequent_itemsets, db.mine.association_rules):
        with pytest.raises(rolap.Error, match=r"Too many itemsets .* Raise min_support"):
            operator(data)
    assert itemsets(db, data, kind="closed") == itemsets(db, data, kind="maximal") == {tuple(range(2000)): 3}
    assert len(itemsets(db, data, max_size=1)) == 2000


def test_the_limits_are_exact(db, monkeypatch):
    data = "SELECT [1, 2, 3] AS items"
    monkeypatch.setattr("rolap.mining.itemsets.frequent.MOST_SETS", 7)
    monkeypatch.setattr("rolap.mining.itemsets.rules.MOST_RULES", 9)
    assert len(db.mine.association_rules(data).fetchall()) == 9
    with pytest.raises(rolap.Error, match="more than 9 rules"):
        db.mine.association_rules(data, max_consequent=2)
    with pytest.raises(rolap.Error, match="the limit is 7 sets"):
        db.mine.frequent_itemsets(f"{data} UNION SELECT [4]")


def test_progress_can_stop_a_search_that_would_take_hours(db):
    def stop(step, done):
        if step.startswith("Found"):
            raise KeyboardInterrupt

    draw = Random(0)
    data = pa.table({"items": [draw.sample(range(80), 72) for _ in range(500)]})
    with pytest.raises(KeyboardInterrupt):
        db.mine.frequent_itemsets(data, kind="maximal", min_support=0.2, progress=stop)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("basket := b", "which column holds the items"),
        ("item := s", "values of s can't be items"),
        ("basket := s, item := b", "plain values"),
        ("item := b, min_support := 5", "at most 1"),
        ("item := nothing", "no column 'nothing'"),
    ],
)
def test_mistakes_are_named(db, options, message):
    with pytest.raises(rolap.Error, match=message):
        db.sql(f"FROM frequent_itemsets((SELECT 1 AS b, {{'x': 1}} AS s), {options})")


@pytest.mark.parametrize(
    ("name", "support", "count"), [("retail", 0.001, 7589), ("t10i4d100k", 0.001, 27_532), ("chess", 0.6, 254_944)]
)
def test_published_counts(db, test_data, name, support, count):
    call = "frequent_itemsets((FROM read_parquet(?)), basket := basket_id, item := item_id, min_support := ?)"
    assert db.sql(f"SELECT count(*) FROM {call}", [f"{test_data}/baskets/{name}.parquet", support]).fetchall() == [
        (count,)
    ]


def test_the_basket_analysis_finds_what_the_generator_planted():
    script = Path(__file__).parents[1] / "sql" / "mining" / "basket_analysis.sql"
    with rolap.connect() as db:
        grocery.generate(db.sql, 200_000)
        meals, pairs, seasons, categories, regions = (db.sql(sql).fetchall() for sql in statements(script.read_text()))
    assert sorted(items for items, *_ in meals) == [
        ["Avocados", "Limes", "Salsa", "Tortilla Chips"],
        ["Bacon", "Maple Syrup", "Pancake Mix"],
        ["Bagels", "Cream Cheese", "Smoked Salmon"],
        ["Bananas", "Corn Flakes", "Whole Milk"],
        ["Cheddar Cheese", "Ground Beef", "Sour Cream", "Taco Shells"],
        ["Marinara Sauce", "Parmesan", "Spaghetti"],
        ["Peanut Butter", "Strawberry Jam", "White Bread"],
    ]
    groups = [{"Baby Wipes", "Diapers"}, *(set(items) for items, *_ in meals)]
    assert all(any({*left, *right} <= group for group in groups) for left, right, *_ in pairs)
    assert (["Diapers"], ["Baby Wipes"]) in [row[:2] for row in pairs]
    assert seasons == [
        (["Charcoal", "Hot Dog Buns", "Hot Dogs", "Mustard"], [5, 6, 7, 8, 9]),
        (["Graham Crackers", "Marshmallows", "Milk Chocolate Bar"], [6, 7, 8]),
        (["Cranberry Sauce", "Pumpkin Pie", "Sweet Potatoes", "Whole Turkey"], [11]),
        (["Butter", "Flour", "Large Eggs", "Sugar"], [11, 12]),
    ]
    assert (["Beer & Wine"], ["Seafood"]) in [row[:2] for row in categories]
    assert {("name=Grits", "region=South"), ("name=Sourdough Loaf", "region=West")} <= {row[:2] for row in regions}
