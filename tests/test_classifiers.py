"""What every trainer must do with a raw table, then the perceptron, networks, SVMs and naive Bayes in particular."""

import threading

import numpy as np
import pyarrow as pa
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR, LinearSVC

import rolap
from rolap.mining.registry import operators
from tests.test_trees import accuracy, rows

TRAINERS = [name for name, known in sorted(operators().items()) if known.learner and "target" in known.options]

RAW = """
    SELECT
        i AS order_id,
        if(hash(i, 1) % 10 = 0, NULL, ['red', 'green', 'blue'][1 + if(hash(i, 2) % 8 = 0, 0, i % 3)]) AS colour,
        if(hash(i, 3) % 10 = 0, NULL, i % 3 = 1 OR hash(i, 4) % 9 = 0) AS is_gift,
        if(hash(i, 5) % 10 = 0, NULL, DATE '2026-01-01' + (i % 3 * 40 + hash(i, 6) % 50)::INT) AS day,
        if(hash(i, 7) % 10 = 0, NULL, (i % 3 = 2)::INT * 900 + hash(i, 8) % 99999 / 100)::DECIMAL(7, 2) AS amount,
        0.1::DOUBLE AS constant,
        NULL::INT AS nothing,
        ['low', 'mid', 'high'][1 + i % 3]::ENUM('low', 'mid', 'high') AS grade
    FROM range(330) AS numbers(i)
"""


@pytest.fixture
def db():
    with rolap.connect() as db:
        yield db


def predictions(db, model, data):
    return db.mine.predict(model, data).to_arrow_table()["prediction"].to_numpy()


