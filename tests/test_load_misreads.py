"""Sources that could load without an error, and yet give other rows than they hold."""

import io
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas
import pyarrow
import pytest

import rolap
from rolap import Warehouse
from rolap.ingest import plain


@pytest.fixture
def db() -> Iterator[Warehouse]:
    with rolap.connect() as warehouse:
        yield warehouse


def workbook(path: Path, *amounts: object) -> Path:
    book = openpyxl.Workbook()
    for row in [("id", "amount"), *enumerate(amounts)]:
        book.worksheets[0].append(row)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_a_folder_does_not_overwrite_a_parquet_column(db: Warehouse, tmp_path: Path) -> None:
    folder = tmp_path / "year=2026" / "Day=7"
    folder.mkdir(parents=True)
    pandas.DataFrame({"day": [1, 2]}).to_parquet(folder / "part.parquet")
    db.load("t", folder / "part.parquet")
    assert db.sql("SELECT day, year FROM t ORDER BY day").fetchall() == [(1, 2026), (2, 2026)]


def test_the_last_file_of_an_upsert_wins_even_if_it_repeats_the_first(db: Warehouse) -> None:
    db.load("t", [io.StringIO(f"id,price\n1,{price}\n") for price in (5, 6, 5)], mode="upsert", key="id")
    assert db.sql("FROM t").fetchall() == [(1, 5)]


def test_an_upsert_compares_keys_as_the_table_does(db: Warehouse) -> None:
    db.sql("CREATE TABLE t (id VARCHAR COLLATE NOCASE, price INTEGER)")
    with pytest.raises(rolap.LoadError, match="lines 2 and 3 have the same key"):
        db.load("t", io.StringIO("id,price\na,1\nA,2\n"), mode="upsert", key="id")


def test_an_expression_may_not_read_the_rows_that_are_replaced(db: Warehouse) -> None:
    db.sql("CREATE TABLE t AS SELECT 1 AS id, 10 AS stock")
    added = {"stock": "stock::INTEGER + (SELECT sum(stock) FROM main.T)"}
    with pytest.raises(rolap.LoadError, match="whose rows this load replaces"):
        db.load("t", io.StringIO("id,stock\n1,1\n"), mode="upsert", key="id", set=added)


@pytest.mark.parametrize("label", ["East Total", "Subtotal East", "East Ergebnis"])
def test_a_spreadsheets_subtotals_are_refused(db: Warehouse, label: str) -> None:
    with pytest.raises(rolap.LoadError, match="row of totals"):
        db.load("t", io.StringIO(f"region,city,amount\nEast,Boston,1\n{label},,1\nWest,Reno,2\n"))


def test_true_numbers_do_not_settle_the_mark_of_typed_ones(db: Warehouse, tmp_path: Path) -> None:
    book = workbook(tmp_path, 1.234, "1,500")
    with pytest.raises(rolap.LoadError, match="--decimal"):
        db.load("t", book)
    db.load("t", book, decimal=",")
    assert db.sql("SELECT amount FROM t").fetchall() == [(Decimal("1.234"),), (Decimal("1.5"),)]


@pytest.mark.parametrize("typed", ["1.234,5", "1,234.5"])
def test_true_and_typed_numbers_share_a_column(db: Warehouse, tmp_path: Path, typed: str) -> None:
    db.load("t", workbook(tmp_path, 19.99, typed))
    assert db.sql("SELECT amount FROM t").fetchall() == [(Decimal("19.99"),), (Decimal("1234.5"),)]


def test_a_code_that_pandas_holds_as_a_float_stays_the_code(db: Warehouse) -> None:
    db.sql("CREATE TABLE t (code VARCHAR)")
    db.load("t", pandas.DataFrame({"code": [1230, None, 1.05]}))
    assert db.sql("FROM t").fetchall() == [("1230",), (None,), ("1.05",)]


def test_the_named_levels_of_an_index_are_loaded(db: Warehouse) -> None:
    index = pandas.MultiIndex.from_tuples([("East", 0)], names=["region", None])
    db.load("t", pandas.DataFrame({"amount": [5]}, index=index))
    assert db.sql("FROM t").fetchall() == [(5, "East")]


def test_text_is_decoded_once(db: Warehouse) -> None:
    db.load("t", io.StringIO("name,n\nZoé,1\n"), encoding="cp1252")
    db.load("t", io.BytesIO("name\tn\nZoé\t2\n".encode("utf-16")))
    assert db.sql("SELECT name FROM t").fetchall() == [("Zoé",), ("Zoé",)]


