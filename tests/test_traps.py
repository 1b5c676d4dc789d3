"""Kinds of wrong answer that other OLAP systems have shipped, each tried on the bookshop of star.sql.

Every check compares names, types and rows with DuckDB. It names the source wherever only one is right.
"""

import pytest

import rolap
from tests.oracle import Twin

SHOPS = "sales JOIN shop USING (shop_id)"
BOOKS = "sales JOIN book USING (book_id)"
DAYS = "sales JOIN calendar USING (day_id)"
SUMS = "count(*) AS n, sum(copies) AS copies, sum(paid) AS paid"


def materialize(twin: Twin, select: str, name: str = "v") -> None:
    twin.run(f"CREATE MATERIALIZED VIEW {name} AS {select}")


def sums_by(twin: Twin, keys: str, tables: str = "sales") -> None:
    materialize(twin, f"SELECT {keys}, {SUMS} FROM {tables} GROUP BY ALL")


def sell(twin: Twin, day_id: int = 1) -> None:
    twin.run(f"INSERT INTO sales VALUES (12, 10, 1, {day_id}, 7, 3, 23.97)")


class TestRollingUp:
    def test_a_count_of_nothing_is_zero(self, star: Twin) -> None:
        sums_by(star, "shop_id")
        star.check("SELECT count(*), count(copies), sum(copies) FROM sales WHERE shop_id = 404", source="v")

    def test_a_sum_of_counts_keeps_the_type_of_a_count(self, star: Twin) -> None:
        sums_by(star, "shop_id")
        star.check("SELECT count(*), typeof(count(*)), count(*) + 1 FROM sales", source="v")

    def test_a_count_does_not_answer_a_distinct_count(self, star: Twin) -> None:
        materialize(star, "SELECT shop_id, count(reader_id) FROM sales GROUP BY shop_id")
        plan = star.check("SELECT count(DISTINCT reader_id) FROM sales", source="base")
        assert "reader_id" in " ".join(map(str, plan.refusals))

    def test_a_value_in_two_groups_is_distinct_once(self, star: Twin) -> None:
        distincts = "count(DISTINCT reader_id), sum(DISTINCT copies)"
        materialize(star, f"SELECT shop_id, {distincts} FROM sales GROUP BY shop_id")
        star.check(f"SELECT {distincts} FROM sales", source="v")
        star.check(f"SELECT shop_id, {distincts}, avg(DISTINCT copies) FROM sales GROUP BY ROLLUP (1)", source="v")

    def test_an_average_leaves_out_null_measures(self, star: Twin) -> None:
        sums_by(star, "region", SHOPS)
        star.check(f"SELECT region, avg(paid), count(paid) FROM {SHOPS} GROUP BY region", source="v")

    def test_averages_are_weighted(self, star: Twin) -> None:
        materialize(star, "SELECT shop_id, avg(paid) FROM sales GROUP BY shop_id")
        star.check("SELECT avg(paid), sum(paid), count(paid) FROM sales WHERE shop_id IN (10, 11)", source="v")

    @pytest.mark.parametrize("key", ["book_id", "price"])
    def test_a_key_is_summed_once_for_each_fact(self, star: Twin, key: str) -> None:
        sums_by(star, key, BOOKS)
        star.check(f"SELECT sum(price), avg(price) FROM {BOOKS}", source="v")

    def test_a_key_is_counted_once_for_each_fact(self, star: Twin) -> None:
        sums_by(star, "day_id")
        star.check("SELECT count(day_id) FROM sales WHERE day_id = 3", source="v")
        star.check("SELECT day_id, count(day_id) FROM sales GROUP BY day_id", source="v")

    def test_a_running_total_over_a_range(self, star: Twin) -> None:
        sums_by(star, "day", DAYS)
        running = f"SELECT sum(sum(copies)) OVER (ORDER BY day) AS so_far FROM {DAYS} WHERE day < DATE '2020-02-01'"
        star.check(f"SELECT max(so_far) FROM ({running} GROUP BY day)", source="v")


