"""The mechanism behind every mining operator, tried with operators that do next to nothing."""

import threading
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rolap
from rolap.mining import registry
from rolap.mining.features import Encoder, Selection
from rolap.mining.model import Guess
from rolap.mining.options import Column, Count
from rolap.mining.tables import Added
from rolap.mining.training import Examples, Task
from rolap.progress import Progress

runs = []


def total(data: pa.Table, *, of: Column, times: Count = 1, how: Literal["sum", "min", "max"] = "sum") -> pa.Table:
    """One number."""
    runs.append(data.column_names)
    return pa.table({"total": pa.array([(getattr(pc, how)(data[of]).as_py() or 0) * times], pa.int64())})


def numbered(data: pa.Table) -> Added:
    return Added(pa.table({"n": np.arange(len(data))}))


def encoded(data: pa.Table, *, columns: Selection) -> pa.Table:
    encoder = Encoder.fit(data, columns)
    return pa.table(encoder.encode(data), encoder.names)


def endless(data: pa.Table, *, progress: Progress) -> pa.Table:
    while True:
        progress("Spinning", 0.5)


def majority(data: pa.Table, *, task: Task) -> pa.Table:
    examples = Examples.of(data, task)
    return examples.model("majority", {}, {"counts": np.bincount(examples.labels) * examples.class_weights})


def predictor(model):
    shares = model.state["counts"] / model.state["counts"].sum()
    return lambda columns: Guess(np.tile(shares, (len(columns[0]), 1)))


@pytest.fixture
def db(monkeypatch):
    for function in (total, numbered, encoded, endless, majority):
        monkeypatch.setitem(registry.operators(), function.__name__, registry.Operator(function, __name__, True))
    monkeypatch.setitem(registry.operators(), "encoded", registry.Operator(encoded, None, False))
    monkeypatch.setitem(registry.operators(), "majority", registry.Operator(majority, __name__, False))
    runs.clear()
    with rolap.connect() as db:
        db.sql("CREATE TABLE t AS SELECT range AS id, range % 3 AS g, range * 10 AS x, range > 3 AS y FROM range(12)")
        yield db


def rows(db, sql, params=None):
    return db.sql(sql, params).fetchall()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("FROM total(t, of := 'x')", 660),
        ("from TOTAL(main.t, OF => 'X', times = 1 + 1)", 1320),
        ("FROM total(t, of := x, how := 'MAX', times := NULL)", 110),
        ("FROM total((FROM t WHERE g = 0), of := 'x')", 180),
        ("FROM total(range(5), of := 'range')", 10),
        ("FROM total(total(numbered(t), of := 'n'), of := 'total', times := 2)", 132),
        ("SELECT total.total FROM t, total(t, of := 'g') WHERE id = 0", 12),
        ("SELECT b.v FROM t JOIN total(t, of := 'g', how := 'max') b(v) ON id = v", 2),
        ("SELECT (FROM total(t, of := 'g')) + 1", 13),
        ("WITH t AS (SELECT 5 AS x), u AS (FROM t UNION ALL FROM t) FROM total(u, of := 'x')", 10),
        ("WITH a AS (FROM total(t, of := 'g')), t AS (FROM a) FROM total(t, of := 'total', times := (FROM a))", 144),
        ("WITH a(x) AS (SELECT 1) FROM (WITH b AS (SELECT x + 1 AS x FROM a) FROM total(b, of := 'x'))", 2),
        ("SELECT total FROM (WITH t AS (SELECT 1 AS g) FROM t), total(t, of := 'g')", 12),
        ("WITH RECURSIVE r(x) AS (SELECT 1 UNION SELECT x + 1 FROM r WHERE x < 4) FROM total(r, of := 'x')", 10),
        ("WITH a AS (SELECT 1), total(x) AS (SELECT 7) FROM total", 7),
        (
            "CREATE TABLE k AS FROM total(t, of := g); INSERT INTO k FROM total(t, of = x); FROM total(k, of = total)",
            672,
        ),
        ("SELECT total.total FROM total(t, of := g) WHERE total = (SELECT o.total FROM total(t, of := g) o)", 12),
        ("SELECT o.total FROM o: total(t, of := g)", 12),
        ("CALL total(t, of := g)", 12),
        ("CREATE TABLE view AS FROM total(t, of := g); FROM view", 12),
        ("CREATE MACRO total(x) AS TABLE SELECT x; FROM total(3)", 3),
        ("CREATE MACRO total(x) AS x + 1; SELECT total(total) FROM total(t, of := g)", 13),
        ("CREATE MACRO numbered(x) AS x; FROM total(numbered(t), of := n)", 66),
        ("CREATE MACRO total(x) AS x + 1; SELECT count(*) FROM range(total(2)) JOIN t ON (total(id) = range)", 2),
        ("CREATE MACRO total(x) AS x + 1; SELECT extract(day FROM total(DATE '2026-01-01'))", 2),
    ],
)
def test_a_call_stands_wherever_a_table_can(db, sql, expected):
    assert rows(db, sql) == [(expected,)]


