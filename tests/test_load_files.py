"""Files as people save them: each loads as the clean one does, or is refused with the place and the cure."""

import bz2
import gzip
import io
import json
import lzma
import sqlite3
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import rolap
from rolap import LoadError
from rolap.ingest import blocks, plain, shapes

CLEAN = 'id,day,name,zip,amount\n1,2026-01-02,Zoë,01234,1234.50\n2,2026-03-14,"Lee, J",90210,-0.25\n'
NAMES = ["id", "day", "name", "zip", "amount"]
ROWS = [
    (1, date(2026, 1, 2), "Zoë", "01234", Decimal("1234.50")),
    (2, date(2026, 3, 14), "Lee, J", "90210", Decimal("-0.25")),
]
TABLE = "CREATE TABLE t (id INTEGER, day DATE, name VARCHAR, zip VARCHAR, amount DECIMAL(10,2))"

Load = Callable[..., list[tuple[Any, ...]]]


@pytest.fixture
def db() -> Iterator[rolap.Warehouse]:
    with rolap.connect() as db:
        yield db


@pytest.fixture
def load(db: rolap.Warehouse, tmp_path: Path) -> Load:
    """Save the content as a file, load it into `t`, and return the table's rows."""

    def load(content: str | bytes, name: str = "in.csv", **options: Any) -> list[tuple[Any, ...]]:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        db.load("t", tmp_path / name, **options)
        return db.sql("FROM t").fetchall()

    return load


def workbook(*rows: Any, prepare: Callable[[Any], object] = lambda book: None) -> bytes:
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    prepare(book)
    book.save(file)
    return file.getvalue()


def json_lines(*rows: Any) -> str:
    records = (dict(zip(NAMES, (*row[:-1], float(row[-1])), strict=True)) for row in rows)
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


SPELLINGS: dict[str, str | bytes] = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "blank rows": CLEAN.replace("\n2", "\n\n  \n,,,,\n2") + ",,,,\n\n",
    "title": 'Sales of 12" pizzas\nExported,2026-04-01\n\n' + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "spaces": CLEAN.replace(",2026", ",  2026").replace(',"', ',  "').replace("Zoë", " Zoë\u00a0"),
    "header case": CLEAN.replace("id,day", " ID ,Day"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "german": "id;day;name;zip;amount\n1;02.01.2026;Zoë;01234;1.234,50 €\n2;14.03.2026;Lee, J;90210;-0,25 €\n",
    "french": "sep=;\nid;day;name;zip;amount\n1;02/01/2026;Zoë;01234;1\u202f234,5\n2;14/03/2026;Lee, J;90210;-0,25",
    "american": "id\tday\tname\tzip\tamount\n1\t1/2/2026\tZoë\t01234\t$1,234.50\n2\t3/14/2026\tLee, J\t90210\t($0.25)",
    "month names": CLEAN.replace("2026-01-02", "2 Jan 2026").replace("2026-03-14", '"March 14, 2026"'),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pyarrow.compress(CLEAN.encode(), "zstd", asbytes=True),
    "json lines": json_lines(*ROWS),
    "json with gaps": "\ufeff" + json_lines(*ROWS).replace("\n", "\r\n\r\n"),
    "json array": f"[{','.join(json_lines(*ROWS).splitlines())}]",
    "xlsx": workbook(NAMES, *ROWS),
    "xlsx, moved": workbook(["Sales"], [], *([None, *row] for row in (NAMES, ROWS[0], [], ROWS[1]))),
}


