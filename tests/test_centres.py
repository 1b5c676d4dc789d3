"""k-means, k-medoids and cluster models. The figures said to be R's are from its cluster 2.1.4."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import rolap
from rolap.cli import grocery
from rolap.mining.clustering.cloud import NOISE, Anchors, Cloud
from rolap.mining.clustering.measure import Measuring
from rolap.mining.clustering.models import model_of
from rolap.mining.clustering.placement import predictor
from rolap.mining.model import Model
from rolap.progress import silent
from tests.sqltext import statements
from tests.test_distances import FLOWER, FLOWER_WITH_GAPS, load_classics, table_of

EIGHT = """(FROM (VALUES ('A1', 2, 10), ('A2', 2, 5), ('A3', 8, 4), ('B1', 5, 8), ('B2', 7, 5), ('B3', 6, 4),
    ('C1', 1, 2), ('C2', 4, 9)) t(name, x, y)), id := name"""
CLUSTERERS = ["kmeans", "kmedoids", "kmedoids, method := 'clara', sample_size := 300", "kmedoids, method := 'clarans'"]


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def call(clusterer, table, options):
    name, comma, own = clusterer.partition(",")
    return f"{name}({table}, {options}{comma}{own})"


def rows(db, sql):
    return db.sql(sql).fetchall()


def labels_of(result):
    return result.to_arrow_table()["cluster"].to_numpy()


def inertia(points, labels):
    return sum(points[labels == label].var(axis=0).sum() * np.sum(labels == label) for label in set(labels))


def medoids_of(db, points, **options):
    model = db.mine.cluster_model(table_of(points, n=np.arange(len(points))), algorithm="kmedoids", id="n", **options)
    return db.mine.cluster_centers(model).to_arrow_table()["n"].to_pylist()


def test_the_students_by_age(db):
    db.sql("""CREATE OR REPLACE TABLE students AS
              FROM (VALUES (17, 3.9), (17, 3.5), (18, 3.1), (20, 3.0), (23, 3.5), (26, 2.6)) t(age, gpa)""")
    options = "features := ['age'], k := 2, init := [17, 20]"
    assert rows(db, f"SELECT cluster FROM kmeans(students, {options})") == [(0,)] * 4 + [(1,)] * 2
    assert rows(db, f"FROM cluster_centers(cluster_model(students, {options}))") == [(0, 4, 18), (1, 2, 24.5)]


def test_the_eight_points(db):
    arguments = f"{EIGHT}, metric := 'manhattan', init := [[2, 10], [5, 8], [1, 2]]"
    after_one = rows(db, f"SELECT x, y FROM cluster_centers(cluster_model({arguments}, max_iterations := 1))")
    assert after_one == [(2, 10), (6, 6), (1.5, 3.5)]
    groups = rows(db, f"SELECT list(name ORDER BY name) FROM kmeans({arguments}) GROUP BY cluster ORDER BY cluster")
    assert groups == [(["A1", "B1", "C2"],), (["A3", "B2", "B3"],), (["A2", "C1"],)]


@pytest.mark.parametrize("method", ["pam", "clara", "clarans"])
def test_the_eight_points_best_medoids_cost_13(db, method):
    arguments = f"{EIGHT}, metric := 'manhattan', k := 3, method := '{method}'"
    cost = f"""SELECT sum(abs(p.x - m.x) + abs(p.y - m.y)) FROM kmedoids({arguments}) p
               JOIN cluster_centers(cluster_model({arguments}, algorithm := 'kmedoids')) m USING (cluster)"""
    assert rows(db, cost) == [(13,)]


def test_kmeans_assigns_by_its_metric(db):
    db.sql("CREATE OR REPLACE TABLE t AS FROM (VALUES (0, 0), (3, 3), (5, 0)) t(x, y)")
    query = "SELECT cluster FROM kmeans(t, init := [{{x: 3, y: 3}}, {{y: 0, x: 5}}], metric := '{}') WHERE x = 0"
    assert [rows(db, query.format(metric)) for metric in ("euclidean", "manhattan")] == [[(0,)], [(1,)]]


def test_kmeans_from_given_centres_is_scikit_learns(db):
    points = np.random.default_rng(1).random((3000, 7))
    theirs = KMeans(6, init=points[:6], n_init=1, tol=0).fit(points)
    np.testing.assert_array_equal(labels_of(db.mine.kmeans(table_of(points), init=points[:6])), theirs.labels_)


def test_an_emptied_cluster_starts_again(db):
    found = rows(db, "SELECT cluster FROM kmeans((VALUES (1), (2), (10), (11), (30)), init := [0, 500, 900])")
    assert found == [(0,), (0,), (2,), (2,), (1,)]


def test_a_large_tables_sample_misses_neither_rare_rows_nor_repeated_ones(db):
    random = np.random.default_rng(2)
    points = np.concatenate([random.normal(size=(150_000, 2)), [[1e4, 0], [1e4, 1]], np.full((50_000, 2), 9.0)])
    assert np.bincount(labels_of(db.mine.kmeans(table_of(points), k=3))).tolist() == [150_000, 50_000, 2]
    few = table_of(random.choice([1.0, 2, 10, 11, 20], (100_000, 1)))
    for found in (db.mine.kmeans(few, k=5), db.mine.kmedoids(few, k=5, method="clara")):
        assert len(set(labels_of(found))) == 5


@pytest.mark.parametrize("method", ["clara", "clarans"])
def test_rare_rows_that_samples_miss_still_make_k_clusters(db, method):
    table = pa.table({"x": np.append(np.zeros(20_000), [5, 9, 9])})
    found = db.mine.kmedoids(table, k=3, method=method, sample_size=10)
    assert np.bincount(labels_of(found)).tolist() == [20_000, 2, 1]


def test_kmeans_is_as_good_as_scikit_learns_on_data_with_long_tails(db):
    points = np.random.default_rng(0).standard_t(2, (110_000, 3))
    ours = inertia(points, labels_of(db.mine.kmeans(table_of(points), k=8)))
    assert ours < 1.01 * KMeans(8, random_state=0).fit(points).inertia_


@pytest.mark.parametrize(
    ("arguments", "k", "medoids", "silhouette"),
    [
        ("ruspini", 2, [17, 42], 0.582726420815),
        ("ruspini", 3, [17, 32, 52], 0.632704714035),
        ("ruspini", 4, [10, 32, 52, 70], 0.737656990881),
        ("ruspini", 5, [10, 32, 47, 52, 70], 0.713478829304),
        ("ruspini", 6, [6, 16, 32, 47, 52, 70], 0.599352850375),
        ("agriculture, exclude := [country]", 2, [3, 11], 0.631405775604),
        (f"flower, {FLOWER}", 3, [6, 12, 17], 0.206725559037),
        (f"flower, {FLOWER}, asymmetric_binary := [tubers]", 2, [8, 14], 0.123138836031),
        (f"flower, {FLOWER}, asymmetric_binary := [tubers]", 3, [6, 12, 17], 0.199422963705),
        (f"flower, {FLOWER}, asymmetric_binary := [tubers]", 5, [6, 8, 9, 12, 17], 0.236092004627),
        (f"{FLOWER_WITH_GAPS}, {FLOWER}, asymmetric_binary := [tubers]", 3, [1, 12, 17], 0.210071304139),
    ],
)
def test_pam_is_rs(db, test_data, arguments, k, medoids, silhouette):
    load_classics(db, test_data)
    model = f"cluster_model({arguments}, algorithm := 'kmedoids', k := {k})"
    assert rows(db, f"SELECT list(id ORDER BY id) FROM cluster_centers({model})") == [(medoids,)]
    options = arguments.removeprefix(FLOWER_WITH_GAPS).lstrip("abcdefghijklmnopqrstuvwxyz")
    width = f"SELECT avg(silhouette) FROM silhouette(kmedoids({arguments}, k := {k}){options})"
    assert rows(db, width) == [(pytest.approx(silhouette),)]


def textbook_pam(matrix, k):
    def cost(medoids):
        return matrix[medoids].min(axis=0).sum()

    medoids, everyone = [], range(len(matrix))
    for _ in range(k):
        medoids = min(([*medoids, new] for new in everyone), key=cost)
    while True:
        best = min(([*kept, new] for kept in combinations(medoids, k - 1) for new in everyone), key=cost)
        if cost(best) >= cost(medoids) - 1e-9:
            return medoids
        medoids = best


@pytest.mark.parametrize(("count", "k", "axes"), [(40, 1, 2), (150, 7, 2), (600, 4, 3), (200, 5, 30)])
def test_pam_makes_the_textbooks_choices(db, count, k, axes):
    points = np.random.default_rng(count).normal(size=(count, axes))
    assert sorted(medoids_of(db, points, k=k)) == sorted(textbook_pam(cdist(points, points), k))


@pytest.mark.parametrize("seed", range(4))
def test_wild_values_do_not_drown_the_others(db, seed):
    points = np.random.default_rng(seed).normal(size=(200, 2))
    *tame, wild = medoids_of(db, np.append(points, [[1e18, 0], [1e18, 1]], axis=0), k=5)
    matrix = cdist(points, points)
    best = min(matrix[[*kept, new]].min(axis=0).sum() for kept in combinations(tame, 3) for new in range(200))
    assert wild >= 200
    assert matrix[tame].min(axis=0).sum() == pytest.approx(best)


@pytest.mark.parametrize("method", ["clara", "clarans"])
def test_the_sampling_methods_come_near_pam(db, method):
    points = np.random.default_rng(5).lognormal(sigma=0.5, size=(3000, 3))
    ours, pams = (cdist(points, points[medoids_of(db, points, k=6, method=m)]).min(1).sum() for m in (method, "pam"))
    assert ours < 1.02 * pams


@pytest.mark.parametrize(
    ("clusterer", "count"), [*((clusterer, 1200) for clusterer in CLUSTERERS), ("kmeans, restarts := 1", 101_000)]
)
@pytest.mark.parametrize("columns", ["x, y", "x, nullif(n, 3) AS n, c", "n, c"])
def test_clusters_depend_on_neither_row_order_nor_threads(db, clusterer, count, columns):
    db.sql(f"""CREATE OR REPLACE TABLE t AS
        SELECT range AS id, sin(range) AS x, cos(range ** 2) AS y, hash(range) % 7 AS n,
               chr(97 + (hash(-range) % 3)::INT) AS c FROM range({count})""")

    def clusters(order, threads):
        before, table = pa.cpu_count(), f"(SELECT id, {columns} FROM t ORDER BY {order})"
        pa.set_cpu_count(threads)
        try:
            return labels_of(db.sql(f"FROM {call(clusterer, table, 'k := 4')} ORDER BY id"))
        finally:
            pa.set_cpu_count(before)

    np.testing.assert_array_equal(found := clusters("id", 1), clusters("hash(id, 1)", 3))
    assert (np.diff(np.bincount(found)) <= 0).all()


@pytest.mark.parametrize(
    ("table", "k", "expected"),
    [
        ("(SELECT 1 AS x LIMIT 0)", 2, []),
        ("(SELECT 1 AS x)", 1, [0]),
        ("(VALUES (5), (5), (5), (1))", 3, [0, 0, 0, 1]),
        ("(VALUES (NULL::INT), (NULL))", 2, [None, None]),
        ("(VALUES (9, NULL, 7), (1, NULL, 7), (NULL, NULL, NULL), (2, NULL, 7))", 2, [1, 0, None, 0]),
        ("(VALUES (1, NULL), (1, NULL), (NULL, 'a'), (NULL, 'b'))", 3, [0, 0, 1, 2]),
        ("(VALUES ('b', true), ('a', false), ('a', false), ('b', true))", 2, [1, 0, 0, 1]),
    ],
)
def test_awkward_tables(db, table, k, expected):
    for clusterer in CLUSTERERS:
        found = db.sql(f"FROM {call(clusterer, table, f'k := {k}')}").to_arrow_table()["cluster"]
        assert found.to_pylist() == expected, clusterer


@pytest.mark.parametrize(
    ("algorithm", "x", "y"),
    [
        ("kmedoids", [1, None, 2, 3, None, 2, 0], [0, 0, None, 0, 0, 0, 1]),
        ("diana", [3, 1, 1, 1, None, 0, 3], [2, None, 3, 0, 0, 3, None]),
    ],
)
def test_a_row_keeps_its_cluster_though_nulls_put_it_at_no_distance_from_another(db, algorithm, x, y):
    table = pa.table({"x": x, "y": y})
    placed = db.mine.predict(db.mine.cluster_model(table, algorithm=algorithm, k=2), table).to_arrow_table()
    np.testing.assert_array_equal(placed["prediction"], labels_of(getattr(db.mine, algorithm)(table, k=2)))


@pytest.mark.parametrize("order", ["id", "id DESC", "hash(id)"])
def test_of_equal_rows_the_first_by_id_is_the_medoid(db, order):
    table = f"(SELECT range AS id, range // 20 AS x, NULL AS y FROM range(30) ORDER BY {order})"
    centres = f"SELECT id FROM cluster_centers(cluster_model({table}, algorithm := 'kmedoids', k := 2))"
    assert rows(db, centres) == [(0,), (20,)]


@pytest.fixture
def typed(db):
    db.sql("""CREATE OR REPLACE TABLE t AS SELECT
        range AS id, (range // 3 * 100 + range)::INT AS n, (range // 3 * 5 + 0.25)::DECIMAL(5, 2) AS price,
        DATE '2026-01-01' + (range // 3 * 100 + range)::INT AS day, TIMESTAMP '2026-01-01' + to_hours(range) AS moment,
        TIME '08:00' + to_hours(range) AS clock, to_minutes(range) AS wait, range < 3 AS flag,
        if(range < 3, 'S', 'L')::ENUM('S', 'L') AS size, range // 3 + 1 AS stars, if(range < 3, NULL, 'x') AS note
        FROM range(6)""")
    return db


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids"])
def test_centres_are_in_the_columns_own_units_and_types(typed, algorithm):
    options = f"algorithm := '{algorithm}', k := 2, id := id, ordinal := [stars, size], asymmetric_binary := [flag]"
    centres = typed.sql(f"FROM cluster_centers(cluster_model(t, {options}, weights := {{n: 3}}))")
    found = dict(zip(centres.columns, centres.fetchall()[0], strict=True))
    assert found == {"cluster": 0, "cluster_size": 3} | ({"id": 1} if algorithm == "kmedoids" else {}) | {
        "n": pytest.approx(1),
        "price": Decimal("0.25"),
        "day": date(2026, 1, 2),
        "moment": datetime(2026, 1, 1, 1),
        "clock": time(9),
        "wait": timedelta(minutes=1),
        "flag": True,
        "size": "S",
        "stars": 1,
        "note": None,
    }
    assert centres.types[-8:] == typed.sql("FROM t").types[-8:]


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedoids"])
def test_a_stored_model_places_new_rows_by_the_old_scale(db, algorithm, tmp_path):
    db.sql("""CREATE OR REPLACE TABLE t AS SELECT range % 2 AS shop, 20 + range % 3 * 20 + sin(range) AS age,
              1e4 * cos(range) AS income, ['a', 'b', 'c'][range % 3 + 1] AS plan FROM range(300)""")
    options = "k := 3, partition_by := [shop]"
    db.sql(f"COPY (FROM cluster_model(t, algorithm := '{algorithm}', {options})) TO '{tmp_path}/model.parquet'")
    db.sql(f"CREATE OR REPLACE TABLE model AS FROM '{tmp_path}/model.parquet'")
    placed = f"FROM predict(model, {algorithm}(t, {options}), partition_by := [shop])"
    assert rows(db, f"SELECT bool_and(prediction = cluster), min(probability) {placed}") == [(True, 1)]
    new = "(FROM (VALUES (61, 0, 'new'), (NULL, NULL, 'b'), (NULL, NULL, NULL)) t(AGE, income, plan))"
    found = f"""SELECT c.plan FROM predict((FROM model WHERE shop = 0), {new}) p
                LEFT JOIN cluster_centers((FROM model WHERE shop = 0)) c ON prediction = cluster ORDER BY p.plan DESC"""
    assert rows(db, found) == [("c",), ("b",), (None,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("kmeans(t)", "needs the option k"),
        ("kmeans(t, k := 4)", "more than the number of rows"),
        ("kmeans(t, k := 0)", "at least 1"),
        ("kmeans(t, k := 3, init := [[1, 1]])", "must give 3 centres"),
        ("kmeans(t, init := [1, 2])", "for each feature: x, y"),
        ("kmeans(t, init := [[1, 2], [3]])", "for each feature: x, y"),
        ("kmeans(t, init := [['a', 'b']])", "right type"),
        ("kmeans(t, init := [[1, NULL]])", "right type"),
        ("kmeans(t, init := [{x: 1}])", "no column 'y'"),
        ("kmeans(kmeans(t, k := 2), k := 2)", "prefix"),
        ("kmedoids((FROM range(50001)), k := 2)", "50,000 rows at most.*clara"),
        ("kmedoids((FROM range(1000001)), k := 2, method := 'clarans')", "1,000,000 rows at most.*clara"),
        ("kmedoids(t, k := 2, samples := 3)", "PAM takes no samples"),
        ("kmedoids(t, k := 2, method := 'clara', sample_size := 2)", "more than k"),
        ("cluster_model(t, algorithm := 'kmean', k := 2)", "Did you mean.*kmeans"),
        ("cluster_model(t, k := 2, metod := 'pam')", "kmeans has no option 'metod'"),
        ("cluster_model((FROM t LIMIT 0), k := 2)", "no rows"),
        ("cluster_centers(t)", "not a model"),
        ("predict(cluster_model(t, k := 2), (SELECT x FROM t))", "no column 'y'"),
    ],
)
def test_what_is_refused(db, query, message):
    db.sql("CREATE OR REPLACE TABLE t AS FROM (VALUES (1, 1), (2, 4), (3, 9)) t(x, y)")
    with pytest.raises(rolap.Error, match=message):
        db.sql(f"FROM {query}").fetchall()


def test_many_anchors_are_searched_as_few_are():
    random = np.random.default_rng(6)
    cloud = Cloud.of(table_of(random.random((3000, 2))), Measuring(metric="manhattan"))
    labels = np.where(cloud.points[:, 0] < 0.1, NOISE, cloud.points[:, 1] < 0.3)
    found = cloud.clustered(labels, anchors=Anchors(cloud.points, labels, reach=0.01))
    new = np.append(random.random((500, 2)), [[np.nan, cloud.points[labels == 1][0, 1]]], axis=0)
    scores = predictor(Model.of_table(model_of("kmeans", {}, found, silent)))(list(new.T)).scores
    gaps = cdist(new[:-1], cloud.points, "cityblock")
    expected = [*np.where(gaps.min(axis=1) <= 0.01, labels[gaps.argmin(axis=1)], NOISE), 1]
    np.testing.assert_array_equal(scores, np.equal.outer(expected, [0, 1]))


def test_the_segmentation_finds_the_types_that_the_generator_planted(db):
    grocery.generate(db.sql, 30_000)
    script = (Path(__file__).parents[1] / "sql" / "mining" / "customer_segments.sql").read_text()
    _, widths, _, _, types, favourites, _, placed = (rows(db, statement) for statement in statements(script))
    assert max(widths, key=lambda row: row[1])[0] == 4
    assert [count for *_, count in types] == [60, 60, 40, 40]
    segments = {cluster: segment for cluster, segment, _ in types}
    assert {segments[cluster]: set(categories) for cluster, categories in favourites} == {
        "Student": {"Snacks", "Frozen", "Beverages"},
        "Professional": {"Deli", "Seafood", "Beer & Wine"},
        "Family": {"Dairy", "Meat", "Household"},
        "Retiree": {"Bakery", "Produce", "Pantry"},
    }
    assert [segments[cluster] for _, cluster in placed] == ["Professional", "Student", "Family", "Retiree"]
