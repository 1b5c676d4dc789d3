"""knn, kernel_density, lazy_rules and semi_naive_bayes, each against its definition worked out by brute force."""

import json
import math
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

import rolap

CLASSIFIERS = ["knn", "kernel_density", "lazy_rules", "semi_naive_bayes"]
ORDINARY = {"euclidean": "euclidean", "manhattan": "cityblock", "chebyshev": "chebyshev"}
METRICS = [*ORDINARY, "hobbit", "exponential_hobbit", "interval"]
VARIANTS = [
    *((name, {}) for name in CLASSIFIERS),
    ("knn", {"metric": "hobbit"}),
    ("knn", {"metric": "exponential_hobbit", "standardize": False}),
    ("kernel_density", {"metric": "interval", "kernel": "step"}),
]


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def train(db, name, table, **options):
    return getattr(db.mine, name)(table, target="y", **options).to_arrow_table()


def shares(db, model, table):
    maps = db.mine.predict(model, table).to_arrow_table()["probabilities"].to_pylist()
    return np.array([[share for _, share in row] for row in maps])


def table_of(points, labels=None):
    columns = {f"x{at}": column for at, column in enumerate(points.T)}
    return pa.table(columns if labels is None else columns | {"y": labels})


def shares_of(votes, labels):
    sums = votes.astype(float) @ (labels[:, None] == np.unique(labels))
    return sums / sums.sum(axis=1, keepdims=True)


def distances(queries, points, metric):
    if metric in ORDINARY:
        return cdist(queries, points, ORDINARY[metric])
    gaps = abs(queries[:, None] - points) if metric == "interval" else queries[:, None] ^ points
    exponential = 2 ** np.frexp(gaps)[1] // 2
    return np.sqrt((exponential**2).sum(axis=2)) if metric == "exponential_hobbit" else exponential.max(axis=2)


def raw_table(rows, seed):
    random = np.random.default_rng(seed)
    size, day, colour = random.lognormal(size=rows), random.integers(0, 900, rows), random.integers(0, 3, rows)
    return pa.table(
        {
            "size": pa.array(size, mask=random.random(rows) < 0.1),
            "order": pa.array(day.astype(np.int32)).cast(pa.date32()),
            "it's": pa.array(np.array(["red", "o'range", "blue"])[colour], mask=random.random(rows) < 0.05),
            "flag": random.random(rows) < 0.5,
            "same": np.full(rows, 0.1),
            "nothing": pa.nulls(rows, pa.float64()),
            "y": np.where(colour == 0, "a", np.where((size > 1) & (day > 300), "b", "c")),
        }
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("k", "rows", "top"), [(1, 9000, 3000), (7, 700, 12), (500, 90, 300)])
def test_every_row_as_near_as_the_kth_votes(db, metric, k, rows, top):
    random = np.random.default_rng(k)
    points, queries = random.integers(0, top, (rows, 3)), random.integers(0, top + 3, (150, 3))
    labels = random.integers(0, 3, rows)
    model = train(db, "knn", table_of(points, labels), k=k, metric=metric, standardize=False)
    apart = distances(queries, points, metric)
    radii = np.sort(apart)[:, min(k, rows) - 1, None]
    assert shares(db, model, table_of(queries)) == pytest.approx(shares_of(apart <= radii, labels))


@pytest.mark.parametrize("metric", ORDINARY)
def test_one_neighbour_is_the_nearest_in_standard_deviations(db, metric):
    points, queries = np.split(np.random.default_rng(0).lognormal(size=(1000, 6)) * 10.0 ** np.arange(-2, 4), [900])
    model = train(db, "knn", table_of(points, np.arange(900)), k=1, metric=metric)
    nearest = distances(queries / points.std(axis=0), points / points.std(axis=0), metric).argmin(axis=1)
    assert db.mine.predict(model, table_of(queries)).to_arrow_table()["prediction"].to_pylist() == nearest.tolist()


@pytest.mark.parametrize(("metric", "expected"), [("hobbit", "low"), ("interval", "high"), ("euclidean", "high")])
def test_127_is_far_from_128_only_in_hobbit_distance(db, metric, expected):
    model = train(db, "knn", pa.table({"x": [64, 128], "y": ["low", "high"]}), k=1, metric=metric, standardize=False)
    assert db.mine.predict(model, pa.table({"x": [127]})).fetchall()[0][1] == expected