@pytest.mark.parametrize("exists", [False, True], ids=["new", "existing"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(db: rolap.Warehouse, load: Load, spelling: str, exists: bool) -> None:
    if exists:
        db.sql(TABLE)
    assert load(SPELLINGS[spelling], "in [1].dat") == ROWS


@pytest.mark.parametrize(
    ("content", "message", "options", "rows"),
    [
        (
            "d\n01/02/2026\n",
            "line 2, column d: '01/02/2026'.*--date-format",
            {"date_format": "%d/%m/%Y"},
            [date(2026, 2, 1)],
        ),
        ("d\n31/01/26\n", "four-digit year.*--date-format", {"date_format": "%d/%m/%y"}, [date(2026, 1, 31)]),
        ("n;x\n1.234;a\n", "line 2, column n: '1.234'.*--decimal", {"decimal": ","}, [1234]),
        ('n,x\n"1,234",a\n', "'1,234'.*--decimal", {"decimal": ","}, [Decimal("1.234")]),
        ("n\n1\nn/a\n3\n", "(?s)line 3, column n: 'n/a'.*--null n/a", {"null": "n/a"}, [1, None, 3]),
        ("n\n8\n10\nXL\n", "(?s)'XL'.*--type n=VARCHAR", {"types": {"n": "text"}}, ["8", "10", "XL"]),
        ("x,n\na,1\nTotal,1\n", "'Total, 1'.*--footer 1", {"footer": 1}, ["a"]),
        ("x,n\na,1\nTotal,1\n", "--footer 0", {"footer": 0}, ["a", "Total"]),
        ("x,n\na,1\nTotal,1\n\nPrinted today,\n", "--footer 2", {"footer": 2}, ["a"]),
        ("x,n\na,1\nb,2\n,3\n", "totals at its end: '3'", {"footer": 1}, ["a", "b"]),
        ("Report,Sales\nUser,Bob\n\nx,n\na,1\n", "line 4 looks like a second header", {"header": 4}, ["a"]),
        ("Staff\nname,city\nAnn,Oslo\n", "either line 1 or line 2", {"header": 2}, ["Ann"]),
        ("1,a\n2,b\n", "line 1 should name the columns.*--header 0", {"header": 0}, [1, 2]),
        ('x\ty\n"a\t1\nb\t2\n', "line 2: a quoted value.*--quote", {"quote": ""}, ['"a', "b"]),
        ("x\nZoë\n".encode("cp1252"), "line 2 is not UTF-8.*--encoding", {"encoding": "cp1252"}, ["Zoë"]),
        ("x\nZoë\n".encode("utf-16-le"), "not UTF-8.*--encoding", {"encoding": "utf-16-le"}, ["Zoë"]),
        (
            workbook(NAMES, *ROWS, prepare=lambda book: book.copy_worksheet(book.active)),
            "'Sheet', 'Sheet Copy'.*--sheet",
            {"sheet": "sheet copy"},
            [1, 2],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubt_names_the_option_that_settles_it(
    load: Load, content: str | bytes, message: str, options: dict[str, Any], rows: list[Any]
) -> None:
    with pytest.raises(LoadError, match=message):
        load(content)
    assert [row[0] for row in load(content, **options)] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "has no rows"),
        ("x,n\na,1\nSubtotal,1\n" + "b,2\n" * 9, "line 3 looks like a row of totals"),
        ("a,b\n1,2,3\n", "line 2: it has 3 fields"),
        ('{"a": 1}\nnull\n', "line 2: it is not a JSON object"),
        ("a,A\n1,2\n", "2 columns named 'a'"),
        ('a,b\n1,"x\ny"\n\n2\n3,z\n', "line 5: it has 1 field, where the header has 2"),
        ("a,b\n1,x\n2,y,z\n3,x\n", "line 3: it has 3 fields"),
        ("d\n31/01/2026\n01/31/2026\n", "day first, but '01/31/2026' on line 3"),
        ("n\n$5\n$6\n€7\n", "line 4, column n: '€7'"),
        ('{"a": 1}\n\n{"a": \n', "line 3: it is not a whole JSON object"),
        ('{"a": 1}\n{"A": 2}\n', "2 columns named 'a'"),
        (gzip.compress(CLEAN.encode())[:-20], "Can't read"),
        (b"PAR1 cut short", "Can't read"),
        (workbook(NAMES, *ROWS)[:-200], "not a readable xlsx"),
        (workbook(["n"], [1], [2], ["#DIV/0!"]), "row 4, column n: '#DIV/0!'"),
        (workbook(["n"], [1], ["=A2*2"]), "cell A3 has a formula"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files(db: rolap.Warehouse, load: Load, content: str | bytes, message: str) -> None:
    with pytest.raises(LoadError, match=message):
        load(content)
    assert db.sql("SELECT count(*) FROM duckdb_tables()").fetchall() == [(0,)]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("INTEGER", "1.5"),
        ("INTEGER", "1e-1"),
        ("INTEGER", "007"),
        ("INTEGER", "1_000"),
        ("TINYINT", "300"),
        ("DECIMAL(9,2)", "1.239"),
        ("DATE", "2026-01-02 10:00"),
        ("DATE", "2026-02-30"),
        ("DATE", "01-02-03"),
        ("DATE", "46024"),
        ("TIMESTAMP", "2026-01-02T10:00:00+02:00"),
    ],
)
def test_no_value_is_changed_to_fit(db: rolap.Warehouse, load: Load, kind: str, value: str) -> None:
    db.sql(f"CREATE TABLE t (x VARCHAR, v {kind})")
    with pytest.raises(LoadError, match="line 2, column v"):
        load(f"x,v\na,{value}\n")


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("INTEGER", "12.0", 12),
        ("INTEGER", "07", 7),
        ("DECIMAL(9,2)", "0.30000000000000004", Decimal("0.30")),
        ("DECIMAL(9,2)", "1.5E+3", 1500),
        ("DECIMAL(9,2)", "5.25-", Decimal("-5.25")),
        ("DATE", "20260102", date(2026, 1, 2)),
        ("DATE", "2026.01.02 00:00:00", date(2026, 1, 2)),
        ("TIMESTAMP", "2026-01-02 1:30:00 PM", datetime(2026, 1, 2, 13, 30)),
        ("TIMESTAMP", "1/31/2026 1:30 PM", datetime(2026, 1, 31, 13, 30)),
        ("TIMESTAMP", "2026-01-02T10:00:00Z", datetime(2026, 1, 2, 10)),
        ("BOOLEAN", "Yes", True),
        ("INTEGER[]", "[1]", [1]),
    ],
)
def test_values(db: rolap.Warehouse, load: Load, kind: str, value: str, expected: object) -> None:
    db.sql(f"CREATE TABLE t (x VARCHAR, v {kind})")
    assert load(f"x,v\na,{value}\n") == [("a", expected)]


def test_types_of_a_new_table(db: rolap.Warehouse, load: Load) -> None:
    load(
        "n,price,ratio,ok,at,utc,zip,part,ip,item_id,tel,gap\n"
        "1,2.5,0.123456789,TRUE,2026-01-02 10:00,2026-01-02T10:00:00Z,90210,12E3,192.168.100.200,4.0,+4930123456,\n"
    )
    assert list(map(str, db.sql("FROM t").types)) == [
        *("BIGINT", "DECIMAL(18,2)", "DOUBLE", "BOOLEAN", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"),
        *("VARCHAR", "VARCHAR", "VARCHAR", "BIGINT", "VARCHAR", "VARCHAR"),
    ]


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("17", "18", 18),
        ("17", "007", "007"),
        ("17", "1.5", Decimal("1.5")),
        ("1.25", "1.2345", Decimal("1.2345")),
        ("", "3", 3),
        ("a", "b ", "b"),
        ("2026-01-02", "2026-01-02 10:00", datetime(2026, 1, 2, 10)),
        ("01/02/2026", "01/13/2026", date(2026, 1, 13)),
    ],
)
def test_the_last_row_counts_as_much_as_the_first(
    load: Load, monkeypatch: pytest.MonkeyPatch, usual: str, last: str, expected: object, is_large: bool
) -> None:
    if is_large:
        monkeypatch.setattr(plain, "LEAST_BYTES", 0)
    rows = load("x,v\n" + f'"a, b",{usual}\n' * 2_100 + f",\nz,{last}")
    assert (len(rows), rows[-1]) == (2_101, ("z", expected))


