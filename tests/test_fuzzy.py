"""Fuzzy sets: the scalar functions, the operators, and sums that are weighted by degrees or by any other key."""

import math
from pathlib import Path

import duckdb
import pytest

import rolap
from rolap.cli import grocery
from rolap.mining.fuzzy import SCALARS
from tests.oracle import Twin
from tests.sqltext import statements

STAR = "sales JOIN shop USING (shop_id) JOIN book USING (book_id)"
DEAR = "fuzzy_trapezoid(price, 6, 10, 'inf', 'inf')"
MACROS = "SELECT count(*) FROM duckdb_functions() WHERE NOT internal"


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        db.sql("CREATE TABLE t AS SELECT unnest([0, 10, 15, 20, 20, 30, 35, 40, NULL])::DECIMAL(4, 1) AS x, 'a' AS s")
        yield db


def value(db, sql):
    ((only,),) = db.sql(sql).fetchall()
    return only


def teach(twin):
    for scalar in SCALARS.values():
        twin.duck.execute(scalar.macro)
    return twin


class TestScalars:
    @pytest.mark.parametrize(
        ("call", "degrees"),
        [
            ("fuzzy_triangle(x, 10, 20, 40)", [0, 0, 0.5, 1, 1, 0.5, 0.25, 0]),
            ("fuzzy_triangle(x, 20, 20, 20)", [0, 0, 0, 1, 1, 0, 0, 0]),
            ("fuzzy_trapezoid(x, 10, 20, 30, 40)", [0, 0, 0.5, 1, 1, 1, 0.5, 0]),
            ("fuzzy_trapezoid(x, 10, 10, 35, 35)", [0, 1, 1, 1, 1, 1, 1, 0]),
            ("fuzzy_trapezoid(x, 10, 20, 'inf', 'inf')", [0, 0, 0.5, 1, 1, 1, 1, 1]),
            ("fuzzy_trapezoid(x, '-inf', 10, 30, 40)", [1, 1, 1, 1, 1, 1, 0.5, 0]),
            ("fuzzy_gaussian(x, 20, 10)", [math.exp(-z * z / 2) for z in (2, 1, 0.5, 0, 0, 1, 1.5, 2)]),
            ("fuzzy_sigmoid(x, 20, 1000)", [0, 0, 0, 0.5, 0.5, 1, 1, 1]),
            ("fuzzy_sigmoid(x, 20, -0.1)", [1 / (1 + math.exp(z)) for z in (-2, -1, -0.5, 0, 0, 1, 1.5, 2)]),
            ("fuzzy_and(x / 40, 0.5)", [0, 0.25, 0.375, 0.5, 0.5, 0.5, 0.5, 0.5]),
            ("fuzzy_or(fuzzy_not(x / 40), 0.5)", [1, 0.75, 0.625, 0.5, 0.5, 0.5, 0.5, 0.5]),
        ],
    )
    def test_degrees(self, db, call, degrees):
        assert value(db, f"SELECT list({call} ORDER BY x) FROM t") == pytest.approx([*degrees, None])

    def test_odd_numbers(self, db):
        calls = "fuzzy_triangle('nan', 0, 1, 2), fuzzy_triangle(1, 0, NULL, 2), fuzzy_gaussian('inf', 0, 1)"
        assert value(db, f"SELECT [{calls}, fuzzy_triangle(0, -2147483647, 2147483647, 2147483647)]") == [
            None,
            None,
            0,
            0.5,
        ]

    @pytest.mark.parametrize(
        "call", ["fuzzy_triangle(x, 3, 2, 4)", "fuzzy_gaussian(x, 0, 0)", "fuzzy_sigmoid(x, 1, 0)"]
    )
    def test_a_shape_that_is_none_is_an_error(self, db, call):
        with pytest.raises(rolap.Error, match=r"fuzzy_\w+ needs"):
            db.sql(f"SELECT {call} FROM t").fetchall()

    def test_they_are_listed(self, db):
        assert value(db, "SELECT list(name) FROM rolap_functions() WHERE kind = 'scalar'") == sorted(SCALARS)

    def test_they_come_on_demand_and_leave_a_read_only_file_alone(self, tmp_path):
        with rolap.connect(path := tmp_path / "w.duckdb") as db:
            db.sql("CREATE MACRO m(x) AS fuzzy_not(x); CREATE VIEW v AS SELECT m(0.25); CREATE VIEW w AS FROM v")
        before = path.read_bytes()
        with rolap.connect(path, read_only=True) as db:
            assert value(db, "FROM w") == value(db.cursor(), "SELECT FUZZY_NOT(0.25)") == 0.75
        assert path.read_bytes() == before
        with duckdb.connect(path) as plain:
            assert value(plain, MACROS) == 1

    def test_they_stay_away_until_a_view_of_another_connection_or_file_needs_them(self, tmp_path):
        with rolap.connect(path := tmp_path / "w.duckdb") as db:
            db.sql("CREATE TABLE t (fuzzy_order INTEGER)")
            assert value(db, MACROS) == 0
            db.cursor().sql("CREATE VIEW v AS SELECT fuzzy_not(0.25)")
            assert value(db, "FROM v") == 0.75
            db.sql(f"EXPORT DATABASE '{tmp_path}/backup'")
        for script in (f"ATTACH '{path}'; FROM w.v", f"IMPORT DATABASE '{tmp_path}/backup'; FROM v"):
            with rolap.connect() as db:
                assert value(db, script) == 0.75

    def test_logic_reads_each_argument_once(self, db):
        assert value(db, "SELECT " + "fuzzy_or(fuzzy_and(" * 15 + "0.5" + ", 1), 0)" * 15) == 0.5
        assert value(db, "SELECT [fuzzy_and('nan', 1), fuzzy_or(1, NULL), fuzzy_not('nan')]") == [None] * 3

    def test_a_shape_reads_each_argument_once(self, db):
        degrees = "SELECT fuzzy_triangle(random() * 4, 1, (SELECT 2), 3) AS a FROM range(999)"
        assert value(db, f"SELECT min(a) = 0 AND max(a) BETWEEN 0.9 AND 1 FROM ({degrees})")
        assert value(db, "SELECT fuzzy_triangle(c, b, a, x) FROM (SELECT 1 AS c, 0 AS b, 4 AS a, 5 AS x)") == 0.25

    @pytest.mark.parametrize("kind", ["", "TEMP"])
    def test_a_users_macro_wins_even_if_it_comes_later(self, kind):
        with rolap.connect() as db:
            assert value(db, "SELECT fuzzy_not(0.25)") == 0.75
            db.sql(f"CREATE {kind} MACRO fuzzy_not(a) AS 7")
            assert value(db, "SELECT fuzzy_not(0.25) + fuzzy_or(0, 1)") == 8
            db.sql("DROP MACRO fuzzy_not")
            assert value(db, "SELECT fuzzy_not(0.25)") == 0.75
            db.cursor().sql("CREATE MACRO fuzzy_not(a) AS 9")
            assert value(db, "SELECT fuzzy_not(0.25)") == 9

    def test_they_come_again_after_a_rollback(self):
        with rolap.connect() as db:
            db.sql("BEGIN; SELECT fuzzy_not(1); ROLLBACK")
            assert value(db, "SELECT fuzzy_not(1)") == 0

    def test_a_view_that_stores_degrees_is_kept_up_after_reopening(self, tmp_path):
        query = f"SELECT region, max(paid * {DEAR}) FROM {STAR} GROUP BY region"
        with rolap.connect(path := tmp_path / "w.duckdb") as db:
            db.sql(Path(__file__).with_name("star.sql").read_text())
            db.sql(f"CREATE MATERIALIZED VIEW v AS {query}; INSERT INTO sales VALUES (12, 20, 3, 1, 7, 9, 108)")
        with rolap.connect(path) as db:
            db.refresh()
        with rolap.connect(path) as db:
            assert [aggregate.freshness for aggregate in db.status().aggregates] == ["fresh"]
            result = db.sql("FROM v", route="aggregate")
            assert ("South", 108) in result.fetchall()
            assert result.sources[0].name == "v"

    def test_a_models_measure_may_use_them(self, tmp_path):
        (model := tmp_path / "model.toml").write_text('[cubes.f]\nmeasures.many = "sum(fuzzy_triangle(n, 0, 4, 4))"')
        with rolap.connect(path := tmp_path / "w.duckdb") as db:
            db.sql("CREATE TABLE f AS FROM range(5) t(n)")
            db.define(model)
        with rolap.connect(path) as db:
            db.materialize(by=["n"])
            assert value(db, db.cube().to_sql()) == 2.5