@pytest.mark.parametrize("metric", METRICS)
def test_different_categories_are_one_apart(db, metric):
    known = pa.table({"x": [0, 0, 2, 1], "c": ["p", "z", "a", "a"], "y": [1, 2, 3, 4]})
    model = train(db, "knn", known, k=1, metric=metric, standardize=False)
    assert shares(db, model, pa.table({"x": [0], "c": ["a"]}))[0] == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hobbit"])
@pytest.mark.parametrize(("kernel", "bandwidth"), [("gaussian", 3), ("gaussian", 200), ("step", 4)])
def test_density_is_the_sum_of_the_kernel(db, metric, kernel, bandwidth):
    random = np.random.default_rng(1)
    points, queries, labels = random.integers(0, 90, (5000, 2)), random.integers(0, 120, (140, 2)), np.arange(5000) % 3
    options = {"kernel": kernel, "bandwidth": bandwidth, "metric": metric, "standardize": False}
    model = train(db, "kernel_density", table_of(points, labels), **options)
    apart = distances(queries, points, metric)
    if kernel == "step":
        votes = apart <= apart.min(axis=1, keepdims=True).clip(min=bandwidth)
    else:
        votes = np.exp(-((apart / bandwidth) ** 2) / 2)
    assert shares(db, model, table_of(queries)) == pytest.approx(shares_of(votes, labels), abs=1e-4)


@pytest.mark.parametrize(("name", "option"), [("knn", "k"), ("kernel_density", "bandwidth")])
def test_noisier_classes_get_a_wider_vote(db, name, option):
    random = np.random.default_rng(2)
    points = random.random((500, 2))
    clean = points[:, 0] > points[:, 1]
    models = [train(db, name, table_of(points, labels)) for labels in (clean, clean ^ (random.random(500) < 0.3))]
    narrow, wide = (json.loads(model["options"][0].as_py())[option] for model in models)
    assert wide > 2 * narrow


def information(labels):
    return math.lgamma(len(labels) + 1) - sum(math.lgamma(count + 1) for count in np.bincount(labels))


def path_end(tests, labels, first, min_gain):
    def gain(rows, test):
        return information(labels[rows]) - information(labels[rows & test]) - information(labels[rows & ~test])

    rows = np.ones(len(labels), bool)
    test = sorted(tests, key=lambda test: -gain(rows, test))[first]
    while True:
        rows &= test
        test = max(tests, key=lambda test: gain(rows, test))
        if gain(rows, test) <= min_gain:
            return np.bincount(labels[rows], minlength=3)