@pytest.mark.parametrize("is_large", [False, True])
def test_a_late_word_is_reported_unless_it_makes_the_column_text(
    load: Load, monkeypatch: pytest.MonkeyPatch, is_large: bool
) -> None:
    if is_large:
        monkeypatch.setattr(plain, "LEAST_BYTES", 0)
    with pytest.raises(LoadError, match="line 2102, column v: 'ten' is not a valid BIGINT"):
        load("x,v\n" + "1,5\n" * 2_100 + "1,ten\n")
    assert load("x,v\n1,5\n" + "1,\n" * 2_100 + "1,ten\n")[-1] == (1, "ten")


def test_the_proof_reads_every_block(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(blocks, "_LINES_BYTES", 16)
    file, line = tmp_path / "in.tsv", plain.line_pattern([r"\d+", "", None], "\t")
    for bad in range(11):
        rows = "".join("1.5\tZoë\t\n" if at == bad else '"1"\t"é ""b"""\t x\r\n' for at in range(10))
        file.write_bytes(f"a\tb\tc\n{rows}".encode())
        assert plain.misfits(file, 1, line) == ["1.5\tZoë\t"] * (bad < 10)


def test_the_checksum_reads_every_block(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4)
    checksums = set()
    for at in range(10):
        (tmp_path / "in").write_bytes(b"0" * at + b"1" + b"0" * (9 - at))
        checksums.add(blocks.checksum(tmp_path / "in"))
    assert len(checksums) == 10


def test_what_a_workbook_shows_is_what_is_loaded(load: Load) -> None:
    def pad(book: Any) -> None:
        book.active["A2"].number_format = "00000"

    content = workbook(["part", "n", "x"], [501, 0.1 + 0.2, "a\nb"], [90210, 1.234, "c"], prepare=pad)
    assert load(content) == [("00501", Decimal("0.3"), "a\nb"), ("90210", Decimal("1.234"), "c")]


def test_a_json_key_that_comes_late_is_kept(load: Load) -> None:
    assert load('{"a": 1}\n' * 3_000 + '{"a": 2, "b/c": {"d": [1]}}\n')[-1] == (2, '{"d":[1]}')


@pytest.mark.parametrize(
    ("usual", "last", "kind", "is_proven"),
    [
        ("17", "-999999999999999999", None, True),
        ("1.25", "9999999999999.99", "DECIMAL(38,10)", True),
        ("0.29", "-0", "VARCHAR", True),
        ("0.123456789", "1e-7", None, True),
        ("1.0", "1.5", "INTEGER", True),
        ("17", "300", "TINYINT", True),
        ('"2026-01-02"', r'"\u0032026-01-03"', None, True),
        ('"a"', r'"\x"', None, True),
        ("true", "null", None, True),
        ("17", '1, "v": 2', None, True),
        ("0.123456789", "12345678901234567890123", None, False),
        ("0.123456789", "1e999", None, False),
        ("17", "1.5", None, False),
        ("1.25", "1.255", None, False),
        ("17", '"n/a"', None, False),
        ("null", "3", None, False),
        ("17", '1, "late": 2', None, False),
    ],
)
def test_large_json_loads_as_small_json_does(
    db: rolap.Warehouse, load: Load, tmp_path: Path, monkeypatch, usual: str, last: str, kind: str, is_proven: bool
) -> None:
    monkeypatch.setattr(shapes, "HEAD", 2)
    outcomes = []
    for least_bytes in plain.LEAST_BYTES, 0:
        monkeypatch.setattr(plain, "LEAST_BYTES", least_bytes)
        text = f'{{"é \'x\'":1,"v":{usual}}}\n' * 2 + f'\n{{"v": {last}}}'
        try:
            outcomes.append((load(text, "in.jsonl", types=kind and {"v": kind}), db.sql("FROM t").types))
        except LoadError as error:
            outcomes.append(str(error))
        db.sql("DROP TABLE IF EXISTS t")
    assert outcomes[0] == outcomes[1]
    assert bool(shapes.prove_shapes(tmp_path / "in.jsonl")) == is_proven


def test_very_wide_json_is_spared_the_proof(tmp_path: Path) -> None:
    file = tmp_path / "in.jsonl"
    for keys in 64, 65:
        file.write_text("{" + ",".join(f'"k{at}":1' for at in range(keys)) + "}")
        assert bool(shapes.prove_shapes(file)) == (keys == 64)


def test_large_json_that_is_broken_late_is_a_load_error(load: Load) -> None:
    with pytest.raises(LoadError, match=r"Can't read .*in.jsonl.*surrogate"):
        load(f'{{"v": "{"a" * 500}"}}\n' * 300 + r'{"v": "\ud800"}', "in.jsonl")


def sqlite_cursor() -> sqlite3.Cursor:
    return sqlite3.connect(":memory:").execute(
        "SELECT 1 AS id, '2026-01-02' AS day, 'Zoë' AS name, '01234' AS zip, 1234.5 AS amount"
        " UNION ALL VALUES (2, '2026-03-14', 'Lee, J', '90210', -0.25)"
    )


ARROW = pyarrow.Table.from_pylist([dict(zip(NAMES, row, strict=True)) for row in ROWS])
SOURCES: dict[str, Callable[[], Any]] = {
    "pandas": lambda: pandas.DataFrame(ROWS, columns=NAMES).astype({"amount": float}).set_index("id"),
    "polars": lambda: polars.from_arrow(ARROW),
    "lazy polars": lambda: polars.DataFrame(ARROW).lazy(),
    "arrow": lambda: ARROW,
    "arrow stream": ARROW.to_reader,
    "cursor": sqlite_cursor,
    "bytes": lambda: io.BytesIO(CLEAN.encode()),
    "text": lambda: io.StringIO(CLEAN),
}


@pytest.mark.parametrize("source", SOURCES)
def test_sources_in_memory(db: rolap.Warehouse, source: str) -> None:
    db.sql(TABLE)
    db.load("t", SOURCES[source]())
    assert db.sql("FROM t").fetchall() == ROWS
    assert db.load("new", SOURCES[source]()).rows == 2
    assert db.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall() == []


def test_typed_values_are_not_rounded_either(db: rolap.Warehouse) -> None:
    db.sql("CREATE TABLE t (n INTEGER)")
    with pytest.raises(LoadError, match=r"row 2, column n: '2\.5'"):
        db.load("t", pyarrow.table({"n": [1.0, 2.5]}))


def test_parquet_partitions(db: rolap.Warehouse, tmp_path: Path) -> None:
    pyarrow.parquet.write_to_dataset(pyarrow.table({"n": [5, 5], "year": [2025, 2026]}), tmp_path, ["year"])
    db.load("t", tmp_path / "**" / "*.parquet")
    assert db.sql("FROM t").fetchall() == [(5, 2025), (5, 2026)]