def test_a_file_name_may_start_with_a_tilde(db: Warehouse, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("~$draft.csv").write_text("a,b\n1,2\n")
    assert db.load("t", "~$draft.csv").rows == 1


@pytest.mark.parametrize(("kind", "value"), [("DECIMAL(18,2)", "12345678901234.567"), ("BIGINT", "1234567890123456.4")])
def test_a_large_number_is_not_rounded(db: Warehouse, kind: str, value: str) -> None:
    with pytest.raises(rolap.LoadError, match="never rounded"):
        db.load("t", io.StringIO(f"id,amount\n1,{value}\n"), types={"amount": kind})


@pytest.mark.parametrize(
    ("stray", "reason"),
    [
        ("Total,,1500", "totals"),
        (",North Total,7", "totals"),
        ("SUM,5,5", "totals"),
        ("shop,item,amount", "repeats the header"),
    ],
)
@pytest.mark.parametrize("is_new", [True, False])
def test_a_stray_row_is_found_anywhere(db: Warehouse, stray: str, reason: str, is_new: bool) -> None:
    rows = "Minnesota,Total care,5\n" * 300
    if not is_new:
        db.sql("CREATE TABLE t (shop TEXT, item TEXT, amount INT)")
    with pytest.raises(rolap.LoadError, match=f"line 302: .*{reason}"):
        db.load("t", io.StringIO(f"shop,item,amount\n{rows}{stray}\n{rows}"))
    assert db.load("t", io.StringIO(f"shop,item,amount\n{rows}{stray}\n{rows}"), rejects="bad").rows == 600


@pytest.mark.parametrize("options", [{"footer": 1}, {"set": {"x": "1", "y": "2", "z": "3"}}])
def test_no_option_lets_a_subtotal_slip_in(db: Warehouse, options: dict[str, object]) -> None:
    rows = "North,milk,5\n" * 300
    with pytest.raises(rolap.LoadError, match="line 302: it looks like a row of totals"):
        db.load("t", io.StringIO(f"shop,item,amount\n{rows}North Total,,1500\n{rows}"), **options)


def test_a_footer_can_be_left_out_and_other_totals_kept(db: Warehouse) -> None:
    assert db.load("t", io.StringIO("firm,n\nTotal,1\nShell,2\nTotal,3\n"), footer=1, force=True).rows == 2


@pytest.mark.parametrize("least_bytes", [0, plain.LEAST_BYTES])
def test_a_name_is_no_total_for_a_blank_that_many_rows_have(db: Warehouse, monkeypatch, least_bytes: int) -> None:
    monkeypatch.setattr(plain, "LEAST_BYTES", least_bytes)
    text = "item,size,price,discount\n" + "Crest,1,3.50,\nElmex,2,4.50,1\nColgate Total,1,3.99,\n" * 100
    assert db.load("t", io.StringIO(text)).rows == 300
    with pytest.raises(rolap.LoadError, match="line 302: it looks like a row of totals"):
        db.load("u", io.StringIO(text + "Paste Total,,1199,100\n" + "Crest,1,3.50,\n" * 9))


def test_a_repeated_header_may_have_a_byte_order_mark(db: Warehouse) -> None:
    with pytest.raises(rolap.LoadError, match="line 302: it repeats the header"):
        db.load("t", io.StringIO(("\ufeffshop,item\n" + "North,milk\n" * 300) * 2))


def test_a_list_of_short_floats_fits_decimals(db: Warehouse) -> None:
    db.sql("CREATE TABLE t (sizes DECIMAL(9, 2)[])")
    db.load("t", pyarrow.table({"sizes": pyarrow.array([[0.1]], pyarrow.list_(pyarrow.float32()))}))
    assert db.sql("SELECT sizes::TEXT FROM t").fetchall() == [("[0.10]",)]


def test_a_computed_time_takes_the_local_clock(db: Warehouse) -> None:
    db.sql("CREATE TABLE t (id INT, loaded TIMESTAMP); SET TimeZone = 'Asia/Tokyo'")
    db.load("t", io.StringIO("id\n1\n"), set={"loaded": "TIMESTAMPTZ '2026-03-01 12:00:00Z'"})
    assert db.sql("SELECT loaded::TEXT FROM t").fetchall() == [("2026-03-01 21:00:00",)]


def test_a_list_is_not_rounded_to_fit(db: Warehouse) -> None:
    db.sql("CREATE TABLE t (sizes INT[])")
    for source in (pandas.DataFrame({"sizes": [[1.5]]}), io.StringIO("sizes\n[1.5]\n")):
        with pytest.raises(rolap.LoadError, match="not a valid INTEGER"):
            db.load("t", source)
    db.load("t", pandas.DataFrame({"sizes": [[1.0, None], []]}))
    assert db.sql("FROM t").fetchall() == [([1, None],), ([],)]


def test_a_zoned_time_does_not_take_the_clock_of_this_machine(db: Warehouse) -> None:
    frame = pandas.DataFrame({"at": pandas.to_datetime(["2026-03-01 12:00Z"])})
    db.sql("CREATE TABLE t (\"at\" TIMESTAMP); SET TimeZone = 'Asia/Tokyo'")
    with pytest.raises(rolap.LoadError, match="would drop its time or zone"):
        db.load("t", frame)
    db.sql("SET TimeZone = 'UTC'")
    db.load("t", frame)
    assert db.sql('SELECT "at"::TEXT FROM t').fetchall() == [("2026-03-01 12:00:00",)]


def test_a_mistyped_ignore_does_not_let_the_column_in(db: Warehouse) -> None:
    with pytest.raises(rolap.LoadError, match="Did you mean 'password'"):
        db.load("t", io.StringIO("id,password\n1,x\n"), ignore=["pasword"])
    assert db.load("t", io.StringIO("id,password\n1,x\n"), ignore=["password", "passwords", "other"]).rows == 1
    assert db.load("u", io.StringIO("address1\nx\n"), ignore=["address2"], rename={"address1": "address"}).rows == 1


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ("West,2026,1\nWest,2026,2\nWest total,2026,3\nEast,2026,4\nEast total,2026,4\n", [4, 6]),
        ("East,2026,7\nWest,2026,1\nWest,2026,2\nWest total,2026,3\n", [5]),
        ("Reno,2026,10.5\nColgate Total,2026,4\nWest Total,2026,14.5\nOslo,2026,1\n", [4]),
        ("a,1,10\nb,1,20\nX total,1,30\nc,1,11\nd,1,12\nY total,1,23\nXY total,1,53\n", [4, 7, 8]),
        ("Crest,2026,1\nElmex,2026,2\nColgate Total,2026,3\n", []),
        ("Colgate,2026,1\nMilk,2026,4\nColgate Total,2026,5\n", []),
        ("Colgate,1,3.5\nColgate,1,3.5\nColgate Total,2,4.25\n", []),
        ("Colgate,2026,39.9\nColgate Total,2026,39.9\n", []),
        ("a,1,10\nb,1,20\nColgate Total,1,30\nColgate Total,1,31\n", []),
    ],
)
def test_a_full_row_is_a_total_if_it_adds_up(db: Warehouse, rows: str, lines: list[int]) -> None:
    loaded = db.load("t", io.StringIO("name,year,amount\n" + rows), rejects="bad")
    assert loaded.rejected == len(lines)
    assert not lines or [line for (line,) in db.sql("SELECT line FROM bad ORDER BY 1")] == lines


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_a_total_that_adds_up_is_found_in_the_middle_of_a_large_file(db: Warehouse, line_end: str) -> None:
    rows = f"{'Reno' * 100},2026,1\n" * 3_000
    text = f"shop,year,amount\n{rows}West Total,2026,3000\n{rows}".replace("\n", line_end)
    with pytest.raises(rolap.LoadError, match="line 3002: it looks like a row of totals"):
        db.load("t", io.BytesIO(text.encode()))