@pytest.mark.parametrize("draw", ["FROM range(999) USING SAMPLE 50", "SELECT random() FROM range(50)", "FROM drawn"])
def test_a_random_cte_is_drawn_once(db, draw):
    db.sql("CREATE VIEW drawn AS FROM range(999) ORDER BY random() LIMIT 50")
    ctes = f"WITH a(sample) AS ({draw}), b AS (FROM a USING SAMPLE 20)"
    assert rows(db, f"{ctes} SELECT count(*) FROM a JOIN b USING (sample) JOIN numbered(b) USING (sample)") == [(20,)]


def test_plain_sql_is_left_alone(db):
    assert rows(db, f"SELECT {', '.join(['ifnull(x, 1)'] * 120)} FROM t LIMIT 1") == [(0,) * 120]


def test_parameters_reach_inputs_options_and_the_rest(db):
    sql = "SELECT ? + total FROM total((FROM t WHERE g = ?), of := ?) WHERE total > ?"
    assert rows(db, sql, [1, 0, "x", 5]) == [(181,)]
    assert rows(db, "FROM total((FROM t WHERE g = $G), of := 'x', times := $g + 1)", {"g": 1}) == [(440,)]
    assert rows(db, "FROM total(t, of := 'x') LIMIT?", [0]) == []
    with pytest.raises(rolap.QueryError, match=r"no parameter \$2"):
        db.sql("FROM total(t, of := ?)", ["x", "g"])


def test_an_operator_gets_only_the_columns_that_it_names(db):
    rows(db, "FROM total(t, of := 'x')")
    assert runs == [["x"]]


def test_every_type_comes_back_as_it_went_in(db):
    db.sql("CREATE TABLE every AS SELECT *, {'a': 1}::VARIANT AS anything FROM test_all_types()")
    mined, plain = db.sql("SELECT * EXCLUDE (n) FROM numbered(every)"), db.sql("FROM every")
    assert (mined.columns, mined.types) == (plain.columns, plain.types)
    text = "SELECT COLUMNS(* EXCLUDE (n))::VARCHAR FROM {}"
    assert rows(db, text.format("numbered(every)")) == rows(db, text.format("(SELECT *, 1 AS n FROM every)"))


ARROW_SETTINGS = [
    "arrow_lossless_conversion = true",
    "arrow_large_buffer_size = true",
    "arrow_output_version = '1.5'; SET produce_arrow_string_view = true; SET arrow_output_list_view = true",
]


@pytest.mark.parametrize("setting", ARROW_SETTINGS)
def test_duckdbs_arrow_settings_change_nothing(db, setting):
    db.sql(
        "CREATE TABLE every AS SELECT * EXCLUDE (large_enum) FROM test_all_types();"
        " CREATE TYPE e AS ENUM ('z', 'a'); CREATE TABLE u AS SELECT y, g::HUGEINT AS h, x::DECIMAL(4, 1) AS d,"
        " md5(g::TEXT)::UUID AS u, g::TEXT AS s, if(y, 'z', 'a')::e AS e, ['a', 'z']::e[] AS l, g::JSON AS j FROM t"
    )
    queries = [
        "SELECT COLUMNS(*)::VARCHAR FROM numbered(every)",
        "FROM encoded(u, exclude := l)",
        "FROM frequent_itemsets(u, item := l)",
        "FROM total(u, of := h, partition_by := [y, d, u, s, j])",
        "FROM predict(naive_bayes(u, target := e, exclude := l), u)",
    ]
    expected = [rows(db, query) for query in queries]
    db.sql(f"SET {setting}")
    assert [rows(db, query) for query in queries] == expected


