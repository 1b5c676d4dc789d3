"""Split scores and decision trees."""

import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import rolap
from rolap.mining.model import Model
from tests.sqltext import statements

LOANS = statements((Path(__file__).parents[1] / "sql/mining/loans.sql").read_text())

AWKWARD = """
    SELECT
        if(hash(i, 1) % 9 = 0 AND {nulls}, NULL, hash(i, 2) % 1000 / 7) AS "order",
        (1 + hash(i, 3) % 50 * 1.2e-7)::FLOAT AS close,
        (hash(i, 4) % 900 / 100)::DECIMAL(5, 2) AS price,
        if(hash(i, 5) % 7 = 0 AND {nulls}, NULL, 'it''s ' || hash(i, 6) % {kinds}) AS "kind of",
        (['lo', 'mid', 'hi'])[1 + (hash(i, 7) % 3)::INT]::ENUM('lo', 'mid', 'hi') AS grade,
        if(hash(i, 8) % 8 = 0 AND {nulls}, NULL, hash(i, 9) % 2 = 0) AS flag,
        DATE '2026-01-01' + (hash(i, 10) % 40)::INT AS day,
        TIMESTAMP '2026-01-01' + to_seconds(hash(i, 11) % 999999) AS moment,
        TIME '00:00' + to_minutes((hash(i, 12) % 1440)::INT) AS hour,
        to_hours((hash(i, 13) % 99)::INT) AS wait,
        (hash(i, 14) % 3)::INT AS label
    FROM range({rows}) AS numbers(i)
"""


@pytest.fixture
def db():
    with rolap.connect() as db:
        yield db


def rows(db, sql):
    return db.sql(sql).fetchall()


def accuracy(db, model, data):
    return db.mine.evaluate(model, data).fetchone()[2]


def test_the_loan_example(db):
    _, scores, _, tree, confusion, _, rules, predictions, validation = (rows(db, sql) for sql in LOANS)
    assert scores == [
        ("income", 130, 0.1935, 0.4126, 0.3111),
        ("married", None, 0.0566, 0.0642, 0.3857),
        ("previous_default", None, 0.0566, 0.0642, 0.3857),
    ]
    assert tree[:2] == [(0, None, "true", "N", 20, 0.7), (1, 0, "income < 130", "N", 18, 14 / 18)]
    assert confusion == [("N", "N", 14), ("N", "Y", 0), ("Y", "N", 0), ("Y", "Y", 6)]
    assert rules == [(1, "income < 130", "N", 18, 0.9, 14 / 18), (2, "income >= 130", "Y", 2, 0.1, 1)]
    assert predictions == [("Ann", "N", 0.78, "income < 130"), ("Bob", "Y", 1, "income >= 130")]
    assert validation[0][2] <= 0.75


def test_the_loans_entropy_and_gini_index(db):
    db.sql(LOANS[0])
    table = "(SELECT defaulted, defaulted AS all_of_it, 1 AS nothing FROM loans)"
    perfect, useless = rows(db, f"SELECT gain, gini FROM split_scores({table}, target := 'defaulted')")
    assert (*perfect, *useless) == pytest.approx((0.8813, 0, 0, 0.42), abs=5e-5)


