"""Density, grid and library clusterers, and what holds for them and the hierarchical ones alike."""

import threading
import time

import numpy as np
import pyarrow as pa
import pytest
from sklearn import cluster, datasets, mixture
from sklearn.metrics import adjusted_rand_score as agreement

import rolap
from rolap.mining.clustering import space
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.measure import Measuring
from rolap.mining.clustering.subclusters import subclusters
from rolap.mining.threads import stoppably
from rolap.progress import silent
from tests.test_distances import table_of
from tests.test_hierarchies import by_first_row, column, mixed, rows

CLUSTERERS = ["agnes", "diana", "density_clusters", "grid_clusters", "dbscan", "optics", "birch", "gaussian_mixture"]
CENTRES = [(0, 0), (20, 0), (10, 17)]


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def labels(db, call):
    return column(db, f"SELECT coalesce(cluster, -1) FROM {call}")


@pytest.fixture
def blobs(db):
    points, truth = datasets.make_blobs([120, 100, 80], centers=CENTRES, random_state=0)
    db.register("blobs", table_of(points, id=np.arange(300)))
    return points, truth


@pytest.mark.parametrize("name", CLUSTERERS)
def test_defaults_find_plain_clusters_and_models_place_new_rows(db, blobs, name):
    found = np.array(labels(db, f"{name}(blobs)"))
    assert (found == blobs[1])[found >= 0].all()
    assert (found >= 0).mean() > 0.85
    db.sql(f"CREATE OR REPLACE TABLE model AS FROM cluster_model(blobs, algorithm := '{name}')")
    assert column(db, "SELECT coalesce(prediction, -1) FROM predict(model, blobs)") == found.tolist()
    db.register("fresh", pa.table({"x0": [0.1, 20.1, 10.1, None, 300], "x1": [0.1, 0.1, 17.1, None, 0]}))
    far = None if name in ("grid_clusters", "dbscan", "optics") else 1
    placed = column(db, "SELECT prediction FROM predict(model, fresh)")
    assert placed[:4] == [0, 1, 2, None]
    assert placed[4] == far or (name == "gaussian_mixture" and placed[4] is not None)
    assert np.array(rows(db, "SELECT x0, x1 FROM cluster_centers(model)")) == pytest.approx(np.array(CENTRES), abs=0.6)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_neither_the_order_of_rows_nor_the_threads_matter(db, name):
    lattice = np.random.default_rng(3).integers(0, 12, (150, 2))
    threads = pa.cpu_count()
    for table in (table_of(lattice, id=np.arange(150)), mixed()):
        db.register("t", table)
        expected = rows(db, f"SELECT id, cluster FROM {name}(t) ORDER BY id")
        pa.set_cpu_count(1)
        try:
            assert rows(db, f"SELECT id, cluster FROM {name}((FROM t ORDER BY hash(id))) ORDER BY id") == expected
        finally:
            pa.set_cpu_count(threads)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_mixed_columns_never_put_two_groups_together(db, name):
    db.register("t", mixed())
    found = rows(db, f"SELECT count(DISTINCT plan), count(*) FROM {name}(t) WHERE cluster NOTNULL GROUP BY cluster")
    assert {plans for plans, _ in found} == {1}
    assert sum(size for _, size in found) > 80
    newcomer = "(SELECT 11 AS size, 'unheard of' AS plan, true AS is_new)"
    assert len(rows(db, f"FROM predict(cluster_model(t, algorithm := '{name}'), {newcomer})")) == 1


