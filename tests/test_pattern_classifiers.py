"""pattern_classifier and pattern_tree: what they learn, and that their rules and reasons mean what they say."""

import numpy as np
import pyarrow as pa
import pytest

import rolap

both = pytest.mark.parametrize("trainer", ["pattern_classifier", "pattern_tree"])


def customers(rows, seed):
    """Three classes that only combinations tell apart, among noise, NULLs and awkward names."""
    draw = np.random.default_rng(seed)
    age, noise, day = draw.integers(18, 80, rows), draw.normal(size=rows), draw.integers(20_000, 20_100, rows)
    plan, is_member = draw.choice(["basic", "kid's", "plus", "pro"], rows), draw.random(rows) < 0.5
    no_age, no_plan = draw.random((2, rows)) < 0.1
    leaves = ((plan == "basic") & ~no_plan) ^ is_member
    columns = {
        "age": pa.array(age, mask=no_age),
        "the plan": pa.array(plan, mask=no_plan),
        "order": is_member,
        "since": pa.array(day.astype(np.int32), pa.date32()),
        "noise": noise,
        "constant": np.ones(rows),
        "nothing": pa.nulls(rows, pa.string()),
        "fate": np.where((no_age | (age >= 60)) & (day < 20_050), "upgrades", np.where(leaves, "leaves", "stays")),
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        db.register("known", customers(1500, 0))
        db.register("fresh", customers(600, 1))
        for trainer in ("pattern_classifier", "pattern_tree"):
            db.sql(f"CREATE TABLE {trainer}_model AS FROM {trainer}(known, target := 'fate')")
        yield db


def accuracy(db, model, data, target="fate"):
    predicted = db.mine.predict(model, data).to_arrow_table()
    return np.mean(predicted["prediction"].to_numpy() == predicted[target].to_numpy())


@both
def test_it_learns_combinations_that_single_features_miss(db, trainer):
    assert accuracy(db, f"{trainer}_model", "fresh") > 0.96


def test_without_patterns_it_does_not(db):
    assert accuracy(db, db.mine.pattern_classifier("known", target="fate", max_patterns=0), "fresh") < 0.85


@both
def test_a_rule_covers_the_rows_that_its_condition_selects(db, trainer):
    rules = db.mine.model_rules(f"{trainer}_model").fetchall()
    assert {rule[2] for rule in rules} == {"leaves", "stays", "upgrades"}
    for _, condition, prediction, *figures in rules:
        query = f"SELECT count(*), count(*) / 1500, avg((fate = ?)::INTEGER) FROM known WHERE {condition}"
        assert db.sql(query, [prediction]).fetchall()[0] == pytest.approx(tuple(figures)), condition


@both
def test_a_reason_is_true_of_its_row_even_with_values_never_seen(db, trainer):
    odd = """SELECT * REPLACE (if(noise > 0, 'new', "the plan") AS "the plan", if(age < 40, NULL, since) AS since)"""
    db.sql(f"CREATE OR REPLACE TABLE p AS FROM predict({trainer}_model, ({odd} FROM fresh))")
    reasons = db.sql("SELECT DISTINCT reason, prediction FROM p WHERE reason IS NOT NULL").fetchall()
    assert len(reasons) > 2
    assert set(reasons) <= set(db.sql(f"SELECT condition, prediction FROM model_rules({trainer}_model)").fetchall())
    for reason, _ in reasons:
        assert db.sql(f"FROM p WHERE reason = ? AND ({reason}) IS NOT TRUE", [reason]).fetchall() == []


def test_the_weights_add_up_to_the_prediction(db):
    weights = db.sql("SELECT feature, class, weight FROM model_weights(pattern_classifier_model)").fetchall()
    value = {"(bias)": "1", "since": "since - DATE '1970-01-01'"}
    sums = [
        " + ".join(f"{w!r}::DOUBLE * coalesce(({value.get(f, f)})::DOUBLE, 0)" for f, c, w in weights if c == name)
        for name in ("leaves", "stays")
    ]
    rows = "predict(pattern_classifier_model, (FROM fresh WHERE age IS NOT NULL LIMIT 20))"
    query = f"SELECT {sums[0]} - ({sums[1]}), ln(probabilities['leaves'] / probabilities['stays']) FROM {rows}"
    added, expected = zip(*db.sql(query).fetchall(), strict=True)
    assert added == pytest.approx(expected)


def test_the_tree_reaches_a_pattern_too_rare_for_its_root(db):
    bits = np.random.default_rng(0).random((12, 6000)) < 0.5
    data = pa.table({**{f"b{at}": bit for at, bit in enumerate(bits)}, "rare": bits[:7].all(axis=0)})
    model = db.mine.pattern_tree(data, target="rare").to_arrow_table()
    (found,) = [rule for rule in db.mine.model_rules(model).fetchall() if rule[2]]
    assert found[1] == " AND ".join(f"b{at} = true" for at in range(7))
    assert found[4] < 0.01
    nodes = db.mine.model_tree(model).fetchall()
    assert all(sum(child[4] for child in nodes if child[1] == node[0]) in (0, node[4]) for node in nodes)
    assert len(db.mine.model_tree(db.mine.pattern_tree(data, target="rare", max_depth=1)).fetchall()) <= 3


@both
def test_samples_depend_on_neither_row_order_nor_threads(db, trainer, monkeypatch):
    monkeypatch.setattr("rolap.mining.patterns.candidates.MOST_ROWS", 400)
    monkeypatch.setattr("rolap.mining.patterns.fitting.MOST_CELLS", 80_000)
    models = []
    for threads, order in ((1, "noise"), (3, "noise DESC")):
        monkeypatch.setattr(pa, "cpu_count", lambda threads=threads: threads)
        models.append(getattr(db.mine, trainer)(f"FROM known ORDER BY {order}", target="fate").to_arrow_table())
    assert models[0] == models[1]
    assert accuracy(db, models[0], "fresh") > 0.9
    assert ("sample" in str(models[0]["notes"])) == (trainer == "pattern_classifier")


@both
def test_class_weights_tip_the_balance(db, trainer):
    data = "SELECT range % 2 AS x, range % 10 = 0 AS y FROM range(400)"  # a fifth of the rows with x = 0
    for weight, expected in ((None, False), ("balanced", True)):
        model = getattr(db.mine, trainer)(data, target="y", class_weight=weight)
        assert db.mine.predict(model, "SELECT 0 AS x").fetchall()[0][1] is expected


@both
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("data", "least"),
    [
        ("SELECT range AS x, range AS y FROM range(2)", 0.5),
        ("SELECT 1 AS x, NULL::DOUBLE AS z, range % 3 = 0 AS y FROM range(30)", 0.66),
        ("SELECT range AS x, range AS y FROM range(30)", 0.03),
        ("SELECT (range % 20)::VARCHAR AS x, range % 20 AS y FROM range(400)", 1),
        ("SELECT if(range % 2 = 0, NULL, 5) AS x, range % 2 AS y FROM range(40)", 1),
    ],
)
def test_tables_with_little_to_them(db, trainer, data, least):
    model = getattr(db.mine, trainer)(data, target="y").to_arrow_table()
    assert accuracy(db, model, data, "y") >= least
    assert db.mine.predict(model, f"{data} LIMIT 0").fetchall() == []
    assert all(count > 0 for _, _, _, count, *_ in db.mine.model_rules(model).fetchall())


@both
def test_a_class_of_a_few_rows_is_found_among_many(db, trainer, monkeypatch):
    monkeypatch.setattr("rolap.mining.patterns.candidates.MOST_ROWS", 200)
    data = "SELECT range % 31 AS a, range % 37 AS b, a = 30 AND b = 0 AS y FROM range(20_000)"
    rules = db.mine.model_rules(getattr(db.mine, trainer)(data, target="y")).fetchall()
    assert max(confidence for _, _, prediction, _, _, confidence in rules if prediction) > 0.4


@both
def test_no_rule_singles_out_one_row(db, trainer):
    data = "SELECT md5(range::VARCHAR) AS word, range AS x, range < 50 OR range = 70 AS y FROM range(100)"
    rules = db.mine.model_rules(getattr(db.mine, trainer)(data, target="y")).fetchall()
    assert min(count for _, _, _, count, *_ in rules) > 1
    assert not any("word" in condition for _, condition, *_ in rules)