@pytest.mark.parametrize("criterion", ["gain", "gain_ratio", "gini"])
def test_quinlans_weather_tree(db, criterion):
    days = "shFn shTn ohFy rhFy rnFy rnTn onTy shFn snFy rnFy snTy ohTy onFy rhTn"
    weather = pa.table(list(zip(*days.split(), strict=True)), ["outlook", "humidity", "windy", "play"])
    best = db.mine.split_scores(weather, target="play", criterion=criterion).fetchone()
    assert best == pytest.approx(("outlook", None, 0.2467, 0.1564, 0.3429), abs=5e-5)
    model = db.mine.decision_tree(weather, target="play", criterion=criterion)
    assert [rule[1:3] for rule in db.mine.model_rules(model).fetchall()] == [
        ("outlook = 'o'", "y"),
        ("outlook = 'r' AND windy = 'F'", "y"),
        ("outlook = 'r' AND windy = 'T'", "n"),
        ("outlook = 's' AND humidity = 'h'", "n"),
        ("outlook = 's' AND humidity = 'n'", "y"),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_no_split_is_better_than_the_one_found(db, seed):
    draw = np.random.default_rng(seed)
    values, labels = draw.integers(0, 7, 60), draw.integers(0, 2, 60)
    weights = np.where(labels, 2.5, 1)
    table = pa.table({"x": pa.array(values, mask=values == 6), "y": labels})

    def gini_after(is_left):
        sides = [np.bincount(labels[side], weights[side]) for side in (is_left, ~is_left) if side.any()]
        return sum(side.sum() - side @ side / side.sum() for side in sides) / weights.sum()

    options = {"target": "y", "criterion": "gini", "class_weight": {1: 2.5}}
    cuts = [(values < cut) | (values == 6) & nulls for cut in range(1, 7) for nulls in (True, False)]
    assert db.mine.split_scores(table, **options).fetchone()[4] == pytest.approx(min(map(gini_after, cuts)))

    stump = db.mine.decision_tree(table, **options, categorical="x", max_branches=2, max_depth=1, prune=False)
    reasons = db.mine.predict(stump, table).to_arrow_table()["reason"].to_numpy()
    groups = [np.array(group)[values] for group in itertools.product([True, False], repeat=7)]
    assert gini_after(reasons == reasons[0]) == pytest.approx(min(map(gini_after, groups)))


@pytest.mark.parametrize(("criterion", "nulls"), [("gain", True), ("gain_ratio", True), ("gini", False)])
def test_rules_select_their_leaves_and_reasons_are_true_of_any_row(db, criterion, nulls):
    db.sql(f"CREATE TABLE t AS {AWKWARD.format(nulls=nulls, kinds=12, rows=100)}")
    db.sql(f"CREATE TABLE new AS {AWKWARD.format(nulls=True, kinds=15, rows=200)}")
    db.sql(f"CREATE TABLE m AS FROM decision_tree(t, target := 'label', prune := false, criterion := '{criterion}')")
    assert accuracy(db, "m", "t") == 1

    def holding(conditions, table):
        """For each row: its reason, its prediction, and the conditions that are true of it."""
        found = rows(db, f"SELECT reason, prediction, [{', '.join(conditions)}] FROM predict(m, {table})")
        return [(reason, guess, list(itertools.compress(conditions, truths))) for reason, guess, truths in found]

    rules = {condition: (guess, count) for _, condition, guess, count, *_ in rows(db, "FROM model_rules(m)")}
    met = holding(list(rules), "t")
    assert all(true == [reason] and rules[reason][0] == guess for reason, guess, true in met)
    assert all(count == sum(reason == condition for reason, *_ in met) for condition, (_, count) in rules.items())
    reasons = [reason for (reason,) in rows(db, "SELECT DISTINCT reason FROM predict(m, new)")]
    assert all(reason in true for reason, _, true in holding(reasons, "new"))


def test_a_tree_can_split_numbers_from_null(db):
    table = "SELECT if(range < 6, range, NULL) AS x, x IS NULL AS y FROM range(10)"
    rules = db.mine.model_rules(db.mine.decision_tree(table, target="y")).fetchall()
    assert [rule[1:4] for rule in rules] == [("x IS NOT NULL", False, 6), ("x IS NULL", True, 4)]


def test_pruning_removes_noise_but_finds_an_exclusive_or(db):
    draw = np.random.default_rng(0)
    a, b, noise = draw.random((3, 3000))
    table = pa.table({"a": a, "b": b, "unique": noise.astype(str), "xor": (a < 0.5) ^ (b < 0.5), "coin": noise < 0.5})
    of_noise = db.mine.decision_tree(table, target="coin", exclude="xor")
    assert [rule[1] for rule in db.mine.model_rules(of_noise).fetchall()] == ["true"]
    assert accuracy(db, db.mine.decision_tree(table[:2000], target="xor"), table[2000:]) > 0.95


def test_many_categories_make_two_groups(db):
    table = "SELECT 's' || range % 40 AS state, range % 40 IN (3, 17) AS y FROM range(800)"
    rules = db.mine.model_rules(db.mine.decision_tree(table, target="y")).fetchall()
    assert {rule[1:3] for rule in rules} == {("state IN ('s17', 's3')", True), ("state NOT IN ('s17', 's3')", False)}


def test_limits_hold(db):
    db.sql(f"CREATE TABLE t AS {AWKWARD.format(nulls=True, kinds=5, rows=400)}")
    tree = "decision_tree(t, target := 'label', prune := false, min_leaf_size := 15, max_depth := 3, max_branches := 2)"
    nodes, depths = rows(db, f"SELECT node, parent, size FROM model_tree({tree})"), {None: -1}
    for node, parent, _ in nodes:
        depths[node] = depths[parent] + 1
    assert max(depths.values()) == 3
    assert min(size for *_, size in nodes) >= 15
    assert np.bincount([parent for _, parent, _ in nodes[1:]]).max() == 2


def test_threads_do_not_change_a_tree(db, monkeypatch):
    db.sql(f"CREATE TABLE t AS {AWKWARD.format(nulls=True, kinds=12, rows=25_000)}")
    sql = "FROM model_rules(decision_tree(t, target := 'label', prune := false, max_depth := 5))"
    expected = rows(db, sql)
    monkeypatch.setattr("rolap.mining.threads.thread_count", lambda: 1)
    assert rows(db, sql) == expected


def test_a_model_that_is_no_tree_is_refused(db):
    db.sql(LOANS[0])
    model = Model.of_table(db.mine.decision_tree("loans", target="defaulted").to_arrow_table())
    model.state["fallbacks"][0] = 99
    with pytest.raises(rolap.MiningError, match="damaged"):
        db.mine.predict(model.to_table(), "loans").fetchall()


def test_errors_on_the_uci_sets(db, test_data):
    def table(name):
        return f"FROM '{test_data}/uci/{name}.parquet'"

    assert accuracy(db, db.mine.decision_tree(table("adult_train"), target="income"), table("adult_test")) > 0.855
    assert db.mine.cross_validate(table("kr_vs_kp"), target="class").fetchone()[2] >= 0.99
    assert db.mine.cross_validate(table("mushroom"), target="class").fetchone()[2] == 1