@pytest.mark.parametrize("name", CLUSTERERS)
@pytest.mark.parametrize("values", [[], [5], [5, 6], [5] * 9, [None, None], [5, None, 5, 5], [0, 1, 2, 1e90]])
def test_tables_with_next_to_nothing(db, name, values):
    db.register("t", pa.table({"x": pa.array(values, pa.float64()), "unknown": pa.nulls(len(values), pa.int32())}))
    for features in ("x", "x, unknown"):
        found = rows(db, f"SELECT x, cluster FROM {name}(t, features := [{features}])")
        assert [x for x, _ in found] == values
        assert all(label is None for x, label in found if x is None)
        assert len(set(found)) == len(set(values))


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("spiral3", "", 1),
        ("chameleon_t4_8k", "", 0.95),
        ("chameleon_t7_10k", "", 0.95),
        ("jain", "", 0.85),
        ("aggregation", "", 0.8),
        ("aggregation", ", eps := 1.5, min_points := 8", 0.98),
    ],
)
def test_dbscan_recovers_the_shapes(db, test_data, name, options, least):
    db.sql("CREATE OR REPLACE TABLE s AS FROM read_parquet(?)", [str(test_data / "clustering" / f"{name}.parquet")])
    assert agreement(column(db, "SELECT class FROM s"), labels(db, f"dbscan(s, features := [x, y]{options})")) >= least


@pytest.mark.parametrize("call", ["dbscan(t)", "agnes(t, linkage := 'single')", "grid_clusters(t, min_rows := 1)"])
def test_rings_are_told_apart(db, call):
    points, truth = datasets.make_circles(800, noise=0.03, factor=0.4, random_state=0)
    db.register("t", table_of(points))
    assert agreement(truth, labels(db, call)) > 0.99


def test_library_clusterers_give_the_librarys_clusters(db, blobs):
    points = blobs[0]
    repeated = np.round(points)
    db.register("repeated", table_of(repeated))
    for metric in ("manhattan", "chebyshev"):
        theirs = cluster.DBSCAN(1, min_samples=25, metric=metric).fit_predict(repeated)
        assert agreement(theirs, labels(db, f"dbscan(repeated, eps := 1, min_points := 25, metric := {metric})")) == 1
    theirs = cluster.Birch(threshold=0.5, n_clusters=3).fit_predict(points)
    assert agreement(theirs, labels(db, "birch(blobs, k := 3, threshold := 0.5)")) == 1
    ordered = np.lexsort(points.T[::-1])
    theirs = cluster.OPTICS(min_samples=5, cluster_method="dbscan", eps=0.5).fit(points[ordered])
    walk = "optics(blobs, min_points := 5, eps := 0.5, details := true)"
    assert agreement(theirs.labels_, np.array(labels(db, walk))[ordered]) == 1
    reaches = column(db, f"SELECT coalesce(reachability, 'inf') FROM {walk} ORDER BY position")
    assert reaches == pytest.approx(theirs.reachability_[theirs.ordering_])


@pytest.mark.parametrize(
    ("features", "p", "eps"), [(1, 2, 0.004), (2, 1, 0.09), (3, 3, 0.2), (9, 2, 1.35), (20, 2, 3.1), (3, 9, 0.18)]
)
def test_dbscan_settles_borders_as_the_library_does(db, features, p, eps):
    points = np.unique(np.random.default_rng(features).normal(size=(2000, features)), axis=0)
    db.register("t", table_of(points))
    theirs = cluster.DBSCAN(eps, min_samples=5, metric="minkowski", p=p).fit_predict(points)
    ours = np.array(labels(db, f"dbscan(t, eps := {eps}, min_points := 5, p := {p})"))
    assert theirs.max() > 0
    assert agreement(theirs, ours) == 1
    assert ((ours < 0) == (theirs < 0)).all()


def test_dbscan_on_many_features_far_from_zero(db):
    points, truth = datasets.make_blobs(300, 20, centers=3, random_state=0)
    db.register("t", table_of(points + 1e9))
    assert agreement(truth, labels(db, "dbscan(t)")) > 0.99
    model = "cluster_model(t, algorithm := dbscan, eps := 9)"
    assert agreement(truth, column(db, f"SELECT prediction FROM predict({model}, t)")) == 1


@pytest.mark.parametrize("far", [0, 1e5, 1e90])
def test_dbscan_on_many_features_finds_neighbours_at_exactly_eps(db, far):
    points = np.unique(np.random.default_rng(0).integers(0, 3, (1500, 12)), axis=0).astype(float)
    theirs = cluster.DBSCAN(2, min_samples=3, algorithm="ball_tree").fit_predict(points)
    db.register("t", table_of(np.column_stack([np.repeat([0, far or 9], len(points)), np.vstack([points, points])])))
    for ours in np.split(np.array(labels(db, "dbscan(t, eps := 2, min_points := 3)")), 2):
        assert agreement(theirs, ours) == 1


