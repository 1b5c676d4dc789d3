"""What a load does to the warehouse: matching, modes, history, transactions, aggregates, and the command."""

import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pytest
from click.testing import CliRunner

import rolap
from rolap import LoadError, materializing
from rolap.cli import main

HEADER = "id,shop_id,day,amount\n"
MONDAY = HEADER + "1,1,2026-01-05,10.00\n2,2,2026-01-05,20.00\n"
TUESDAY = HEADER + "3,1,2026-01-06,5.00\n"
BY_CITY = "SELECT city, sum(amount) FROM sales JOIN shop USING (shop_id) GROUP BY city ORDER BY city"

Save = Callable[[str, str], str]


@pytest.fixture
def save(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Save:
    monkeypatch.chdir(tmp_path)

    def save(name: str, text: str) -> str:
        Path(name).write_text(text)
        return name

    return save


@pytest.fixture
def db(save: Save) -> Iterator[rolap.Warehouse]:
    """Two shops, and Monday's sales."""
    with rolap.connect() as db:
        db.load("shop", save("shop.csv", "shop_id,city\n1,Oslo\n2,Rome\n"))
        db.load("sales", save("monday.csv", MONDAY))
        yield db


@pytest.fixture
def modelled(db: rolap.Warehouse, save: Save) -> rolap.Warehouse:
    model = '[dimensions.shop]\nkey = "shop_id"\n[cubes.sales]\njoins.shop = "shop_id"\nmeasures.m = "sum(amount)"'
    db.define(save("model.toml", model))
    db.materialize("sales", by=["shop.city"], name="cities")
    return db


def column(db: rolap.Warehouse, sql: str = "SELECT amount FROM sales ORDER BY id") -> list[Any]:
    return [row[0] for row in db.sql(sql).fetchall()]


def test_columns_match_by_name(db: rolap.Warehouse) -> None:
    db.load("sales", io.StringIO("AMOUNT , Day,Shop ID,id\n5,2026-01-06,1,3\n"))
    assert db.sql("FROM sales WHERE id = 3").fetchall() == [(3, 1, date(2026, 1, 6), 5)]


def test_other_columns_are_named_then_reconciled(db: rolap.Warehouse, save: Save) -> None:
    file = save("other.csv", "id,shop,cents,note\n3,1,550,hi\n")
    with pytest.raises(LoadError, match=r"(?s)table: shop, cents, note.*source: shop_id, day, amount.*shop=shop_id"):
        db.load("sales", file)
    fills = {"amount": "cents::INT / 100 -- in euros", "day": "'2026-01-06'"}
    db.load("sales", file, rename={"Shop": "shop_id"}, set=fills, ignore="note")
    assert db.sql("FROM sales WHERE id = 3").fetchall() == [(3, 1, date(2026, 1, 6), Decimal("5.5"))]


def test_an_expression_may_look_up_and_may_fail(db: rolap.Warehouse, save: Save) -> None:
    file = save("towns.csv", "id,town,day,amount\n3,Rome,2026-01-06,1\n4,Oslo,2026-01-06,x\n")
    fills = {"shop_id": "(SELECT shop_id FROM shop WHERE city = town)", "amount": "amount::INT"}
    with pytest.raises(LoadError, match="line 3, column amount: its --set expression fails"):
        db.load("sales", file, set=fills)
    db.load("sales", file, set=fills, rejects="bad")
    assert column(db, "SELECT shop_id FROM sales WHERE id > 2") == [2]


def test_odd_names(db: rolap.Warehouse, save: Save) -> None:
    db.sql("CREATE SCHEMA raw")
    for mode in ("append", "replace"):
        db.load('raw.it\'s "x"', save("it's.csv", 'select,"a""b",c.d,line,v\n1,2,3,4,5\n'), mode=mode, set={"e f": "1"})
    assert db.sql('FROM raw."it\'s ""x"""').columns == ["select", 'a"b', "c.d", "line", "v", "e f"]


def test_one_bad_file_stops_them_all(db: rolap.Warehouse, save: Save) -> None:
    save("day-1.csv", TUESDAY)
    save("day-2.csv", HEADER + "4,1,2026-01-07,1\n5,1,2026-01-07,ten\n")
    with pytest.raises(LoadError, match=r"day-2\.csv, line 3, column amount: 'ten'"):
        db.load("sales", "day-*.csv", mode="replace")
    assert column(db) == [10, 20]
    assert column(db, "SELECT count(*) FROM rolap_loads") == [2]


def test_rejects(db: rolap.Warehouse, save: Save) -> None:
    db.sql("ALTER TABLE sales ALTER id SET NOT NULL")
    loaded = db.load("sales", save("x.csv", TUESDAY + "4,1,soon,1\n\n5,1\n,1,2026-01-06,1\n"), rejects="bad")
    assert (loaded.rows, loaded.rejected, column(db)) == (1, 3, [10, 20, 5])
    assert db.sql("SELECT line, column_name, value, reason, record ->> 'id' FROM bad ORDER BY 1").fetchall() == [
        (3, "day", "soon", "is not a valid DATE", "4"),
        (5, None, None, "it has 2 fields, where the header has 4", "5"),
        (6, "id", None, "it is empty, but needs a value", None),
    ]


def test_a_file_is_appended_once(db: rolap.Warehouse, save: Save) -> None:
    loaded = db.load("sales", "monday.csv", save("copy.csv", MONDAY), save("a.csv", TUESDAY), save("b.csv", TUESDAY))
    assert (loaded.skipped, column(db)) == (["monday.csv", "copy.csv", "b.csv"], [10, 20, 5])
    with pytest.raises(LoadError, match=r"has changed.*--replace-where.*--force"):
        db.load("sales", save("monday.csv", MONDAY + "9,1,2026-01-05,1\n"))
    assert db.load("sales", "monday.csv", force=True).rows == 3
    assert column(db, "SELECT rows FROM rolap_loads WHERE table_name = 'sales'") == [2, 1, 3]


def test_threads_append_a_file_once(db: rolap.Warehouse, save: Save) -> None:
    with ThreadPoolExecutor() as pool:
        loads = pool.map(rolap.Warehouse.load, [db.cursor(), db.cursor()], ["sales"] * 2, [save("a.csv", TUESDAY)] * 2)
        assert sorted(loaded.rows for loaded in loads) == [0, 1]


@pytest.mark.parametrize("change", ["DROP TABLE sales", "DELETE FROM sales", None])
def test_history_ends_with_the_rows(db: rolap.Warehouse, save: Save, change: str | None) -> None:
    if change:
        db.sql(change)
    db.load("sales", save("tuesday.csv", TUESDAY), mode="append" if change else "replace")
    db.load("sales", "monday.csv")
    assert column(db) == [10, 20, 5]


@pytest.mark.parametrize(
    ("change", "loaded"),
    [
        ("CREATE OR REPLACE TABLE sales AS SELECT 9 AS id, 9 AS shop_id, current_date AS day, 19.25 AS amount", 2),
        ("CREATE OR REPLACE TABLE sales AS FROM sales ORDER BY id DESC", 0),
        ("DELETE FROM sales WHERE id = 1", 0),
        ("UPDATE sales SET amount = amount + 1", 0),
    ],
)
def test_a_file_is_skipped_only_while_its_rows_are_there(db: rolap.Warehouse, change: str, loaded: int) -> None:
    db.sql(change)
    assert db.load("sales", "monday.csv").rows == loaded
    assert db.load("sales", "monday.csv").skipped


def test_old_rows_that_were_deleted_stay_out(db: rolap.Warehouse, save: Save) -> None:
    db.load("sales", save("tuesday.csv", TUESDAY))
    db.sql("DELETE FROM sales WHERE day < '2026-01-06'")
    assert db.load("sales", "*day.csv").skipped == ["monday.csv", "tuesday.csv"]


@pytest.mark.parametrize(
    "change", ["INSERT INTO sales VALUES (9, 1, '2026-02-01', 1)", "DELETE FROM sales WHERE id = 1"]
)
def test_rows_that_may_have_been_updated_are_not_loaded_again(db: rolap.Warehouse, save: Save, change: str) -> None:
    db.sql("UPDATE sales SET amount = 0")
    db.sql(change)
    with pytest.raises(LoadError, match=r"has none of its rows now.*--force"):
        db.load("sales", "monday.csv")
    nightly = db.load("sales", ["monday.csv", save("tuesday.csv", TUESDAY)])
    assert (nightly.skipped, nightly.sources) == (["monday.csv"], ["tuesday.csv"])
    assert "none of its rows" in nightly.notes[0]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE sales SET amount = 0; DELETE FROM sales WHERE day < '2026-01-06'",
        "UPDATE sales SET id = -id, shop_id = -shop_id, amount = 0",
        "DELETE FROM sales WHERE day = '2026-01-06'",
    ],
)
def test_a_nightly_load_outlasts_changes_to_old_rows(db: rolap.Warehouse, save: Save, change: str) -> None:
    db.load("sales", save("tuesday.csv", TUESDAY + "4,1,2026-01-06,6\n"))
    db.sql(change)
    save("wednesday.csv", HEADER + "5,1,2026-01-07,7\n")
    assert db.load("sales", "*day.csv").sources == ["wednesday.csv"]