def test_partition_by_mines_each_cell(db):
    db.sql("INSERT INTO t VALUES (12, NULL, 7, true)")
    assert rows(db, "FROM total(t, of := 'x', partition_by := ['g'])") == [(0, 180), (1, 220), (2, 260), (None, 7)]
    assert rows(db, "SELECT n FROM numbered(t, partition_by := 'g')") == [(n // 3,) for n in range(12)] + [(0,)]
    assert rows(db, "FROM total((FROM t LIMIT 0), of := 'x', partition_by := 'g')") == []
    assert db.sql("FROM encoded(t, partition_by := ['g', 'y'])").columns == ["g", "y", "x"]
    assert db.sql("FROM encoded(t, partition_by := [g, y,])").columns == ["g", "y", "x"]


@pytest.mark.parametrize(
    "keys",
    [
        "['a', 'A', 'b', 'B']) COLLATE nocase",
        "['e', 'É', 'b', 'B']) COLLATE noaccent.nocase",
        "['0', '-0', 'nan', '-nan']::DOUBLE[])",
    ],
)
def test_values_that_sql_takes_for_equal_are_one(db, keys):
    db.sql(f"CREATE TABLE u AS SELECT unnest({keys} AS k, unnest([true, false, true, false]) AS y, 1 AS x")
    assert rows(db, "SELECT n FROM numbered(u, partition_by := k)") == [(0,), (1,), (0,), (1,)]
    assert rows(db, "SELECT count(*) FROM numbered(u) GROUP BY k") == [(2,), (2,)]
    assert rows(db, "SELECT count(*) FROM encoded(u, features := k) GROUP BY k") == [(2,), (2,)]
    model = "majority(u, target := y, partition_by := k)"
    assert rows(db, f"SELECT count(prediction) FROM predict({model}, u, partition_by := k)") == [(4,)]


def test_a_model_remembers_its_features_collation(db):
    db.sql("CREATE TABLE u AS SELECT if(y, 'Yes', 'No') COLLATE nocase AS k, y FROM t")
    assert rows(db, "SELECT prediction FROM predict(naive_bayes(u, target := y), (SELECT 'NO' AS k))") == [(False,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (
            "FROM total(t, of := 'x', tims := 2)",
            r"no option 'tims'. Did you mean 'times'\?\nUsage: total\(data, of := ",
        ),
        ("FROM total(t)", "needs the option of"),
        ("FROM total(t, 2)", "takes a table for data"),
        ("FROM total(t, of := 'xx')", "no column 'xx'. Did you mean 'x'"),
        ("FROM total(t, of := 'x', times := 0)", "times takes integer at least 1"),
        ("FROM total(t, of := 'x', times := 1.5)", "times takes integer"),
        ("FROM total(t, of := 'x', how := 'maxi')", "Did you mean 'max'"),
        ("FROM total(t, of := 'x', of := 'g')", "twice"),
        ("FROM total(t, of := 'x', partition_by := 'x')", "same throughout each cell"),
        ("FROM total(t, of := unnest(['x', 'g']))", "takes one value"),
        ("FROM numbered((SELECT 'infinity'::DATE AS d), partition_by := d)", "infinite dates"),
        ("FROM encoded((SELECT INTERVAL 1 DAY AS i), categorical := i)", "holds intervals"),
        ("FROM predict(majority(t, target := g, features := y), (SELECT 1 AS y))", "^y is not a boolean"),
        ("SELECT g, numbered(x) FROM t", "Scalar Function with name numbered"),
        ("EXPLAIN ANALYZE CREATE VIEW v AS FROM numbered(t)", "CREATE TABLE"),
        ("FROM totall(t)", r"Did you mean total\(data"),
        ("FROM total(nowhere, of := 'x')", "nowhere does not exist"),
        ("FROM numbered(numbered(t))", "has a column 'n' already. Give prefix"),
        ("CREATE VIEW v AS FROM numbered(t)", "CREATE TABLE"),
        ("CREATE MATERIALIZED VIEW v AS FROM numbered(t)", "CREATE TABLE"),
        ("WITH d AS (DELETE FROM t RETURNING *) FROM numbered(d)", "writes"),
        ("FROM numbered((WITH d AS (DELETE FROM t RETURNING *) FROM d))", "writes"),
        ("FROM encoded((SELECT [1] AS l))", "l holds lists"),
        ("FROM encoded((SELECT 'infinity'::DATE AS d))", "d holds an infinite"),
        ("FROM majority((FROM t WHERE y), target := 'y')", "y is true in every row"),
        ("FROM majority(t, target := 'y', partition_by := 'id')", "Where id = 0: y is false"),
        ("WITH RECURSIVE t(x) AS (SELECT 1 UNION FROM total(t, of := x)) FROM t", "inside that recursive"),
        ("FROM predict(t, t)", "not a model"),
        ("FROM predict(majority(t, target := 'y'), (SELECT g FROM t))", "no column 'x', which the model"),
        ("FROM predict(majority(t, target := 'y'), (SELECT g, 'a' AS x FROM t))", "^x is not a number"),
        ("FROM predict((SELECT * REPLACE (2 AS format) FROM majority(t, target := 'y')), t)", "format 2"),
        ("FROM predict((SELECT * REPLACE (state[:99] AS state) FROM majority(t, target := 'y')), t)", "damaged"),
    ],
)
def test_a_wrong_call_is_explained(db, sql, message):
    with pytest.raises(rolap.Error, match=message):
        rows(db, sql)
    assert rows(db, "SELECT count(*) FROM t") == [(12,)]


def test_the_cells_together_have_a_limit(db, monkeypatch):
    monkeypatch.setattr("rolap.mining.cells.MOST_ROWS_MADE", 2)
    with pytest.raises(rolap.MiningError, match="more than 2 rows in all"):
        db.sql("FROM total(t, of := x, partition_by := g)")


def test_cells_get_all_columns_if_no_other_option_names_one(db):
    found = rows(db, "FROM frequent_itemsets((SELECT g, y FROM t), partition_by := g, min_count := 3)")
    assert [(row[0], row[2]) for row in found] == [(1, 3), (2, 3)]


def test_a_prefix_names_new_columns_apart(db):
    assert db.sql("FROM numbered(numbered(t), prefix := 'again_')").columns[-2:] == ["n", "again_n"]


def test_an_input_comes_from_an_aggregate_and_explain_runs_nothing(db):
    db.sql("CREATE MATERIALIZED VIEW by_g AS SELECT g, sum(x) AS x FROM t GROUP BY g")
    sql = "FROM total((SELECT g, sum(x)::INT AS x FROM t GROUP BY g), of := 'x')"
    assert [source.name for source in db.explain(sql).sources] == ["by_g"]
    assert "aggregate by_g" in rows(db, f"EXPLAIN REWRITE {sql}")[0][0]
    assert rows(db, f"EXPLAIN {sql}")[0][0] == "input of total"
    assert runs == []
    result = db.sql(sql)
    assert (result.fetchall(), [source.name for source in result.sources]) == ([(660,)], ["by_g"])


def test_a_result_is_mined_again_only_after_a_change(db):
    result = db.sql("FROM total(t, of := 'x')")
    assert (result.fetchall(), result.df().total[0], len(runs)) == ([(660,)], 660, 1)
    db.sql("DELETE FROM t WHERE id > 1")
    assert result.fetchall() == [(10,)]


def test_a_results_columns_follow_its_table(db):
    result = db.sql("FROM numbered(t)")
    db.sql("ALTER TABLE t DROP y")
    assert result.columns == ["id", "g", "x", "n"]


def test_predictions_leave_no_function_behind_and_outlive_their_result(db):
    sql = "FROM predict(majority(t, target := y), numbered(t))"
    tables = [db.sql(sql).to_arrow_reader(1).read_all() for _ in range(4)]
    assert list(map(len, tables)) == [12] * 4
    assert rows(db, "SELECT count(*) FROM duckdb_functions() WHERE starts_with(function_name, '_rolap')") == [(1,)]


@pytest.mark.parametrize("opening", ["", "BEGIN"])
def test_a_closed_connection_leaves_no_function_behind(db, opening):
    with db.cursor() as cursor:
        result = cursor.sql("FROM predict(majority(t, target := y), t)")
        cursor.sql(opening)
        assert len(result.fetchall()) == 12
    assert rows(db, "FROM duckdb_functions() WHERE starts_with(function_name, '_rolap')") == []


def test_an_option_without_its_name_is_explained_in_python(db):
    with pytest.raises(rolap.MiningError, match="takes data, and any other argument as name=value"):
        db.mine.total("t", "x")


def test_an_operator_sees_its_transaction_and_a_wrong_call_does_not_end_it(db):
    with db.transaction():
        db.sql("CREATE TEMP TABLE mine AS SELECT 4 AS x")
        with pytest.raises(rolap.MiningError):
            db.sql("CREATE TABLE u AS FROM total(mine, of := 'z')")
        assert rows(db, "FROM total(mine, of := 'x')") == [(4,)]
        assert rows(db, "SELECT prediction FROM predict(majority(t, target := 'y', features := 'x'), mine)") == [
            (True,)
        ]


def test_progress_is_told_and_an_interrupt_stops_the_work(db):
    def stop(step, done):
        threading.Thread(target=db.interrupt).start()

    with pytest.raises(rolap.QueryError, match="Interrupted"):
        db.sql("FROM endless(t)", progress=stop)


def test_python_has_the_same_operators(db):
    frame = pd.DataFrame({"x": [1, 2]}, index=[7, 9])
    inputs = ["t", "SELECT x FROM t WHERE g = 0;", frame, pa.table({"x": [5]}), db.mine.numbered("main.t")]
    assert [db.mine.total(given, of="x", times=np.int64(2)).fetchone()[0] for given in inputs] == [
        1320,
        360,
        6,
        10,
        1320,
    ]
    assert db.mine.predict(db.mine.majority("t", target="y"), pd.DataFrame({"G": [1], "x": [2]})).fetchone()[2] is True
    assert db.mine.total(data="t", of="x").fetchall() == [(660,)]
    with pytest.raises(rolap.MiningError, match="not Series"):
        db.mine.numbered(frame.x)
    with pytest.raises(rolap.QueryError, match="parameters"):
        db.mine.total("FROM t WHERE g = ?", times=2, of="x")
    with pytest.raises(AttributeError, match="Did you mean 'total'"):
        db.mine.totl("t")
    assert ("total", "One number.") in rows(db, "SELECT name, summary FROM rolap_functions()")


def test_a_result_can_be_registered(db):
    db.register("model", db.mine.majority("t", target="y"))
    assert rows(db, "SELECT DISTINCT prediction FROM predict(model, t)") == [(True,)]


def test_features_of_every_type(db):
    values = "(1.10, 'b', true, DATE '1970-01-03', TIMESTAMP '1970-01-01 12:00', TIME '00:01', INTERVAL 1 DAY, 'lo'::e)"
    db.sql(f"CREATE TYPE e AS ENUM ('lo', 'hi'); CREATE TABLE u AS FROM (VALUES {values})")
    db.sql("INSERT INTO u (col1, col7) VALUES ('a', 'hi'), (NULL, NULL)")
    first, second, third = rows(db, "FROM encoded(u)")
    assert first == (1.1, 1, 1, 2, 0.5, 60, 86400, 0)
    assert (second[1], second[2], second[7], third[1]) == (0, 2, 1, 2)
    assert np.isnan([second[0], *second[3:7]]).all()


def test_a_model_is_a_table_that_survives_parquet(db, tmp_path):
    db.sql(
        "CREATE TABLE u AS SELECT id, x, DATE '2026-01-01' + (g > 0)::INT AS day FROM t UNION ALL SELECT 12, 1, NULL"
    )
    db.sql(f"COPY (FROM majority(u, target := 'day', class_weight := {{'2026-01-01': 6}})) TO '{tmp_path}/m.parquet'")
    features, notes = db.sql(f"SELECT features, notes FROM '{tmp_path}/m.parquet'").fetchone()
    assert (features, len(notes)) == (["x"], 2)
    first = date(2026, 1, 1)
    assert rows(db, f"FROM predict('{tmp_path}/m.parquet', (SELECT NULL AS x))") == [
        (None, first, 0.75, {first: 0.75, date(2026, 1, 2): 0.25})
    ]


def test_each_row_meets_the_model_of_its_cell(db):
    db.sql("CREATE TABLE m AS FROM majority((FROM t WHERE g < 2), target := 'y', partition_by := 'g')")
    found = rows(db, "SELECT g, probability FROM predict(m, (FROM t LIMIT 4), partition_by := 'g')")
    assert found == [(0, 0.5), (1, 0.75), (2, None), (0, 0.5)]
    with pytest.raises(rolap.MiningError, match="this table has 2"):
        db.sql("FROM predict(m, t)")