class TestChoosingAView:
    @pytest.mark.parametrize("clause", ["HAVING min(copies) = 1", "ORDER BY min(paid), shop_id"])
    def test_an_aggregate_outside_the_select_list_is_needed_too(self, star: Twin, clause: str) -> None:
        sums_by(star, "shop_id")
        star.check(f"SELECT shop_id FROM sales GROUP BY shop_id {clause}", source="base")

    def test_a_view_with_having_still_serves_every_group(self, star: Twin) -> None:
        materialize(star, "SELECT shop_id, sum(paid) AS takings FROM sales GROUP BY shop_id HAVING sum(paid) > 30")
        star.check("SELECT shop_id, sum(paid) FROM sales GROUP BY shop_id", source="v")
        star.check("SELECT * FROM v", source="v")

    def test_the_smaller_of_two_overlapping_views_answers(self, star: Twin) -> None:
        materialize(star, f"SELECT {SUMS}, max(paid), book_id, shop_id FROM sales GROUP BY ALL", "fine")
        materialize(star, f"SELECT max(paid), {SUMS}, shop_id FROM sales GROUP BY ALL", "coarse")
        star.check("SELECT count(*), shop_id FROM sales GROUP BY shop_id", source="coarse")
        star.check("SELECT count(*), book_id FROM sales GROUP BY book_id", source="fine")

    @pytest.mark.parametrize("condition", ["day_id <= 2", "copies > 1"], ids=["on a key", "on a measure"])
    def test_a_filtered_view_lacks_the_rows_where_its_filter_is_null(self, star: Twin, condition: str) -> None:
        materialize(star, f"SELECT book_id, {SUMS} FROM sales WHERE {condition} GROUP BY book_id")
        select = "SELECT book_id, count(*), sum(paid) FROM sales"
        star.check(f"{select} WHERE {condition} GROUP BY book_id", source="v")
        star.check(f"{select} GROUP BY book_id", source="base")
        star.check(f"{select} WHERE ({condition}) IS NOT FALSE GROUP BY book_id", source="base")


class TestJoins:
    @pytest.mark.parametrize("built_with", ["JOIN", "LEFT JOIN"])
    @pytest.mark.parametrize("asked_with", ["JOIN", "LEFT JOIN"])
    def test_orphans_are_told_from_a_null_attribute(self, star: Twin, built_with: str, asked_with: str) -> None:
        sums_by(star, "region", f"sales {built_with} shop USING (shop_id)")
        star.check(f"SELECT region, count(*) FROM sales {asked_with} shop USING (shop_id) GROUP BY region", source="v")
        star.check("SELECT count(*) FROM sales", source="v")

    @pytest.mark.parametrize(
        "shops",
        [
            "shop ON sales.shop_id = shop.shop_id AND region = 'North'",
            "(FROM shop WHERE region = 'North') AS shop ON sales.shop_id = shop.shop_id",
        ],
        ids=["in the condition", "in a subquery"],
    )
    def test_a_filter_inside_an_outer_join_is_not_a_where(self, star: Twin, shops: str) -> None:
        select = f"SELECT region, count(*) FROM sales LEFT JOIN {shops} GROUP BY region"
        with pytest.raises(rolap.MaterializeError):
            materialize(star, select)

        sums_by(star, "region", SHOPS)
        star.check(select)
        star.check("SELECT count(*) FROM sales LEFT JOIN shop USING (shop_id) WHERE region = 'North'", source="v")

    def test_an_expression_over_a_dimension_joined_back(self, star: Twin) -> None:
        sums_by(star, "day_id")
        star.check(f"SELECT date_trunc('quarter', day), sum(copies) FROM {DAYS} GROUP BY 1", source="v")

    def test_grouping_by_both_sides_of_a_join(self, star: Twin) -> None:
        sums_by(star, "shop_id, book_id")
        tables = "sales AS f JOIN book AS b ON b.book_id = f.book_id"
        star.check(f"SELECT f.book_id, b.book_id, sum(paid) FROM {tables} GROUP BY f.book_id, b.book_id", source="v")

    def test_no_joining_back_on_a_column_that_repeats(self, star: Twin) -> None:
        sums_by(star, "county", SHOPS)
        star.check(f"SELECT town, sum(paid) FROM {SHOPS} GROUP BY town", source="base")
        star.check(f"SELECT region, sum(paid) FROM {SHOPS} GROUP BY region")