def test_rows_that_kept_one_value_are_not_loaded_twice(db: rolap.Warehouse, save: Save) -> None:
    db.load("sales", save("tuesday.csv", TUESDAY + "4,1,2026-01-06,6\n"))
    db.sql("UPDATE sales SET id = -id, shop_id = -shop_id, amount = 0; DELETE FROM sales WHERE day < '2026-01-06'")
    with pytest.raises(LoadError, match="has none of its rows now"):
        db.load("sales", "*day.csv")


@pytest.mark.parametrize("tuesday", [TUESDAY, TUESDAY + "  \n"], ids=["regular", "irregular"])
def test_a_table_that_was_replaced_gets_its_files_again(db: rolap.Warehouse, save: Save, tuesday: str) -> None:
    db.load("sales", save("tuesday.csv", tuesday + "4,1,2026-01-06,6.00\n"))
    db.sql("CREATE OR REPLACE TABLE sales AS SELECT 9 AS id, 9 AS shop_id, DATE '2025-01-01' AS day, 19.25 AS amount")
    assert db.load("sales", "*day.csv").rows == 4


@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_file_is_not_skipped_for_a_value_by_chance(db: rolap.Warehouse, save: Save, is_corrected: bool) -> None:
    if is_corrected:
        db.load("sales", save("fix.csv", TUESDAY), mode="upsert", key="id")
    db.sql("CREATE OR REPLACE TABLE sales AS SELECT id + 8 AS id, 1 AS shop_id, day + 9 AS day, 0 AS amount FROM sales")
    db.sql("DELETE FROM sales WHERE id = 11")
    with pytest.raises(LoadError, match="has none of its rows now"):
        db.load("sales", ["monday.csv", save("tuesday.csv", HEADER + "4,1,2026-01-06,6\n")])