def truth_table(outputs):
    return pa.table({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": outputs})


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_trainer_learns_a_raw_table_and_its_model_keeps(trainer, tmp_path):
    def predicted(db, model):
        return rows(db, f"FROM predict({model}, new) ORDER BY order_id")

    with rolap.connect(tmp_path / "w.duckdb") as db:
        db.sql(f"CREATE TABLE t AS {RAW} WHERE i < 240; CREATE TABLE new AS {RAW} WHERE i >= 240")
        db.sql("UPDATE new SET colour = 'mauve' WHERE order_id % 10 = 0; INSERT INTO new (order_id) VALUES (999)")
        db.sql(f"CREATE TABLE m AS FROM {trainer}(t, target := 'grade'); COPY m TO '{tmp_path}/m.parquet'")
        assert accuracy(db, "m", "new") > 0.85
        expected = predicted(db, "m")
        assert all(
            row[8] == max(row[10], key=row[10].get) and sum(row[10].values()) == pytest.approx(1) for row in expected
        )
        assert predicted(db, f"{trainer}((FROM t ORDER BY hash(order_id)), target := 'grade')") == expected
        assert rows(db, "FROM predict(m, (FROM new LIMIT 0))") == []
    with rolap.connect(tmp_path / "w.duckdb") as db:
        assert predicted(db, "m") == predicted(db, f"'{tmp_path}/m.parquet'") == expected


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_trainer_with_nothing_to_go_on_heeds_class_weights(db, trainer):
    table = "SELECT 1 AS x, NULL::VARCHAR AS c, range < 10 AS y FROM range(30)"
    train = getattr(db.mine, trainer)
    assert not predictions(db, train(table, target="y", class_weight={False: 9}), table).any()
    assert predictions(db, train(table, target="y", class_weight={True: 9}), table).all()


@pytest.mark.parametrize(
    "call", ["genetic_rules(t", "perceptron(t", "svm(t, kernel := 'linear'", "neural_network(t, epochs := 2"]
)
def test_a_few_rows_repeated_many_times_are_learned_from_evenly(db, call):
    db.sql("CREATE TABLE t AS SELECT range % 2 AS x, (x = 1) <> (range // 2 % 10 = 0) AS y FROM range(80000)")
    judged = (
        f"SELECT avg((prediction = y)::INT), avg(probability) FROM predict({call}, target := 'y'), (FROM t LIMIT 20))"
    )
    assert rows(db, judged) == [(0.9, pytest.approx(0.9, abs=0.05))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trainer", ["svm", "perceptron", "naive_bayes"])
def test_the_farthest_outlier_gets_a_probability(db, trainer):
    model = getattr(db.mine, trainer)("SELECT range / 100 AS x, range > 9 AS y FROM range(30)", target="y")
    assert 0.5 <= db.mine.predict(model, "SELECT 1e308 AS x").fetchone()[2] <= 1


@pytest.mark.parametrize("trainer", ["genetic_rules", "lazy_rules", "pattern_tree"])
def test_a_reason_is_true_of_its_row_between_neighbouring_floats(db, trainer):
    db.sql("CREATE TABLE t AS SELECT (1 + range / 2 ** 23)::FLOAT AS x, range // 7 % 2 AS y FROM range(70)")
    db.sql(f"CREATE TABLE p AS FROM predict({trainer}(t, target := 'y'), t)")
    for (reason,) in rows(db, "SELECT DISTINCT reason FROM p"):
        assert rows(db, f"SELECT bool_and({reason}) FROM p WHERE reason = '{reason}'") == [(True,)]


def test_a_perceptron_learns_what_a_line_can_part_and_shows_the_line(db):
    both, either = truth_table([0, 0, 0, 1]), truth_table([0, 1, 1, 0])
    model = db.mine.perceptron(both, target="y")
    a, b, bias = (weight for _, _, weight, _ in db.mine.model_weights(model).fetchall())
    assert max(bias, a + bias, b + bias) <= 0 < a + b + bias
    assert accuracy(db, model, both) == 1 > accuracy(db, db.mine.perceptron(either, target="y"), either)


def test_a_hidden_layer_learns_an_exclusive_or_and_one_neuron_does_not(db):
    either = truth_table([0, 1, 1, 0])
    network, neuron = (db.mine.neural_network(either, target="y", hidden=h, target_error=0) for h in (None, []))
    assert accuracy(db, network, either) == 1 > accuracy(db, neuron, either)


@pytest.mark.parametrize(
    ("activation", "function"),
    [("sigmoid", lambda x: 1 / (1 + np.exp(-x))), ("tanh", np.tanh), ("relu", lambda x: max(x, 0))],
)
def test_a_networks_weights_give_its_probabilities(db, activation, function):
    table = truth_table([0, 1, 1, 1])
    model = db.mine.neural_network(table, target="y", hidden=[3, 2], activation=activation, epochs=5)
    signals = {"a": 1, "b": 0}
    for number in (1, 2, 3):
        sums = {}
        for feature, _, weight, _, layer, unit in db.mine.model_weights(model).fetchall():
            if layer == number:
                sums[unit] = sums.get(unit, 0) + weight * (1 if feature == "(bias)" else signals[feature])
        signals = {f"(unit {unit})": function(total) for unit, total in sums.items()}
    assert db.mine.predict(model, table[2:3]).fetchone()[-1][1] == pytest.approx(1 / (1 + np.exp(-sums[1])))


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"epochs": 3}, "epoch 3: that is the limit"),
        ({"min_improvement": 10}, "epoch 301: the error had stopped falling"),
        ({"min_weight_change": 0.5, "optimizer": "sgd"}, "epoch 2: the weights had stopped changing"),
        ({"target_error": 0.25}, "the error reached its target"),
    ],
)
def test_a_network_says_why_it_stopped(db, options, note):
    assert note in db.mine.neural_network(truth_table([0, 1, 1, 1]), target="y", **options).fetchone()[4][0]


@pytest.mark.parametrize(("kernel", "theirs"), [("rbf", {}), ("polynomial", {"kernel": "poly", "coef0": 1})])
def test_an_svm_predicts_as_scikit_learn_does(db, kernel, theirs):
    points = np.random.default_rng(0).normal(size=(150, 2))
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    radii = np.hypot(*points.T)
    table = pa.table({"a": points[:, 0] * 1000 + 5, "b": points[:, 1], "radius": radii, "is_far": radii > 1})
    classes, values = (
        predictions(db, db.mine.svm(table, target=target, features=["a", "b"], kernel=kernel), table)
        for target in ("is_far", "radius")
    )
    assert (classes == SVC(**theirs).fit(points, radii > 1).predict(points)).all()
    fitted = SVR(**theirs).fit(points, (radii - radii.mean()) / radii.std())
    assert values == pytest.approx(fitted.predict(points) * radii.std() + radii.mean(), abs=0.01)