class TestTimeGrain:
    def test_weeks_do_not_roll_up_into_months(self, star: Twin) -> None:
        sums_by(star, "date_trunc('week', day)", DAYS)
        star.check(f"SELECT date_trunc('month', day), sum(paid) FROM {DAYS} GROUP BY 1", source="base")
        star.check(f"SELECT year(day), sum(paid) FROM {DAYS} GROUP BY 1", source="base")

    def test_the_first_day_of_a_month_is_not_the_month(self, star: Twin) -> None:
        sums_by(star, "date_trunc('month', day)", DAYS)
        select = f"SELECT count(*) FROM {DAYS} WHERE"
        star.check(f"{select} day = DATE '2020-01-01'", source="base")
        star.check(f"{select} day >= DATE '2020-01-01' AND day < DATE '2020-02-01'", source="v")
        star.check(f"{select} day >= DATE '2020-01-02' AND day < DATE '2020-02-01'", source="base")


class TestChanges:
    def test_each_subquery_sees_new_rows(self, star: Twin) -> None:
        sums_by(star, "day_id")
        sell(star, day_id=5)
        total = "(SELECT sum(copies) FROM sales WHERE day_id = {})"
        star.check(f"SELECT * FROM {total.format(1)} AS old, {total.format(5)} AS new", source="v")

    def test_late_rows_join_a_month_already_stored(self, star: Twin) -> None:
        sums_by(star, "year, month", DAYS)
        sell(star, day_id=2)
        star.check(f"SELECT year, month, sum(paid) FROM {DAYS} GROUP BY year, month", source="v")

    def test_an_emptied_table_still_has_a_grand_total(self, star: Twin) -> None:
        materialize(star, f"SELECT {SUMS} FROM sales")
        star.run("DELETE FROM sales")
        star.check("SELECT count(*), sum(paid) FROM sales", source="v")
        star.db.refresh()
        star.check("SELECT count(*), sum(paid) FROM sales", source="v")

    def test_a_sum_that_loses_its_last_value_is_null(self, star: Twin) -> None:
        sums_by(star, "shop_id")
        star.run("DELETE FROM sales WHERE shop_id IN (10, 11) AND paid IS NOT NULL")
        star.check("SELECT shop_id, sum(paid) FROM sales GROUP BY shop_id", source="v")
        star.db.refresh()
        star.check("SELECT shop_id, sum(paid) FROM sales GROUP BY shop_id", source="v")

    @pytest.mark.parametrize(("ending", "source"), [("COMMIT", "base"), ("ROLLBACK", "v")])
    def test_writing_and_dropping_the_view_in_one_transaction(self, star: Twin, ending: str, source: str) -> None:
        sums_by(star, "shop_id")
        star.run("BEGIN")
        sell(star)
        star.run(f"DROP MATERIALIZED VIEW v; {ending}")
        star.check("SELECT sum(copies) FROM sales", source=source)

    def test_quoted_names_do_not_break_a_write(self, star: Twin) -> None:
        select = 'SELECT shop_id AS "Shop", sum(copies) AS "Copies ""Sold""" FROM sales GROUP BY 1'
        materialize(star, select)
        sell(star)
        star.check(select, source="v")

    @pytest.mark.parametrize("order", [1, -1], ids=["delete first", "build first"])
    def test_deleted_rows_are_not_counted(self, star: Twin, order: int) -> None:
        build = f"CREATE MATERIALIZED VIEW v AS SELECT shop_id, {SUMS} FROM sales GROUP BY shop_id"
        star.run(";".join(["DELETE FROM sales WHERE receipt = 4", build][::order]))
        star.check("SELECT sum(copies) FROM sales", source="v")

    def test_an_update_that_keeps_the_row_count(self, star: Twin) -> None:
        sums_by(star, "book_id")
        star.run("UPDATE sales SET copies = 20 WHERE receipt = 6")
        star.check("SELECT book_id, sum(copies) FROM sales GROUP BY book_id", source="v")