def test_each_path_takes_the_best_exact_gain_and_they_vote(db):
    random = np.random.default_rng(3)
    points = random.integers(0, 2, (3000, 7))
    labels = ((points @ [5, 4, 3, 2, 2, 1, 1] + random.normal(0, 2, 3000)) // 7).clip(0, 2).astype(int)
    model = train(db, "lazy_rules", table_of(points.astype(str), labels), paths=4, min_gain=3)
    prior = np.bincount(labels) / len(labels)
    for query, found in zip(points, shares(db, model, table_of(points[:20].astype(str))), strict=False):
        ends = np.array([path_end(list((points == query).T), labels, first, 3) for first in range(4)])
        odds = (ends + prior).prod(axis=0) ** (1 / 4)
        assert found == pytest.approx(odds / odds.sum())


def test_a_reason_is_sql_that_holds_for_the_row_and_for_its_class(db):
    db.register("known", raw_table(900, 1))
    db.register("asked", raw_table(60, 2))
    predicted = db.sql("SELECT prediction, reason FROM predict(lazy_rules(known, target := 'y'), asked)").fetchall()
    assert len({reason for _, reason in predicted}) > 10
    for at, (prediction, reason) in enumerate(predicted):
        checks = f"SELECT (SELECT {reason} FROM asked LIMIT 1 OFFSET {at}), (SELECT mode(y) FROM known WHERE {reason})"
        assert db.sql(checks).fetchall() == [(True, prediction)]


def semi_naive_shares(kernels, labels, threshold, rounds, anticorrelation):
    prior = np.bincount(labels) / len(labels)

    def smoothed(kernel, plainer, rows):
        return (np.bincount(labels[kernel], minlength=len(prior)) + rows * plainer) / (kernel.sum() + rows)

    def correlation(pair):
        one, other = (attributes[at][0] for at in pair)
        found = len(labels) * (one & other).sum() / max(one.sum() * other.sum(), 1) - 1
        return abs(found) if anticorrelation else found

    attributes = [(kernel, smoothed(kernel, prior, 1)) for kernel in kernels]
    for _ in range(rounds):
        free, joined = set(range(len(attributes))), []
        for pair in sorted(combinations(free, 2), key=correlation, reverse=True):
            if free >= set(pair) and correlation(pair) > threshold:
                (one, its), (other, others) = (attributes[at] for at in pair)
                naive = its * others / prior
                joined.append((one & other, smoothed(one & other, naive / naive.sum(), 3)))
                free -= set(pair)
        attributes = joined + [attributes[at] for at in free]
    odds = prior * np.prod([share / prior for _, share in attributes], axis=0)
    return odds / odds.sum()


@pytest.mark.parametrize("options", [(math.inf, 1, False), (1, 1, False), (0.3, 2, False), (0.05, 3, True)])
def test_attributes_correlated_at_the_row_are_joined(db, options):
    random = np.random.default_rng(4)
    points = (random.normal(size=(2000, 3)) @ random.normal(size=(3, 19)) + random.normal(size=(2000, 19))).round()
    labels = (points[:, 0] * points[:, 1] > 0).astype(int) + (points[:, 2] > 1)
    named = dict(zip(["threshold", "rounds", "anticorrelation"], options, strict=True))
    model = train(db, "semi_naive_bayes", table_of(points, labels), bandwidth=0.2, **named)
    ranks = rankdata(points, axis=0)
    expected = [semi_naive_shares((abs(ranks - own) <= 400).T, labels, *options) for own in ranks[:12]]
    assert shares(db, model, table_of(points[:12])) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_raw_tables_work_whatever_the_order_and_the_threads(db, name, options):
    known, asked, threads = raw_table(600, 1), raw_table(300, 2), pa.cpu_count()
    model = train(db, name, known, **options)
    found = shares(db, model, asked)
    right = np.array(["a", "b", "c"])[found.argmax(axis=1)] == asked["y"].to_numpy()
    assert right.mean() > (0.5 if options else 0.85)
    pa.set_cpu_count(1)
    try:
        assert train(db, name, known[::-1], **options) == model
        assert (shares(db, model, asked[::-1])[::-1] == found).all()
    finally:
        pa.set_cpu_count(threads)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@pytest.mark.parametrize("known", [[1.0, 2.0], [5.0, 5.0], [None, None], [-1.7e308, 1.7e308], [0.0, 5e-324]])
def test_two_rows_are_enough_and_any_row_gets_an_answer(db, name, options, known):
    model = train(db, name, pa.table({"x": pa.array(known, pa.float64()), "c": ["p", "p"], "y": [0, 1]}), **options)
    asked = pa.table({"x": [1.0, None, 1.7e308, -1e30], "c": ["p", "new", None, "new"]})
    assert shares(db, model, asked).sum(axis=1) == pytest.approx(np.ones(4))
    assert db.mine.predict(model, asked[:0]).fetchall() == []


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_class_weights_multiply_the_votes(db, name):
    known, asked = raw_table(200, 1), raw_table(30, 2)
    odds = shares(db, train(db, name, known), asked) * [1, 5, 1]
    weighted = shares(db, train(db, name, known, class_weight={"b": 5}), asked)
    assert weighted == pytest.approx(odds / odds.sum(axis=1, keepdims=True))


def test_too_many_features_to_compare_in_pairs_are_refused(db):
    with pytest.raises(rolap.Error, match="at most 1,000"):
        train(db, "semi_naive_bayes", table_of(np.zeros((2, 1001)), [0, 1]))


def test_the_enrolment_example(db):
    assert db.sql((Path(__file__).parents[1] / "sql/mining/enrolment.sql").read_text()).fetchall() == [
        ("Esi", "Databases", "A"),
        ("Esi", "Genetics", "B"),
        ("Farid", "Cells", "C"),
        ("Farid", "Programming", "D"),
    ]


def test_lazy_rules_on_adult(db, test_data):
    known, asked = (f"(FROM '{test_data}/uci/adult_{part}.parquet')" for part in ("train", "test"))
    errors = f"SELECT avg((prediction <> income)::INT) FROM predict(lazy_rules({known}, target := 'income'), {asked})"
    assert db.sql(errors).fetchall()[0][0] < 0.1493


@pytest.mark.parametrize(("data_set", "most"), [("kr_vs_kp", 0.01), ("mushroom", 0)])
def test_lazy_rules_in_ten_folds(db, test_data, data_set, most):
    folds = f"cross_validate((FROM '{test_data}/uci/{data_set}.parquet'), target := 'class', algorithm := 'lazy_rules')"
    assert db.sql(f"SELECT 1 - value FROM {folds} WHERE metric = 'accuracy'").fetchall()[0][0] <= most
