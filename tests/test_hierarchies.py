"""AGNES, DIANA, and dendrograms with their cuts. The figures said to be R's are from its cluster 2.1.4."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.cluster import hierarchy

import rolap
from tests.test_distances import FLOWER, load_classics, table_of

STUDENTS = """(FROM (VALUES ('a', 17, 3.9), ('b', 17, 3.5), ('c', 18, 3.1), ('d', 20, 3.0), ('e', 23, 3.5),
    ('f', 26, 2.6)) t(name, age, gpa)), id := name, features := [age]"""
STUDENT_TREE = f"dendrogram({STUDENTS}, linkage := 'centroid')"
LINKAGES = ["single", "complete", "average", "centroid", "ward"]
METHODS = ["agnes", "diana", "density"]


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def rows(db, sql):
    return db.sql(sql).fetchall()


def column(db, sql):
    return [value for (value,) in rows(db, sql)]


def by_first_row(labels):
    """Clusters numbered from 1 as they first appear, as R does it."""
    order = list(dict.fromkeys(labels))
    return "".join(str(order.index(label) + 1) for label in labels)


def mixed(count=120, seed=0):
    """Three groups in numbers, text and booleans, with NULLs, equal rows, and many equal distances."""
    random = np.random.default_rng(seed)
    group = np.arange(count) % 3
    size = pa.array(group * 10 + random.integers(0, 4, count), mask=random.random(count) < 0.05)
    plan = np.array(["basic", "plus", "max"])[group]
    return pa.table({"id": np.arange(count), "size": size, "plan": plan, "is_new": group == 1})


def test_the_students_merge_as_in_the_worked_example(db):
    heights = column(db, f"SELECT height FROM {STUDENT_TREE} WHERE size > 1 ORDER BY node")
    assert heights == pytest.approx([0, 1, 2.667, 3, 6.5], abs=1e-3)
    assert rows(db, f"SELECT node, parent, size, name FROM {STUDENT_TREE} WHERE node IN (0, 5, 8, 10)") == [
        (0, 6, 1, "a"),
        (5, 9, 1, "f"),
        (8, 10, 4, None),
        (10, None, 6, None),
    ]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_linkages_are_scipys_also_with_equal_rows(db, linkage):
    random = np.random.default_rng(1)
    points = random.normal(size=(150, 3))[random.integers(150, size=250)]
    db.register("t", table_of(points))
    merges = hierarchy.linkage(points, linkage)
    found = rows(db, f"SELECT height, size FROM dendrogram(t, linkage := '{linkage}') WHERE size > 1 ORDER BY node")
    assert [height for height, _ in found] == pytest.approx(merges[:, 2])
    assert [size for height, size in found if height] == merges[merges[:, 2] > 0, 3].tolist()
    for k in (2, 7):
        members = {leaf: [leaf] for leaf in range(250)}
        for node, (a, b) in enumerate(merges[: 250 - k, :2].astype(int), 250):
            members[node] = members.pop(a) + members.pop(b)
        theirs = [next(node for node in members if leaf in members[node]) for leaf in range(250)]
        ours = column(db, f"SELECT cluster FROM agnes(t, k := {k}, linkage := '{linkage}')")
        assert by_first_row(ours) == by_first_row(theirs)


@pytest.mark.parametrize(
    ("arguments", "highest", "total", "five"),
    [
        (
            "ruspini",
            [154.4959546396, 102.0784012414, 94.5780101292, 47.6340214553, 40.2492235950],
            1157.48358271,
            "1" * 20 + "2" * 23 + "334443" + "3" * 11 + "5" * 15,
        ),
        (
            "agriculture, features := [x, y]",
            [24.03539057307, 12.56741819150, 8.05294977012, 6.72309452559, 5.16236379966],
            73.6099003263,
            "121345452131",
        ),
        (
            f"flower, {FLOWER}, asymmetric_binary := [tubers]",
            [0.887540849673, 0.743668300654, 0.716217320261, 0.486414565826, 0.480678104575],
            6.98972922502,
            "123133114544444221",
        ),
    ],
)
def test_diana_is_rs(db, test_data, arguments, highest, total, five):
    load_classics(db, test_data)
    heights = column(db, f"SELECT height FROM dendrogram({arguments}, method := 'diana') ORDER BY height DESC")
    assert heights[:5] == pytest.approx(highest)
    assert sum(heights) == pytest.approx(total)
    assert by_first_row(column(db, f"SELECT cluster FROM diana({arguments}, k := 5) ORDER BY id")) == five


def test_diana_is_its_definition_beside_huge_outliers(db):
    points = np.append(np.random.default_rng(2).normal(size=(60, 2)), [[1e18, 0], [0, 1e9]], axis=0)
    gaps = np.linalg.norm(points[:, None] - points, axis=2)

    def diameters(rest):
        if len(rest) < 2:
            return []
        diameter, left = gaps[np.ix_(rest, rest)].max(), []
        while len(rest) > 1:
            pulls = [gaps[one, rest].sum() / (len(rest) - 1) - (gaps[one, left].mean() if left else 0) for one in rest]
            if max(pulls) <= 0:
                break
            left.append(rest.pop(np.argmax(pulls)))
        return [diameter, *diameters(left), *diameters(rest)]

    db.register("t", table_of(points))
    found = column(db, "SELECT height FROM dendrogram(t, method := 'diana') WHERE size > 1 ORDER BY height")
    assert found == pytest.approx(sorted(diameters(list(range(len(points))))))


@pytest.mark.parametrize(
    ("cut", "clusters", "nodes"),
    [
        ("k := 2", [0, 0, 0, 0, 1, 1], {8, 9}),
        ("k := 6", [0, 1, 2, 3, 4, 5], {0, 1, 2, 3, 4, 5}),
        ("height := 1", [0, 0, 0, 1, 2, 3], {7, 3, 4, 5}),
        ("height := 100", [0] * 6, {10}),
        ("nodes := [9, 6, 2, 3]", [0, 0, 2, 3, 1, 1], {9, 6, 2, 3}),
    ],
)
def test_cuts(db, cut, clusters, nodes):
    result = db.sql(f"FROM cut_dendrogram({STUDENT_TREE}, {cut}) ORDER BY name")
    assert result.columns == ["node", "name", "cluster", "cluster_node"]
    assert [row[2] for row in result.fetchall()] == clusters
    assert {row[3] for row in result.fetchall()} == nodes


def test_any_table_of_nodes_can_be_cut(db):
    tree = """(FROM (VALUES ('all', NULL, 9), ('pets', 'all', 4), ('cat', 'pets', 0), ('dog', 'pets', 0),
        ('oak', 'all', 0), ('elm', 'all', 0)) t(node, parent, height))"""
    cut = f"SELECT node, cluster_node FROM cut_dendrogram({tree}, k := 3) WHERE cluster = 0"
    assert rows(db, cut) == [("cat", "pets"), ("dog", "pets")]
    with pytest.raises(rolap.Error, match="The nearest makes 1 or 3"):
        db.sql(f"FROM cut_dendrogram({tree}, k := 2)")
    top = f"SELECT node FROM cut_dendrogram((FROM {STUDENT_TREE} WHERE size > 1), k := 2)"
    assert column(db, top) == [6, 9]


@pytest.mark.parametrize("method", ["agnes", "diana"])
@pytest.mark.parametrize("cut", [", k := 5", ", height := 0.1", ""])
def test_a_clusterer_is_a_cut_of_its_dendrogram(db, method, cut):
    db.register("t", mixed())
    whole = rows(db, f"SELECT id, cluster FROM cut_dendrogram(dendrogram(t, method := '{method}'){cut}) ORDER BY id")
    assert rows(db, f"SELECT id, cluster FROM {method}(t{cut}) ORDER BY id") == whole


@pytest.mark.parametrize("method", METHODS)
def test_mixed_columns_in_any_order_of_rows(db, method):
    db.register("t", mixed())
    tree = rows(db, f"FROM dendrogram(t, method := '{method}')")
    assert rows(db, f"FROM dendrogram((FROM t ORDER BY hash(id)), method := '{method}')") == tree
    cut = f"FROM cut_dendrogram(dendrogram(t, method := '{method}'), k := 3) ORDER BY id"
    assert by_first_row(column(db, f"SELECT cluster {cut}")) == "123" * 40


def test_the_density_hierarchy_doubles_its_bandwidth(db):
    places = np.repeat([0, 7, 100, 114], [50, 40, 30, 20])
    db.register("t", pa.table({"x": places + np.random.default_rng(0).normal(0, 0.2, len(places))}))
    tree = "dendrogram(t, method := 'density', bandwidth := 1)"
    found = rows(db, f"SELECT height, size FROM {tree} WHERE size > 1 ORDER BY node")
    assert found == [(1, 50), (1, 40), (1, 30), (1, 20), (4, 90), (8, 50), (64, 140)]
    flat = column(db, "SELECT cluster FROM density_clusters(t, bandwidth := 1)")
    assert column(db, f"SELECT cluster FROM cut_dendrogram({tree}, height := 1) ORDER BY row") == flat


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("values", "clusters"),
    [([], []), ([5], [0]), ([5, 5, 5], [0, 0, 0]), ([None, None], [None, None]), ([5, None, 5], [0, None, 0])],
)
def test_tables_with_next_to_nothing(db, method, values, clusters):
    db.register("t", pa.table({"x": pa.array(values, pa.int32())}))
    assert (
        column(db, f"SELECT cluster FROM cut_dendrogram(dendrogram(t, method := '{method}')) ORDER BY row") == clusters
    )


def test_each_cell_has_a_tree_of_its_own(db):
    db.register("t", mixed())
    trees = "dendrogram(t, partition_by := [plan])"
    assert column(db, f"SELECT size FROM {trees} WHERE parent IS NULL") == [40, 40, 40]
    cut = f"SELECT count(DISTINCT (plan, cluster)) FROM cut_dendrogram({trees}, k := 2, partition_by := [plan])"
    assert column(db, cut) == [6]
    with pytest.raises(rolap.Error, match="partition_by"):
        db.sql(f"FROM cut_dendrogram({trees}, k := 2)")


def test_the_limit_counts_distinct_rows(db):
    few = "(SELECT range % 4 + range % 2 * 100 AS x FROM range(60000))"
    assert column(db, f"SELECT count(*) FROM agnes({few}, k := 2) GROUP BY cluster") == [30_000, 30_000]
    for call in ("agnes(range(25001))", "diana(range(100000))", "dendrogram(range(25001))"):
        with pytest.raises(rolap.Error, match=r"at most 25,000 distinct rows.*density"):
            db.sql(f"FROM {call}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (f"agnes({STUDENTS}, k := 2, height := 1)", "only one of k and height"),
        (f"diana({STUDENTS}, k := 7)", "more than the number of rows"),
        (f"dendrogram({STUDENTS}, method := 'diana', linkage := 'ward')", "linkage is for"),
        (f"dendrogram({STUDENTS}, bandwidth := 1)", "bandwidth and min_share are for"),
        ("dendrogram((SELECT 1 AS node, 2 AS x), id := node)", "Rename the id"),
        (f"cut_dendrogram({STUDENT_TREE}, k := 7)", "The nearest makes 6"),
        (f"cut_dendrogram({STUDENT_TREE}, nodes := [8, 9, 2])", "2 is under 8"),
        (f"cut_dendrogram({STUDENT_TREE}, nodes := [8, 4])", "miss 1, such as node 5"),
        (f"cut_dendrogram({STUDENT_TREE}, nodes := [11])", "no node 11"),
        (f"cut_dendrogram({STUDENT_TREE}, nodes := ['top'])", "values of the column node"),
        ("cut_dendrogram(range(3))", "no column 'node'"),
        ("cut_dendrogram((FROM (VALUES (1, 2, 1), (2, 1, 1)) t(node, parent, height)))", "its own ancestor"),
    ],
)
def test_mistakes_are_named(db, call, message):
    with pytest.raises(rolap.Error, match=message):
        db.sql(f"FROM {call}")