def test_ids_that_add_up_make_no_total(db: Warehouse) -> None:
    assert db.load("t", io.StringIO("id,title,stars\n10,Alien,5\n20,Heat,4\n30,Total Recall,3\n")).rows == 3


def test_a_total_may_have_its_label_in_any_column(db: Warehouse, tmp_path: Path) -> None:
    book = openpyxl.Workbook()
    for row in [("year", "shop", "amount"), (2026, "Reno", 10), (2026, "Elko", 20), (2026, "West total", 30)]:
        book.worksheets[0].append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(rolap.LoadError, match="row 4: it looks like a row of totals"):
        db.load("t", tmp_path / "book.xlsx")
    assert db.load("t", tmp_path / "book.xlsx", footer=0).rows == 3


@pytest.mark.parametrize("top", ["Staff,Head office\nname,city", "Staff list,March 2026\n\nwho,where"])
def test_a_title_as_wide_as_a_table_of_words_is_no_header(db: Warehouse, top: str) -> None:
    with pytest.raises(rolap.LoadError, match="either line 1 or line"):
        db.load("t", io.StringIO(f"{top}\nAnn,Oslo\nBob,Rome\n"))


@pytest.mark.parametrize(
    "top",
    [
        "who,where\n\nCy,Bern",
        "from,to\nKansas City,Mexico City",
        "name,city\nCorner Store,Sun City",
        "Name of company,Location\nAcme Group,Paris",
        "en,de\nname,Name",
    ],
)
def test_a_first_row_of_words_is_data(db: Warehouse, top: str) -> None:
    assert db.load("t", io.StringIO(f"{top}\nAnn,Oslo\nBob,Rome\n")).rows == 3