def test_a_linear_regressions_weights_are_in_the_features_units(db):
    table = "SELECT range AS x, range % 2 = 0 AS even, 3 * x + 500 * even::INT + 7 AS y FROM range(400)"
    model = db.mine.svm(table, target="y", kernel="linear", epsilon=0, c=100)
    weights = {feature: weight for feature, _, weight, _ in db.mine.model_weights(model).fetchall()}
    assert (weights["x"], weights["even = true"] - weights["even = false"]) == pytest.approx((3, 500), rel=0.01)


def test_naive_bayes_by_hand(db):
    table = pa.table({"c": list("aabbb"), "x": [1.0, 3, 2, 6, 10], "y": list("pppqq")})
    model = db.mine.naive_bayes(table, target="y")
    p = 3 / 5 * (1 + 1) / (3 + 2) * np.exp(-((4 - 2) ** 2) / 2)
    q = 2 / 5 * (2 + 1) / (2 + 2) * np.exp(-((4 - 8) ** 2) / (2 * 8)) / 8**0.5
    assert db.mine.predict(model, "SELECT 'b' AS c, 4 AS x").fetchone()[-1]["p"] == pytest.approx(p / (p + q))
    assert db.mine.predict(model, "SELECT 'z' AS c, NULL AS x").fetchone()[-1]["p"] == pytest.approx(3 / 5)
    weights = {row[:2]: row[2:] for row in db.mine.model_weights(model).fetchall()}
    assert (*weights["c = 'a'", "q"], *weights["x", "q"]) == pytest.approx((1 / 4, None, None, 1, 8, 8**0.5))

    binned = db.mine.naive_bayes(table, target="y", estimate="binned", bins=5, smoothing=0)
    assert db.mine.predict(binned, "SELECT 'a' AS c, 10 AS x").fetchone()[2] is None
    assert ("x >= 8", "q", 0.5, None, None) in db.mine.model_weights(binned).fetchall()


@pytest.mark.parametrize("estimate", ["binned", "kernel"])
def test_naive_bayes_need_not_assume_one_hump(db, estimate):
    table = "SELECT range AS x, range // 100 % 2 AS y FROM range(500)"
    assert accuracy(db, db.mine.naive_bayes(table, target="y", estimate=estimate), table) > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("svm((SELECT range AS x, x % 2 AS y FROM range(100001)), target := 'y')", "at most 100,000 rows.*'linear'"),
        ("svm(t, target := 'x', class_weight := 'balanced')", "no classes to weigh"),
        ("svm(t, target := 'y', regression := true)", "Regression predicts a number"),
        ("svm(t, target := 'y', kernel := 'polynomial', degree := 10, gamma := 1e9)", "lower gamma"),
        ("predict(svm(cells, target := 'v', partition_by := 'y'), cells, partition_by := 'y')", "others classes"),
        ("model_weights(svm(t, target := 'y'))", "only with kernel := 'linear'"),
        ("neural_network(t, target := 'y', hidden := [9999, 9999])", "the limit is 10,000,000"),
        ("neural_network(t, target := 'y', activation := 'relu', optimizer := 'sgd', learning_rate := 1e9)", "lower"),
        ("naive_bayes(t, target := 'y', bins := 3)", "bins is for estimate := 'binned'"),
        ("predict((SELECT * REPLACE ('svm' AS algorithm) FROM knn(t, target := 'y')), t)", "were edited"),
        ("predict((SELECT * REPLACE ('{}' AS options) FROM knn(t, target := 'y')), t)", "were edited"),
        ("model_rules((SELECT * REPLACE (NULL AS state) FROM decision_tree(t, target := 'y')))", "damaged"),
        ("decision_tree(t, target := 'y', class_weight := {'true': 1e308})", "at most 1,000,000,000"),
        ("evaluate(svm(t, target := 'x'), (SELECT 'nan'::DOUBLE AS x, true AS y))", "holds NaN"),
        ("perceptron(t, target := 'y', class_weight := {'maybe': 2})", "no value of y"),
    ],
)
def test_a_wrong_call_is_explained(db, call, message):
    db.sql("CREATE TABLE t AS SELECT range AS x, range > 9 AS y FROM range(30)")
    db.sql("CREATE TABLE cells AS SELECT *, if(y, x / 7, x % 2) AS v FROM t")
    with pytest.raises(rolap.MiningError, match=message):
        rows(db, f"FROM {call}")


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_svm_leaves_nothing_running_when_it_is_stopped(kernel):
    points, reports = np.random.default_rng(0).normal(size=(3, 20_000)), []

    def progress(step, share):
        if len(reports) == (20 if kernel == "rbf" else 2):
            raise KeyboardInterrupt
        reports.append(step)

    table, before = pa.table({"a": points[0], "b": points[1], "y": points[2] > 0}), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        operators()["svm"].call([table], {"target": "y", "kernel": kernel}, progress)
    assert set(threading.enumerate()) <= before