def test_a_file_that_no_longer_fits_a_columns_type_is_skipped(db: rolap.Warehouse) -> None:
    db.sql("ALTER TABLE sales ALTER day TYPE INTEGER USING year(day)")
    assert db.load("sales", "monday.csv").skipped


def test_no_history_yet() -> None:
    with rolap.connect() as db:
        assert db.sql("SELECT source, rows FROM rolap_loads").fetchall() == []


def test_replace_where(db: rolap.Warehouse, save: Save) -> None:
    db.load("sales", save("tuesday.csv", TUESDAY))
    with pytest.raises(LoadError, match="line 2: it is outside --replace-where"):
        db.load("sales", "tuesday.csv", replace_where="day = '2026-01-05'")
    for _ in range(2):
        db.load("sales", save("monday.csv", HEADER + "1,1,2026-01-05,11\n"), replace_where="sales.day = '2026-01-05'")
    assert column(db) == [11, 5]
    assert db.load("sales", "monday.csv").skipped


def test_a_bare_header_empties_nothing(db: rolap.Warehouse, save: Save) -> None:
    with pytest.raises(LoadError, match="--force"):
        db.load("sales", save("empty.csv", HEADER), mode="replace")
    assert db.load("sales", "empty.csv", mode="replace", force=True).replaced == 2


def test_upsert(db: rolap.Warehouse, save: Save) -> None:
    file = save("fix.csv", TUESDAY + "2,2,2026-01-05,21\n")
    loaded = db.load("sales", file, mode="upsert", key="ID")
    assert (loaded.rows, loaded.replaced, column(db)) == (2, 1, [10, 21, 5])
    with pytest.raises(LoadError, match="sales has 2 rows with day '2026-01-05'"):
        db.load("sales", file, mode="upsert", key="day")
    with pytest.raises(LoadError, match="lines 2 and 3 have the same key, id '3'"):
        db.load("sales", io.StringIO(TUESDAY + "3,2,2026-01-05,1\n"), mode="upsert", key="id")