def test_optics_walks_as_the_library_does(db):
    points = np.random.default_rng(0).integers(0, 25, (200, 2)).astype(float)
    points = points[np.lexsort(points.T[::-1])]
    db.register("t", table_of(points))
    theirs = cluster.OPTICS(min_samples=4, max_eps=3, metric="manhattan").fit(points)
    walk = "optics(t, min_points := 4, max_eps := 3, metric := manhattan, details := true)"
    found = np.array(rows(db, f"SELECT position, coalesce(reachability, 'inf') FROM {walk}"))
    firsts = np.unique(points, axis=0, return_index=True)[1]
    assert (found == np.c_[np.argsort(theirs.ordering_), theirs.reachability_])[firsts].all()


@pytest.mark.parametrize("branching", [3, 50])
def test_subclusters_are_the_librarys(branching):
    points = np.random.default_rng(0).normal(size=(1200, 3))
    theirs = cluster.Birch(threshold=0.15, branching_factor=branching, n_clusters=None).fit(points).subcluster_centers_
    assert np.allclose(np.sort(subclusters(points, 0.15, branching, silent), axis=0), np.sort(theirs, axis=0))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_a_mixtures_probabilities_are_the_librarys(db, covariance):
    points, _ = datasets.make_blobs([300, 200], centers=[(0, 0), (5, 9)], cluster_std=[1, 2], random_state=0)
    db.register("t", table_of(points * 1e-6))
    theirs = mixture.GaussianMixture(2, covariance_type=covariance, random_state=0).fit(points).predict_proba(points)
    model = f"cluster_model(t, algorithm := 'gaussian_mixture', k := 2, covariance := '{covariance}')"
    assert column(db, f"SELECT probability FROM predict({model}, t)") == pytest.approx(theirs.max(axis=1), abs=0.03)


def test_peaks_are_the_maxima_of_the_kernel_density(db):
    random = np.random.default_rng(0)
    xs = np.concatenate([random.normal(0, 1, 900), random.normal(4, 1, 600), random.normal(9, 0.5, 5)])
    db.register("t", pa.table({"x": xs}))
    line = np.arange(-5, 12, 0.01)
    density = np.exp(-(((line[:, None] - xs) / 0.7) ** 2) / 2).sum(axis=1)
    maxima = line[1:-1][(density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])]
    model = "cluster_model(t, algorithm := 'density_clusters', bandwidth := 0.7{})"
    peaks = column(db, f"SELECT x FROM cluster_centers({model.format('')})")
    assert peaks == pytest.approx(maxima, abs=0.03)
    assert labels(db, "density_clusters(t, bandwidth := 0.7)") == abs(xs[:, None] - peaks).argmin(axis=1).tolist()
    assert column(db, f"SELECT x FROM cluster_centers({model.format(', min_share := 0.01')})") == peaks[:2]


@pytest.mark.parametrize(("features", "count"), [(2, 1), (3, 7), (20, 4)])
def test_density_clusters_count_themselves(db, features, count):
    points, truth = datasets.make_blobs(700, features, centers=count, center_box=(-30, 30), random_state=4)
    db.register("t", table_of(points))
    assert agreement(truth, labels(db, "density_clusters(t)")) > 0.99


@pytest.mark.parametrize("name", ["density_clusters", "birch", "gaussian_mixture"])
def test_rows_past_the_sample_are_placed(db, blobs, monkeypatch, name):
    monkeypatch.setattr(space, "MOST_LEARNED", 150)
    assert labels(db, f"{name}(blobs)") == blobs[1].tolist()


@pytest.mark.parametrize("call", ["density_clusters(t)", "dbscan(t)", "birch(t, k := 3)", "gaussian_mixture(t)"])
def test_defaults_suit_whole_numbers_that_repeat(db, call):
    random = np.random.default_rng(1)
    truth = random.integers(3, size=6000)
    db.register("t", pa.table({"age": 20 + 25 * truth + np.rint(random.normal(0, 1.5, len(truth)))}))
    assert agreement(truth, labels(db, call)) > 0.99


