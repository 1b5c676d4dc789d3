"""Trees as text, and dendrograms and scatter plots as pictures."""

import pytest
from click.testing import CliRunner

import rolap
from rolap.cli import main

MERGES = """FROM (VALUES (0, 4, 0, 1, 'ann'), (1, 4, 0, 1, 'bob'), (2, 5, 0, 1, 'cy'), (3, 6, 0, 1, '$di$'),
    (4, 5, 1, 2, NULL), (5, 6, 2, 3, NULL), (6, NULL, 4, 4, NULL)) t(node, parent, height, size, name)"""
RULES = """FROM (VALUES (1, NULL, NULL, 0.7), (2, 1, 'income < 130', 7 / 9), (3, 1, 'income >= 130', 1),
    (4, 2, 'married', 0.9), (5, 2, 'a' || chr(27) || '[2J', 0.5)) t(node, parent, condition, confidence)"""
DOTS = "FROM (VALUES (7, 1, 2, 0), (8, 3, 4, 1), (9, 5, 6, 0), (10, 7, 8, NULL)) t(id, age, spend, my_cluster)"


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        yield db


def test_a_dendrogram_is_drawn_to_scale(db):
    assert db.sql(MERGES).tree(width=46).splitlines() == [
        "4       3       2       1        0  node  name",
        "┌─────────────────────────────────     3  $di$",
        "└──────────────5┬─────────────────     2  cy",
        "                └──────4┬─────────     0  ann",
        "                        └─────────     1  bob",
    ]


def test_a_filtered_tree_has_new_roots_and_leaves(db):
    top = db.sql(f"{MERGES} WHERE size > 1").tree(width=30).splitlines()
    assert [line.split()[-2:] for line in top] == [["node", "size"], ["4", "2"]]
    assert len(db.sql(f"{MERGES} WHERE node < 5").tree("name").splitlines()) == 5


def test_a_tree_with_no_heights_is_an_outline(db):
    assert db.sql(RULES).tree().splitlines() == [
        "condition         confidence",
        "•                        0.7",
        "├─ income < 130       0.7778",
        "│  ├─ married            0.9",
        "│  └─ a\\x1b[2J           0.5",
        "└─ income >= 130         1.0",
    ]
    assert db.sql(RULES).tree("NODE").splitlines()[:3] == ["node", "1", "├─ 2"]


def test_a_long_chain_stays_within_the_width(db):
    chain = "SELECT range AS node, range + 2 - range % 2 AS parent, range * (1 - range % 2) AS height FROM range(4001)"
    lines = db.sql(chain).tree(width=60).splitlines()
    assert (len(lines), max(map(len, lines))) == (2002, 60)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1", "needs the columns node and parent"),
        (f"{RULES} LIMIT 0", "no rows"),
        (f"{RULES} UNION ALL {RULES}", "a node of its own"),
        ("SELECT 1 AS node, 1 AS parent", "its own ancestor"),
        ("SELECT range AS node, range - 1 AS parent FROM range(200)", "100 levels deep"),
        ("SELECT range AS node, NULL AS parent FROM range(50001)", "at most 50,000 rows"),
    ],
)
def test_what_is_no_tree_is_refused(db, sql, message):
    with pytest.raises(rolap.Error, match=message):
        db.sql(sql).tree()


def test_a_dendrogram_plot(db):
    pytest.importorskip("matplotlib")
    axes = db.sql(MERGES).plot("dendrogram").axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["$di$", "cy", "ann", "bob"]
    assert [[2, 0], [2, 1], [2.5, 1]] in [elbow.tolist() for elbow in axes.collections[0].get_segments()]
    with pytest.raises(rolap.Error, match="needs a column height"):
        db.sql(RULES).plot("dendrogram")


def test_a_scatter_plot_colours_clusters(db):
    pytest.importorskip("matplotlib")
    axes = db.sql(DOTS).plot("scatter").axes[0]
    assert [dots.get_offsets().tolist() for dots in axes.collections] == [[[1, 2], [5, 6]], [[3, 4]], [[7, 8]]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["0", "1", "NULL"]
    axes = db.sql(DOTS).plot("scatter", "spend", "id", "age").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel(), len(axes.collections)) == ("spend", "id", 4)
    for columns, message in [(["age"], "takes two columns"), (["age", "spent"], "spend")]:
        with pytest.raises(rolap.Error, match=message):
            db.sql(DOTS).plot("scatter", *columns)


def test_the_shell_draws_the_last_query(tmp_path):
    pytest.importorskip("matplotlib")
    script = f"{RULES};\n.tree condition\n{DOTS};\n.plot scatter '{tmp_path / 'dots.svg'}' spend, age\n"
    result = CliRunner().invoke(main, ["shell", str(tmp_path / "new.duckdb")], input=script)
    assert "\n│  ├─ married\n" in result.stdout
    assert "<svg" in (tmp_path / "dots.svg").read_text()