def test_upsert_keeps_references_and_surrogate_keys(db: rolap.Warehouse) -> None:
    db.sql("CREATE SEQUENCE ids; CREATE TABLE item (id INT PRIMARY KEY DEFAULT nextval('ids'), sku TEXT, name TEXT)")
    db.load("item", io.StringIO("sku,name\nA,old\n"))
    db.sql("CREATE TABLE sold (id INT REFERENCES item); INSERT INTO sold VALUES (1)")
    db.load("item", io.StringIO("sku,name\nA,new\nB,other\n"), mode="upsert", key="sku")
    assert db.sql("FROM item ORDER BY id").fetchall() == [(1, "A", "new"), (2, "B", "other")]
    with pytest.raises(LoadError, match=r"line 2: item already has a row with id '2'.*upsert"):
        db.load("item", io.StringIO("id,sku,name\n2,C,x\n"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "upsrt"}, "Did you mean 'upsert'"),
        ({"mode": "upsert"}, "needs a --key"),
        ({"key": "id"}, "--key is for"),
        ({"replace_where": "true) OR (true"}, "one SQL expression"),
        ({"replace_where": "day ="}, "--replace-where"),
        ({"replace_where": "dya = 1"}, "--replace-where.*dya"),
        ({"set": {"amount": "amount / 2"}}, "cast them"),
        ({"set": {"amount": "amount::MONEY"}}, "--set amount"),
        ({"set": {"amount": "count(*)"}}, "aggregates"),
        ({"rename": {"amout": "x"}}, "Did you mean 'amount'"),
        ({"date_format": "DD/MM/YYYY"}, "pattern such as"),
        ({"encoding": "klingon"}, "no --encoding"),
        ({"rejects": "shop"}, "something else"),
        ({"ignore": "day"}, "Not in the source: day"),
    ],
)
def test_wrong_options_leave_a_transaction_whole(db: rolap.Warehouse, options: dict[str, Any], message: str) -> None:
    with db.transaction():
        db.sql("DELETE FROM sales WHERE id = 2")
        with pytest.raises(LoadError, match=message):
            db.load("sales", io.StringIO(TUESDAY), **options)
    assert column(db) == [10]


def test_loads_share_a_transaction(modelled: rolap.Warehouse, save: Save) -> None:
    db = modelled
    with pytest.raises(LoadError), db.transaction():
        db.load("sales", save("tuesday.csv", TUESDAY))
        db.load("sales", "missing.csv")
    with db.transaction():
        db.load("sales", "tuesday.csv")
        for bad in ("4,1,2026-01-06,x\n", "4,1\n", '4,1,2026-01-06,"1\n'):
            with pytest.raises(LoadError, match="line 303"):
                db.load("sales", io.StringIO(TUESDAY + "5,1,2026-01-06,1\n" * 300 + bad))
    assert db.sql(BY_CITY, route="aggregate").fetchall() == [("Oslo", 15), ("Rome", 20)]


def test_aggregates_follow_every_mode(modelled: rolap.Warehouse) -> None:
    loads: list[tuple[str, str, dict[str, Any]]] = [
        ("sales", TUESDAY, {}),
        ("sales", HEADER + "3,2,2026-01-06,7\n", {"mode": "upsert", "key": "id"}),
        ("sales", HEADER + "1,1,2026-01-05,1\n", {"replace_where": "day < '2026-01-06'"}),
        ("shop", "shop_id,city\n2,Bern\n", {"mode": "upsert"}),
        ("sales", MONDAY, {"mode": "replace"}),
    ]
    for table, text, options in loads:
        assert "Brought cities up to date." in modelled.load(table, io.StringIO(text), **options).notes
        assert modelled.status().aggregates[0].freshness == "fresh"
        assert modelled.verify().ok
    assert modelled.sql(BY_CITY, route="aggregate").fetchall() == [("Bern", 20), ("Oslo", 10)]


def test_the_index_follows(modelled: rolap.Warehouse) -> None:
    modelled.index("sales")
    modelled.load("sales", io.StringIO(TUESDAY))
    assert [index.freshness for index in modelled.status().indexes] == ["fresh"]