def test_the_first_rows_learned_from_are_a_fair_sample_of_repeated_ones():
    cloud = Cloud.of(pa.table({"x": np.arange(5000) % 5}), Measuring())
    assert len(np.unique(space.Space.of(cloud, 0, silent).learned[:100])) == 5


@pytest.mark.parametrize("name", ["dbscan", "optics"])
@pytest.mark.parametrize(("unit", "options"), [(1e-30, ""), (1e6, ", p := 100")])
def test_neighbourhoods_in_small_units_and_high_powers(db, name, unit, options):
    db.register("t", pa.table({"x": np.append(np.arange(20), np.arange(20) + 1000) * unit}))
    assert labels(db, f"{name}(t{options})") == [0] * 20 + [1] * 20


def test_grid_cells_join_by_faces_only(db):
    cells = [(0, 0)] * 3 + [(1, 0)] * 2 + [(2, 1)] * 2 + [(3, 3)] + [(None, 0)] * 2
    db.register("t", pa.table(list(zip(*cells, strict=True)), ["x", "y"]))
    assert labels(db, "grid_clusters(t, intervals := 4, min_rows := 2)") == [0, 0, 0, 0, 0, 1, 1, -1, 2, 2]
    assert by_first_row(labels(db, "grid_clusters(t, intervals := {x: 4, y: 1}, min_rows := 1)")) == "1111111122"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("dbscan((SELECT range AS x, 'a' AS y FROM range(10001)))", "categories.*dbscan takes at most 10,000"),
        ("dbscan(range(110000), eps := 1e6)", "12,100 million pairs.*smaller eps"),
        ("dbscan(range(9), eps := 'inf'::DOUBLE)", "eps takes number"),
        ("optics(range(50001))", "at most 50,000 rows"),
        ("optics(range(9), eps := 2, max_eps := 1)", "at most max_eps"),
        ("birch(range(99), k := 5, threshold := 1000)", "fewer subclusters than k"),
        ("birch(range(9), metric := 'manhattan')", "straight lines"),
        ("gaussian_mixture(range(3), k := 4)", "more than the number of rows"),
        ("density_clusters(range(9), bandwidth := 1e-200)", "too small"),
        ("grid_clusters((SELECT 1 AS x, 'a' AS y), intervals := {y: 3})", "not a feature that holds numbers"),
    ],
)
def test_mistakes_are_named(db, call, message):
    with pytest.raises(rolap.Error, match=message):
        db.sql(f"FROM {call}")


@pytest.mark.parametrize(
    ("call", "step"),
    [
        ("agnes(range(500))", "Merging"),
        ("diana(range(500))", "Splitting"),
        ("density_clusters(range(500))", "Climbing"),
        ("optics(range(500))", "Ordering"),
        ("dbscan(range(500), eps := 2, min_points := 2)", "Linking"),
        ("birch(range(500))", "Summing"),
        ("gaussian_mixture(range(500), restarts := 1000)", "Fitting"),
    ],
)
def test_long_work_can_be_stopped(db, call, step):
    def stop(now, _):
        if now.startswith(step):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        db.sql(f"FROM {call}", progress=stop)
    assert rows(db, "SELECT 1") == [(1,)]


def test_a_call_that_nobody_waits_for_ends():
    ended = threading.Event()

    def endless():
        try:
            while True:
                time.sleep(0.01)
        finally:
            ended.set()

    with pytest.raises(ZeroDivisionError):
        stoppably(endless, "Waiting", lambda *_: 1 / 0)
    assert ended.wait(30)


def test_a_mixture_in_pieces_is_the_same_on_any_number_of_threads(db, monkeypatch):
    db.register("t", table_of(np.random.default_rng(0).lognormal(size=(600, 2))))
    sql = "SELECT probability FROM predict(cluster_model(t, algorithm := gaussian_mixture, k := 3), t)"
    whole, found = column(db, sql), []
    monkeypatch.setattr("rolap.mining.clustering.mixtures._PIECE", 70)
    for threads in (1, 3):
        monkeypatch.setattr(pa, "cpu_count", lambda threads=threads: threads)
        found.append(column(db, sql))
    assert found[0] == found[1] == pytest.approx(whole)
