"""genetic_rules finds planted rules, and its SQL conditions say exactly what it predicts."""

import pyarrow as pa
import pytest

import rolap

RAW = """
    SELECT range AS id,
        CASE WHEN hash(range, 1) % 10 > 0 THEN (hash(range, 'a') % 30)::INT END AS age,
        ['red', 'green', 'it''s blue', 'grey', NULL][1 + (hash(range, 'c') % 5)::INT] AS "the colour",
        DATE '2020-01-01' + (hash(range, 'd') % 20)::INT AS day,
        'z' || hash(range, 'z') % 90 AS zip,
        hash(range, 'n') % 1000 / 10 AS noise, 1 AS same, NULL::INT AS none,
        CASE WHEN age IS NULL THEN 'unknown' WHEN age >= 10 AND age < 20 AND "the colour" <> 'red' THEN 'a'
            WHEN day >= DATE '2020-01-15' THEN 'b' ELSE 'c' END AS class
    FROM range(3000)
"""


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        db.sql(f"CREATE TABLE raw AS {RAW}; CREATE TABLE seen AS FROM raw WHERE id < 1500")
        db.sql("CREATE TABLE model AS FROM genetic_rules(seen, target := 'class')")
        yield db


def value(db, sql):
    return db.sql(sql).fetchall()[0][0]


def test_it_finds_the_planted_rules(db):
    assert value(db, "SELECT avg((prediction = class)::INT) FROM predict(model, (FROM raw WHERE id >= 1500))") > 0.995
    conditions = value(db, "SELECT list(condition ORDER BY rule) FROM model_rules(model)")
    assert len(conditions) <= 10
    assert conditions[-1] == "true"
    assert not any("noise" in condition or "zip" in condition for condition in conditions)


@pytest.mark.parametrize("target", ["class", "the colour"])
def test_the_first_condition_that_holds_is_the_reason(db, target):
    db.sql(f"CREATE OR REPLACE TABLE m AS FROM genetic_rules(seen, target := '{target}', population := 50)")
    rules = db.sql("SELECT condition, prediction, count, confidence FROM model_rules(m) ORDER BY rule").fetchall()
    first = f"CASE {' '.join(f'WHEN {rule[0]} THEN {at}' for at, rule in enumerate(rules))} END"
    strange = (
        """SELECT * REPLACE ('new' AS "the colour", NULL::DATE AS day, age * 9 - 99 AS age, 'z' AS zip) FROM raw"""
    )
    found = db.sql(f"SELECT DISTINCT {first}, reason, prediction FROM predict(m, (FROM raw UNION ALL {strange}))")
    assert sorted(found.fetchall()) == [(at, *rule[:2]) for at, rule in enumerate(rules)]
    counted = db.sql(
        f'SELECT count(*), avg((prediction = "{target}")::INT) FROM predict(m, seen) WHERE "{target}" IS NOT NULL'
        f" GROUP BY {first} ORDER BY {first}"
    )
    assert counted.fetchall() == [pytest.approx(rule[2:]) for rule in rules]


def test_neither_row_order_nor_threads_matter(db):
    threads = pa.cpu_count()
    pa.set_cpu_count(1)
    try:
        again = db.sql("FROM model_rules(genetic_rules((FROM seen ORDER BY noise), target := 'class'))").fetchall()
    finally:
        pa.set_cpu_count(threads)
    assert again == db.sql("FROM model_rules(model)").fetchall()


def test_class_weights_decide_a_doubtful_rule(db):
    doubtful = "(SELECT range % 2 AS x, range % 10 IN (1, 3) AS y FROM range(200))"
    for weights, positives in (("NULL", 0), ("'balanced'", 100)):
        model = f"genetic_rules({doubtful}, target := 'y', class_weight := {weights})"
        assert value(db, f"SELECT count_if(prediction) FROM predict({model}, {doubtful})") == positives


def test_the_list_ends_where_it_is_told_or_nothing_is_to_be_learned(db):
    assert 1 < value(db, "SELECT max(rule) FROM model_rules(genetic_rules(seen, target := class, max_rules := 4))") <= 4
    model = "genetic_rules(seen, target := 'class', features := ['same', 'none'])"
    assert db.sql(f"SELECT condition, prediction, support FROM model_rules({model})").fetchall() == [("true", "c", 1)]