class TestOperators:
    def test_fuzzify_agrees_with_the_scalars(self, db):
        sets = "{'a': [10, 20, 40], 'b': [0, 0, 12.5, 33], 'c': {'gaussian': [20, 7]}, 'd': {'sigmoid': [20, -0.3]}}"
        calls = "fuzzy_triangle(x, 10, 20, 40), fuzzy_trapezoid(x, 0, 0, 12.5, 33), fuzzy_gaussian(x, 20, 7)"
        assert (
            db.sql(f"SELECT x_a, x_b, x_c, x_d FROM fuzzify(t, feature := 'x', sets := {sets})").fetchall()
            == db.sql(f"SELECT {calls}, fuzzy_sigmoid(x, 20, -0.3) FROM t").fetchall()
        )

    def test_support_and_kernel(self, db):
        result = db.mine.fuzzy_sets(
            "t", feature="x", sets={"mid": [10, 20, 30, 40], "far": [50, 60, math.inf, math.inf]}
        )
        assert result.fetchall() == [("mid", [15, 20, 30, 35], [20, 30], 5, 3, 4, 1), ("far", [], [], 0, 0, 0, 0)]
        assert str(result.types[1]) == "DECIMAL(4,1)[]"

    def test_no_rows(self, db):
        assert db.mine.fuzzify("FROM t LIMIT 0", feature="x", sets={"a": [1, 2, 3]}).fetchall() == []
        assert db.mine.fuzzy_sets("FROM t LIMIT 0", feature="x", sets={"a": [1, 2, 3]}).fetchall()[0][1] == []

    @pytest.mark.parametrize(
        ("feature", "shape", "message"),
        [
            ("s", [1, 2, 3], "not a number"),
            ("x", [1, 2], "three numbers"),
            ("x", [3, 2, 1], "needs a <= b"),
            ("x", {"gausian": [1, 2]}, "gaussian"),
            ("x", {"sigmoid": [1]}, "centre, slope"),
        ],
    )
    def test_mistakes(self, db, feature, shape, message):
        with pytest.raises(rolap.Error, match=message):
            db.mine.fuzzify("t", feature=feature, sets={"a": shape})


