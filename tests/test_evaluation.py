"""Judging models: the metrics against scikit-learn's, and the folds of a cross-validation."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import rolap
from rolap.cli import grocery
from rolap.mining import registry
from rolap.mining.options import SEED, Seed
from rolap.mining.training import Task
from tests.sqltext import statements


@pytest.fixture
def db():
    draw = np.random.default_rng(0)
    labels = draw.choice(3, 200, p=[0.6, 0.3, 0.1])
    with rolap.connect() as db:
        db.register(
            "made", pa.table({"id": np.arange(200), "x": (labels + draw.normal(size=200)).round(1), "y": labels})
        )
        db.sql("CREATE TABLE t AS FROM made; CREATE TABLE m AS FROM naive_bayes(t, target := 'y')")
        yield db


def measures(db, call):
    return {(metric, name): value for metric, name, value in db.sql(f"FROM {call}").fetchall()}


def test_a_classifiers_metrics_are_scikit_learns(db):
    sql = "SELECT y, prediction, map_values(probabilities) FROM predict(m, t)"
    truth, guesses, scores = map(np.array, zip(*db.sql(sql).fetchall(), strict=True))
    expected = {("accuracy", None): metrics.accuracy_score(truth, guesses), ("rows", None): 200}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, guesses, zero_division=0)
    areas = metrics.roc_auc_score(truth, scores, multi_class="ovr", average=None)
    for metric, values in {"precision": precision, "recall": recall, "f1": f1, "roc_area": areas}.items():
        expected |= {(metric, None): values.mean(), **{(metric, name): value for name, value in enumerate(values)}}
    assert measures(db, "evaluate(m, t)") == pytest.approx(expected)
    counts = [count for (count,) in db.sql("SELECT count FROM confusion_matrix(m, t)").fetchall()]
    assert counts == metrics.confusion_matrix(truth, guesses).ravel().tolist()


def test_a_regressions_metrics_are_scikit_learns(db):
    db.sql("CREATE TABLE line AS FROM svm(t, target := 'x', kernel := 'linear')")
    truth, guesses = zip(*db.sql("SELECT x, prediction FROM predict(line, t)").fetchall(), strict=True)
    expected = [
        f(truth, guesses) for f in (metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score)
    ]
    assert list(measures(db, "evaluate(line, t)").values()) == pytest.approx([*expected, 200])
    validated = measures(db, "cross_validate(t, algorithm := 'svm', target := 'x', kernel := 'linear')")
    assert 0.1 < validated["r_squared", None] < expected[2]


def test_unseen_classes_are_errors_and_missing_targets_are_counted(db):
    data = "(FROM (VALUES (-3, 0), (-3, 7), (0, NULL)) AS v(x, y))"
    found = measures(db, f"evaluate(m, {data})")
    assert [found[metric, None] for metric in ("accuracy", "rows", "rows_without_target")] == [0.5, 2, 1]
    assert db.sql(
        f"SELECT actual::INT, predicted::INT FROM confusion_matrix(m, {data}) WHERE count > 0"
    ).fetchall() == [
        (0, 0),
        (7, 0),
    ]


def test_folds_are_stratified_and_ignore_the_order_of_rows(db, monkeypatch):
    held_out, bayes = [], registry.operators()["naive_bayes"]

    def spy(data: pa.Table, *, task: Task, flavour: str, seed: Seed = SEED) -> pa.Table:
        held_out.append(sorted(set(range(200)) - set(data["id"].to_pylist())))
        assert (flavour, seed) == ("plain", 5)
        return bayes.function(data, task=task, progress=lambda *_: None)

    monkeypatch.setitem(registry.operators(), "spy", registry.Operator(spy, bayes.learner, False))
    call = "cross_validate({}, algorithm := 'spy', target := 'y', folds := 4, flavour := 'plain', seed := 5)"
    assert measures(db, call.format("t")) == measures(db, call.format("(FROM t ORDER BY hash(id))"))
    assert sorted(row for fold in held_out[:4] for row in fold) == list(range(200))
    labels = db.sql("SELECT y FROM t").to_arrow_table()["y"].to_numpy()
    assert np.ptp([np.bincount(labels[fold]) for fold in held_out], axis=0).max() <= 1


def test_a_class_of_one_row_and_cells_are_validated(db):
    db.sql("INSERT INTO t VALUES (200, 9, 9)")
    assert measures(db, "cross_validate(t, target := 'y', class_weight := 'balanced')")["recall", 9] == 0
    cells = "cross_validate((SELECT *, id % 2 AS half FROM t), target := 'y', folds := 3, partition_by := 'half')"
    assert db.sql(f"SELECT half, value FROM {cells} WHERE metric = 'rows'").fetchall() == [(0, 101), (1, 100)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("evaluate(m, (SELECT x FROM t))", "no column 'y'"),
        ("evaluate(m, (FROM t LIMIT 0))", "no row with a value of y"),
        ("evaluate(m, (SELECT x, y > 0 AS y FROM t))", "unlike the model's classes"),
        ("evaluate(t, t)", "not a model"),
        ("confusion_matrix(svm(t, target := 'x'), t)", "predicts the number x"),
        ("cross_validate(t, target := 'y', algorithm := 'naive_base')", "Did you mean 'naive_bayes'"),
        ("cross_validate(t, target := 'y', algorithm := 'predict')", "not a trainer"),
        ("cross_validate(t, target := 'y', prun := false)", "decision_tree has no option 'prun'"),
        ("cross_validate(t, target := 'y', folds := 201)", "200 rows can't make 201 folds"),
        ("cross_validate((SELECT x, id = 0 AS y FROM t), target := 'y')", "In fold .*: y is false in every row"),
        ("model_rules(m)", "naive_bayes model has no rules. Try model_weights"),
    ],
)
def test_a_wrong_call_is_explained(db, call, message):
    with pytest.raises(rolap.MiningError, match=message):
        measures(db, call)


def test_the_churn_example_finds_who_leaves():
    with rolap.connect() as db:
        grocery.generate(db.sql, 100_000)
        script = statements((Path(__file__).parents[1] / "sql/mining/churn.sql").read_text())
        *_, held_out, validated, by_segment = (db.sql(sql).fetchall() for sql in script)
    assert min(held_out[-1][2], validated[0][2]) > 0.65
    at_risk = {segment: flagged / customers for segment, customers, flagged, _ in by_segment}
    assert max(at_risk["Professional"], at_risk["Family"]) < 0.5 < min(at_risk["Student"], at_risk["Retiree"])


def test_classes_are_compared_under_the_targets_collation(db):
    db.sql("CREATE TABLE said AS SELECT range AS x, if(x < 20, 'Yes', 'no') COLLATE nocase AS y FROM range(40)")
    counted = "FROM confusion_matrix(decision_tree(said, target := 'y'), (SELECT x, upper(y) AS y FROM said))"
    assert db.sql(f"{counted} WHERE count > 0").fetchall() == [("Yes", "Yes", 20), ("no", "no", 20)]


def test_a_weighted_class_of_one_row_can_be_cross_validated(db):
    table = "SELECT range AS x, range // 20 AS y FROM range(41)"
    assert db.mine.cross_validate(table, target="y", folds=2, class_weight={2: 3}).fetchone()[2] > 0.8


def test_a_cell_may_lack_a_weighted_class_that_the_table_has(db):
    cells = "(SELECT *, y < 2 AND id % 2 = 0 AS lacks FROM t), target := 'y', partition_by := 'lacks', class_weight := "
    options = db.sql(f"SELECT options->>'class_weight' FROM naive_bayes({cells}{{'2': 5}}) ORDER BY lacks").fetchall()
    assert options == [('{"0":1.0,"1":1.0,"2":5.0}',), (None,)]
    assert db.sql(f"FROM cross_validate({cells}{{'2': 5}}, folds := 2)").fetchall()
    with pytest.raises(rolap.MiningError, match="'3', which is no value of y"):
        db.sql(f"FROM naive_bayes({cells}{{'3': 5}})").fetchall()