def test_an_svm_says_when_it_runs_out_of_steps(db, monkeypatch):
    monkeypatch.setattr("rolap.mining.networks.dual._MOST_STEPS", 10_000)
    noise = "(SELECT i AS x, hash(i) % 2 AS y FROM range(100) t(i))"
    assert "before the weights settled" in str(rows(db, f"SELECT notes FROM svm({noise}, target := 'y', c := 1e9)"))
    assert "settled" not in str(rows(db, f"SELECT notes FROM svm({noise}, target := 'y')"))


def test_an_svm_of_many_parts_finds_scikit_learns_boundary(db):
    points = np.random.default_rng(1).normal(size=(1500, 3))
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    is_far = np.hypot(*points.T[:2]) + points[:, 2] / 2 > 1
    table = pa.table({"a": points[:, 0], "b": points[:, 1], "y": is_far})
    ours = predictions(db, db.mine.svm(table, target="y", c=20, class_weight="balanced"), table)
    margins = SVC(C=20, class_weight="balanced").fit(points[:, :2], is_far).decision_function(points[:, :2])
    assert (ours == (margins > 0))[abs(margins) > 0.01].all()


@pytest.mark.parametrize(("optimizer", "activation", "classes"), [("adam", "tanh", 2), ("sgd", "relu", 3)])
@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_network_learns_as_scikit_learns_does(db, optimizer, activation, classes):
    x = np.arange(120.0)[:, None]
    x, y = (x - x.mean()) / x.std(), np.arange(120) * classes // 120
    table = pa.table({"x": x[:, 0], "y": y})
    options = {"optimizer": optimizer, "activation": activation, "hidden": [5, 4], "epochs": 9, "decay": 0.5}
    ours = db.mine.predict(db.mine.neural_network(table, target="y", **options), table).fetchall()
    theirs = MLPClassifier(
        [5, 4], activation, solver=optimizer, alpha=0.5, learning_rate_init=0.01, max_iter=9, random_state=0
    )
    assert np.array([list(row[-1].values()) for row in ours]) == pytest.approx(theirs.fit(x, y).predict_proba(x))


@pytest.mark.parametrize("classes", [2, 3, 24])
def test_a_linear_svm_draws_the_librarys_boundaries(db, classes):
    labels = np.arange(600) % classes
    points = scale(np.random.default_rng(0).normal(size=(600, 2)) + np.column_stack([labels, labels % 2]))
    table = pa.table({"a": points[:, 0], "b": points[:, 1], "y": labels})
    ours = predictions(db, db.mine.svm(table, target="y", kernel="linear", c=0.1, regression=False), table)
    assert (ours == LinearSVC(C=0.1).fit(points, labels).predict(points)).mean() > 0.995


def test_a_linear_svm_settles_on_the_boundary_of_a_rare_class(db):
    points, labels = np.random.default_rng(0).normal(size=(50_000, 2)), np.arange(50_000) < 3
    points = scale(points + 3 * labels[:, None])
    model = db.mine.svm(pa.table({"a": points[:, 0], "b": points[:, 1], "y": labels}), target="y", kernel="linear")
    ours = [weight for _, _, weight, _ in db.mine.model_weights(model).fetchall()]
    fitted = LinearSVC(tol=1e-8).fit(points, labels)
    assert sorted(ours) == pytest.approx(sorted([*fitted.coef_[0], *fitted.intercept_]), rel=0.005)