class TestWeightedSums:
    @pytest.mark.parametrize("key", ["price", "book_id", None])
    def test_a_cube_comes_from_plain_sums(self, star, key):
        teach(star).run("ALTER TABLE sales ADD litres DOUBLE; UPDATE sales SET litres = copies / 3 - 1")
        star.run("UPDATE book SET price = NULL WHERE book_id = 2")
        if key:
            sums = "sum(paid), sum(copies), sum(litres)"
            star.run(f"CREATE MATERIALIZED VIEW v AS SELECT region, {key}, {sums} FROM {STAR} GROUP BY ALL")
        else:
            star.db.index("sales")
        star.run("INSERT INTO sales VALUES (12, 20, 1, 1, 7, -9, -71.91, 0.5)")
        for calls in (
            f"sum(paid * {DEAR}), avg({DEAR} * copies), sum({DEAR}), sum(litres * fuzzy_not({DEAR}))",
            f"sum(paid * {DEAR} * fuzzy_gaussian(price, 8, 3)) FILTER (region = 'North')",
            "sum(copies * price * ln(price) / 3), sum(paid / price), sum(copies * price)",
        ):
            query = f"SELECT region, {calls} FROM {STAR} GROUP BY CUBE (region)"
            star.check(query, route="aggregate" if key else "index", source="v" if key else "index")

    @pytest.fixture
    def weighted(self, twin):
        teach(twin).run(
            """
            CREATE TABLE f (w DOUBLE, n INTEGER, x DOUBLE);
            INSERT INTO f VALUES (0.5, 5, 1e308), (0.5, -3, 1e308), (9, 1, 1e308), (9, 1, -1e308), (NULL, 1, 1),
                ('inf', 5, 1), ('inf', -3, 1), (1e308, 5, 1), (1e308, -5, 1), (0, 5, 'inf'), (0, -3, 1), ('nan', 1, 1);
            CREATE MATERIALIZED VIEW v AS SELECT w, sum(n), sum(x) FROM f GROUP BY w
            """
        )
        return twin

    @pytest.mark.parametrize("product", ["n * w", "n / w", "x * w", "x * fuzzy_or(w, 0)", "n * w::FLOAT"])
    def test_overflow_and_infinity_give_duckdbs_answer(self, weighted, product):
        for weight in ("0.5", "9", "'inf'", "1e308", "0", "'nan'", "NULL"):
            weighted.check(f"SELECT sum({product}) FROM f WHERE w IS NOT DISTINCT FROM {weight}")

    def test_it_is_not_risked_in_a_transaction_or_a_build(self, weighted):
        weighted.check("SELECT sum(n * w) FROM f WHERE w < 10", source="v")
        weighted.run("BEGIN")
        weighted.check("SELECT w, sum(n * w) FROM f GROUP BY w", source="base")
        weighted.run("COMMIT; CREATE MATERIALIZED VIEW total AS SELECT sum(n * w) FROM f")
        weighted.check("FROM total", source="total")


def test_the_grocery_example():
    cube, young, sets, thirty = statements((Path(__file__).parents[1] / "sql/mining/fuzzy_sales.sql").read_text())
    with Twin() as twin:
        grocery.generate(teach(twin).run, 5000)
        twin.db.define(grocery.MODEL)
        twin.check(cube, source="base")
        assert twin.db.status().misses[0].query.startswith("sum(sales.sales_amt) by customer.income")  # for the advisor
        twin.db.materialize(by=["market.region", "product.category", "customer.customer_id"])
        for query in (cube, young):
            twin.check(query, source="aggregate")
        *_, (_, _, revenue, to_high_income) = twin.db.sql(cube).fetchall()
        assert 0 < to_high_income < revenue
        assert twin.db.sql(young).fetchall()[0][0] == twin.db.sql(sets).fetchall()[-1][0] == "Student"
        assert twin.db.sql(thirty).fetchall()[0][1:3] == (list(range(27, 34)), [29, 30, 31])