class TestGroupingSets:
    @pytest.fixture(autouse=True)
    def view(self, star: Twin) -> None:
        sums_by(star, "shop_id, book_id, day_id")

    def test_every_set_comes_back(self, star: Twin) -> None:
        sets = "GROUPING SETS ((shop_id, book_id), (shop_id))"
        star.check(f"SELECT shop_id, book_id, count(*) FROM sales GROUP BY {sets}", source="v")

    @pytest.mark.parametrize("construct", ["CUBE", "ROLLUP"])
    def test_subtotals(self, star: Twin, construct: str) -> None:
        star.check(f"SELECT shop_id, day_id, sum(paid) FROM sales GROUP BY {construct} (shop_id, day_id)", source="v")

    def test_a_repeated_key_repeats_its_rows(self, star: Twin) -> None:
        star.check("SELECT book_id, count(*) FROM sales GROUP BY CUBE (book_id, book_id)", source="v")

    def test_a_sort_key_that_depends_on_another_except_in_subtotals(self, star: Twin) -> None:
        select = f"SELECT month, month % 2, count(*) FROM {DAYS} GROUP BY CUBE (month, month % 2)"
        star.check(f"{select} ORDER BY month, month % 2 DESC LIMIT 8", source="v")

    def test_a_key_pinned_by_a_filter_is_null_in_subtotals(self, star: Twin) -> None:
        star.check(f"SELECT genre, count(*) FROM {BOOKS} WHERE genre = 'novel' GROUP BY ROLLUP (genre)", source="v")

    def test_a_key_that_is_also_an_argument(self, star: Twin) -> None:
        star.check(f"SELECT county, count(county) FROM {SHOPS} GROUP BY GROUPING SETS (county, town)", source="v")

    @pytest.mark.parametrize("emptied", [False, True])
    def test_two_empty_sets_give_two_rows(self, star: Twin, emptied: bool) -> None:
        star.run(f"DELETE FROM sales WHERE {emptied}")
        star.check("SELECT count(*), sum(paid) FROM sales GROUP BY GROUPING SETS ((), ())", source="v")

    def test_keys_that_a_join_makes_equal_stay_apart(self, star: Twin) -> None:
        keys, tables = "f.book_id, f.day_id, b.book_id", "sales AS f JOIN book AS b ON f.book_id = b.book_id"
        star.check(f"SELECT {keys} FROM {tables} GROUP BY ROLLUP ({keys})", source="v")

    def test_distinct_over_a_rollup_on_many_threads(self, star: Twin) -> None:
        star.run("SET threads = 4")
        for _ in range(10):
            star.check(
                "SELECT DISTINCT day_id, book_id FROM sales GROUP BY ROLLUP (book_id, day_id, day_id)", source="v"
            )

    def test_grouping_beside_an_ordered_aggregate(self, star: Twin) -> None:
        select = "SELECT grouping(book_id), list(paid ORDER BY receipt) FROM sales GROUP BY ROLLUP (book_id)"
        star.check(select, source="base")

    def test_a_plain_key_after_a_cube(self, star: Twin) -> None:
        star.check("SELECT day_id, shop_id, count(*) FROM sales GROUP BY CUBE (day_id), shop_id", source="v")

    def test_a_limit_straight_after_a_rollup(self, star: Twin) -> None:
        star.check("SELECT day_id, count(*) FROM sales GROUP BY ROLLUP (day_id) LIMIT 50", source="v")


class TestWritingSqlBackOut:
    @pytest.fixture(autouse=True)
    def view(self, star: Twin) -> None:
        materialize(star, f"SELECT day, {SUMS}, min(paid), max(paid) FROM {DAYS} GROUP BY day")

    def test_adding_an_interval(self, star: Twin) -> None:
        star.check(f"SELECT date_add(day, INTERVAL 2 MONTH), count(*) FROM {DAYS} GROUP BY 1", source="v")

    def test_a_difference_of_dates_in_some_unit(self, star: Twin) -> None:
        star.check(f"SELECT date_sub('week', day, DATE '2020-12-25'), count(*) FROM {DAYS} GROUP BY 1", source="v")

    def test_a_struct_is_cast_by_field_name(self, star: Twin) -> None:
        spread = "{'least': min(paid), 'most': max(paid)}"
        star.check(f"SELECT CAST({spread} AS STRUCT(most DOUBLE, least DOUBLE)) FROM sales", source="v")

    def test_names_keep_their_case(self, star: Twin) -> None:
        star.check(
            'SELECT "Takings", SOLD FROM (SELECT sum(paid) AS "Takings", sum(copies) AS Sold FROM sales)', source="v"
        )
