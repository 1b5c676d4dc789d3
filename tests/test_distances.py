"""Distances for every type of variable, and silhouettes. The figures said to be R's are from its cluster 2.1.4."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_samples

import rolap

FLOWER = "id := id, ordinal := [soil, preference]"
FLOWER_WITH_GAPS = """(SELECT * REPLACE (
    if(id IN (2, 5), NULL, height) AS height, if(id IN (5, 9), NULL, color) AS color,
    if(id = 1, NULL, tubers) AS tubers, if(id = 4, NULL, soil) AS soil) FROM flower)"""


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def load_classics(db, test_data):
    for name in ("ruspini", "agriculture", "flower"):
        db.sql(
            f"CREATE OR REPLACE TABLE {name} AS FROM read_parquet(?)",
            [str(test_data / "clustering" / f"{name}.parquet")],
        )


def table_of(points, **more):
    return pa.table({f"x{at}": column for at, column in enumerate(points.T)} | more)


def between(db, rows, options=""):
    """The distances of the rows of a VALUES list, whose columns are p, q and so on."""
    names = ", ".join("pqrstu"[: len(db.sql(f"VALUES {rows}").columns)])
    query = f"SELECT distance FROM distances((FROM (VALUES {rows}) t({names})), {options}) ORDER BY a, b"
    return [distance for (distance,) in db.sql(query).fetchall()]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"metric": "euclidean"}),
        ({"metric": "manhattan"}, {"metric": "cityblock"}),
        ({"metric": "chebyshev"}, {"metric": "chebyshev"}),
        ({"p": 3.5}, {"metric": "minkowski", "p": 3.5}),
        ({"weights": {"x1": 4}}, {"metric": "euclidean", "w": [1, 4, 1, 1, 1, 1]}),
        ({"p": 3, "weights": {"x0": 0.5}}, {"metric": "minkowski", "p": 3, "w": [0.5, 1, 1, 1, 1, 1]}),
    ],
)
def test_minkowski_distances_are_scipys(db, ours, theirs):
    points = np.random.default_rng(1).normal(size=(600, 6))
    found = db.mine.distances(table_of(points), **ours).to_arrow_table()
    np.testing.assert_allclose(found["distance"], pdist(points, **theirs))
    np.testing.assert_array_equal([found["a"], found["b"]], np.add(np.triu_indices(600, 1), 1))


@pytest.mark.parametrize(("ours", "theirs"), [(None, "hamming"), ("matching", "hamming"), ("jaccard", "jaccard")])
def test_binary_distances_are_scipys(db, ours, theirs):
    points = np.random.default_rng(2).random((60, 4)) < 0.3
    found = db.mine.distances(table_of(points), metric=ours).to_arrow_table()
    np.testing.assert_allclose(found["distance"], pdist(points, theirs))


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("('a', 'x', 'm'), ('a', 'y', 'n')", "", [2 / 3]),
        ("(1, 5), (2, 5), (9, 7)", "metric := 'matching'", [0.5, 1, 1]),
        ("(1), (2), (9)", "categorical := [p]", [1, 1, 1]),
        ("(1), (2), (90)", "ordinal := [p]", [0.5, 1, 0.5]),
        ("('S'), ('M'), ('XL')", "ordinal := {'p': ['S', 'M', 'L', 'XL']}", [1 / 3, 1, 2 / 3]),
        (
            "('Y', 'N', 'P', 'N'), ('Y', 'N', 'P', 'P'), ('Y', 'Y', 'N', 'N')",
            "metric := 'jaccard'",
            [1 / 3, 2 / 3, 3 / 4],
        ),
        ("(0, 'a'), (0, 'b'), (1, 'b')", "asymmetric_binary := [p]", [1, 1, 0.5]),
        ("(DATE '2026-01-01', 1.5), (DATE '2026-01-04', 5.5)", "", [5]),
        ("(0, 'a'), (3, 'b')", "metric := 'euclidean', weights := {'q': 16}", [5]),
        ("(0, 0), (3, NULL), (NULL, 4), (NULL, NULL)", "", [18**0.5, 32**0.5, None, None, None, None]),
        ("(7, 0.1), (7, 0.1), (7, 0.1)", "standardize := true", [0, 0, 0]),
        ("(1e-200, 1e200), (3e-200, 3e200)", "standardize := true", [8**0.5]),
        ("(0, 0), (1e9, 1e9)", "p := 500", [1e9 * 2 ** (1 / 500)]),
        ("(1)", "", []),
    ],
)
def test_each_type_of_variable(db, rows, options, expected):
    assert between(db, rows, options) == pytest.approx(expected)


def test_an_enum_is_ranked_in_its_own_order(db):
    db.sql("CREATE TYPE level AS ENUM ('low', 'mid', 'high')")
    assert between(db, "('low'::level), ('high'::level), ('mid'::level)", "ordinal := [p]") == [1, 0.5, 0.5]


def test_given_levels_match_by_the_columns_collation(db):
    sizes = "(SELECT unnest(['s', 'L']) COLLATE NOCASE AS size)"
    assert db.sql(f"FROM distances({sizes}, ordinal := {{size: ['S', 'M', 'L']}})").fetchall() == [(1, 2, 1)]


def test_the_students_ages_by_mean_absolute_deviation(db):
    found = between(db, "(17), (17), (18), (20), (23), (26)", "standardize := 'mean_absolute_deviation'")
    assert 1 / found[1] == pytest.approx(2.8889, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "total", "squares", "first"),
    [
        ("ruspini", 198517.423506, 18328040, 10.0498756211),
        ("ruspini, metric := 'gower'", 940.791977177, 402.410367988, 0.0373195156032),
        ("agriculture, exclude := [country], metric := 'gower'", 24.3726750636, 13.1852024277, 0.221480780526),
        (
            "agriculture, exclude := [country], metric := 'manhattan', standardize := 'mean_absolute_deviation'",
            *(186.319994848, 770.935760646, 1.68801229037),
        ),
        ("(SELECT if(id = 2, NULL, x), y FROM agriculture)", 615.69638584, 8503.36, 4.24264068712),
        (f"flower, {FLOWER}", 74.4395833333, 39.3206604314, 0.887540849673),
        (f"flower, {FLOWER}, asymmetric_binary := [tubers]", 77.9935165733, 43.0611520069, 0.887540849673),
        (f"{FLOWER_WITH_GAPS}, {FLOWER}, asymmetric_binary := [tubers]", 77.0576929661, 42.525874732, 0.900980392157),
        (
            f"flower, {FLOWER}, asymmetric_binary := [winters, tubers],"
            " weights := {tubers: 2, color: 3, height: 0.5}",
            *(93.2200701196, 61.1207685648, 0.928867102397),
        ),
    ],
)
def test_distances_are_those_of_rs_daisy(db, test_data, arguments, total, squares, first):
    load_classics(db, test_data)
    query = f"SELECT sum(distance), sum(distance ** 2), first(distance ORDER BY a, b) FROM distances({arguments})"
    assert db.sql(query).fetchall() == [pytest.approx((total, squares, first), rel=1e-10)]


def test_pairs_go_by_their_ids_whatever_the_order_of_the_rows(db):
    db.sql("""CREATE OR REPLACE TABLE t AS
        FROM (VALUES ('c', 1, 'n'), ('a', 2, 'n'), ('b', 4, 'n'), ('d', 9, 's')) t(who, x, g)""")
    pairs = db.sql("FROM distances(t, id := who, partition_by := [g])").fetchall()
    assert pairs == [("n", "a", "b", 2), ("n", "a", "c", 1), ("n", "b", "c", 3)]
    assert db.sql("FROM distances((FROM t LIMIT 0), id := who)").fetchall() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("(FROM range(10001))", "10,000 rows at most"),
        ("t, metric := 'manhattan', p := 3", "p is the order"),
        ("t, p := 0.5", "at least 1"),
        ("t, asymmetric_binary := [x]", "x can't be asymmetric"),
        ("t, asymmetric_binary := [c]", "c can't be asymmetric"),
        ("t, ordinal := {'c': ['red']}", "c holds 'blue'"),
        ("t, ordinal := {'c': [['red']]}", "plain values"),
        ("t, weights := {'c': 1e308}", "weights takes"),
        ("t, ordinal := [x], asymmetric_binary := [x]", "both"),
        ("t, features := [x], weights := {'c': 2}", "not among the features"),
        ("t, id := c", "a different plain value"),
        ("(SELECT x * 1e200 AS x FROM t)", "x holds numbers too large"),
        ("(SELECT (x - 2) * 1e308 AS x FROM t), standardize := 'range'", "x holds numbers too large"),
        ("(SELECT x * 1e-200 AS x FROM t)", "x holds numbers too small"),
    ],
)
def test_what_distances_refuses(db, arguments, message):
    db.sql("CREATE OR REPLACE TABLE t AS FROM (VALUES (1, 'red'), (2, 'blue'), (3, 'red')) t(x, c)")
    with pytest.raises(rolap.Error, match=message):
        db.sql(f"FROM distances({arguments})")


def test_silhouettes_are_scikit_learns(db):
    random = np.random.default_rng(3)
    labels = np.append(random.integers(0, 4, 1500), 9)
    points = random.normal(size=(1501, 3)) + labels[:, None]
    found = db.mine.silhouette(table_of(points, cluster=labels), metric="manhattan").to_arrow_table()
    np.testing.assert_allclose(found["silhouette"], silhouette_samples(points, labels, metric="cityblock"))
    sampled = db.mine.silhouette(table_of(points, cluster=labels), metric="manhattan", sample=150).to_arrow_table()
    assert 0 < np.abs(np.subtract(sampled["silhouette"], found["silhouette"])).mean() < 0.04


def test_silhouettes_with_named_clusters_and_rows_in_none(db):
    db.sql("""CREATE OR REPLACE TABLE t AS
        FROM (VALUES (0, 'a'), (2, 'a'), (5, 'b'), (3, NULL), (NULL, 'b'), (20, 'c')) t(x, team)""")
    scored = db.sql("SELECT silhouette, neighbor FROM silhouette(t, cluster := team)").fetchall()
    assert scored == [(0.6, "b"), (pytest.approx(1 / 3), "b"), (0, "a"), (None, None), (None, None), (0, "b")]
    alone = db.sql("SELECT DISTINCT silhouette FROM silhouette((FROM t WHERE team = 'a'), cluster := team)")
    assert alone.fetchall() == [(None,)]
    with pytest.raises(rolap.Error, match="no column 'cluster'"):
        db.sql("FROM silhouette(t)")


def test_silhouettes_of_many_rows_need_a_sample(db):
    db.sql(
        "CREATE OR REPLACE TABLE t AS SELECT range % 2 AS cluster, range % 2 * 9 + sin(range) AS x FROM range(100001)"
    )
    with pytest.raises(rolap.Error, match="Give sample"):
        db.sql("FROM silhouette(t)")
    query = "SELECT x, silhouette FROM silhouette((FROM t ORDER BY {}), sample := 50) ORDER BY x"
    scored = db.sql(query.format("x")).to_arrow_table()
    assert scored == db.sql(query.format("hash(x)")).to_arrow_table()
    assert math.isclose(np.mean(scored["silhouette"]), 0.91, abs_tol=0.02)