def test_a_failed_refresh_loses_nothing(modelled: rolap.Warehouse, monkeypatch: pytest.MonkeyPatch) -> None:
    def fail(*arguments: object) -> None:
        raise duckdb.OutOfMemoryException("no room")

    monkeypatch.setattr(materializing, "refresh", fail)
    assert "no room" in str(modelled.load("sales", io.StringIO(TUESDAY)))
    assert modelled.sql(BY_CITY, route="aggregate").fetchall() == [("Oslo", 15), ("Rome", 20)]


def test_orphans_of_the_new_rows(modelled: rolap.Warehouse) -> None:
    for shop in (8, 9):
        (finding,) = modelled.load("sales", io.StringIO(f"{HEADER}{shop},{shop},2026-01-06,1\n")).findings
        assert finding == f"sales has 1 new orphan row whose shop_id is not in shop: {shop}."
    assert "duplicate key" in str(modelled.load("shop", io.StringIO("shop_id,city\n1,Bern\n")))


def test_progress_leaves_the_settings_alone(db: rolap.Warehouse) -> None:
    settings, shares = "SELECT value FROM duckdb_settings() WHERE name LIKE '%progress%' ORDER BY name", []
    before = column(db, settings)
    db.load("sales", io.StringIO(TUESDAY), progress=lambda step, done: shares.append(done))
    assert (shares, shares[-1], column(db, settings)) == (sorted(shares), 1, before)


def test_calendar(db: rolap.Warehouse) -> None:
    assert db.calendar("time", "2024-01-01", date(2024, 12, 31)).rows == 366
    assert db.calendar("time", "2024-12-01", "2025-01-02").rows == 2
    day = db.sql("SELECT year, iso_year, week, weekday_name FROM time WHERE time_id = 20241230").fetchall()
    assert day == [(2024, 2025, 1, "Monday")]
    db.sql("CREATE TABLE days (Date DATE PRIMARY KEY, month TINYINT)")
    assert db.calendar("days", "2026-02-28", "2026-03-01").rows == 2
    with pytest.raises(LoadError, match="can't fill shop_id, city"):
        db.calendar("shop", "2026-01-01", "2026-01-02")


def rolap_command(*arguments: str, stdin: str | None = None) -> tuple[int, str]:
    result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
    return result.exit_code, result.stdout


def test_command(save: Save) -> None:
    files = save("sales.csv", MONDAY), save("my shops.TSV", "shop_id\tcity\n1\tOslo\n")
    assert rolap_command("load", "w.duckdb", *files) == (
        0,
        "Loaded 2 rows into the new table sales.\nLoaded 1 row into the new table my_shops.\n",
    )
    assert rolap_command("load", "w.duckdb", "sales", "sales.csv") == (0, "Nothing new for sales.\n")
    upsert = "load", "w.duckdb", "sales", "-", "--mode", "upsert", "--key", "id,day", "--set", "amount=1 = 1"
    assert rolap_command(*upsert, stdin=MONDAY) == (0, "Loaded 2 rows into sales, in place of 2.\n")
    assert rolap_command("load", "w.duckdb", "sales", "missing.csv")[0] == 1
    for wrong in (["w.duckdb", "sales"], ["w.duckdb", "-"], files, ["w.duckdb", "sales.csv", "--set", "x"]):
        assert rolap_command("load", *wrong)[0] == 2


def test_foodmart_in_three_commands(test_data: Path, save: Save) -> None:
    tables = ["sales_fact_1997", "customer", "product", "product_class", "promotion", "store", "time_by_day"]
    originals = {table: os.fspath(test_data / "foodmart" / f"{table}.parquet") for table in tables}
    with duckdb.connect() as plain:
        for table, original in originals.items():
            plain.execute(f"COPY (FROM read_parquet(?)) TO '{table}.csv'", [original])
            plain.execute(f"CREATE TABLE {table} AS FROM read_parquet(?)", [original])
        query = "SELECT the_year, sum(store_sales) FROM sales_fact_1997 JOIN time_by_day USING (time_id) GROUP BY ALL"
        expected = plain.execute(query).fetchall()
    for command in (["load", "food.duckdb", "*.csv"], ["define", "food.duckdb"], ["materialize", "food.duckdb"]):
        assert rolap_command(*command)[0] == 0
    with rolap.connect("food.duckdb") as db:
        assert [source.kind for source in db.explain(query).sources] == ["aggregate"]
        assert db.sql(query).fetchall() == expected
