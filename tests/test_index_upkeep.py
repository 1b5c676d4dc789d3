"""An index is never stale, and nothing that happens to its files gives a wrong answer."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

import rolap
from rolap.cli import main
from tests.oracle import Twin
from tests.test_index import MODEL, STAR, TOTALS, facts, indexed

ROWS = 10_000
LISTING = f"SELECT id, paid, town, channel FROM {STAR} WHERE region = 'r1' AND qty < 2 ORDER BY ALL"


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "shop.duckdb"


@pytest.fixture
def shop(path: Path) -> Iterator[Twin]:
    with Twin(path) as twin:
        yield indexed(twin, path.parent, ROWS)


def files(path: Path) -> set[Path]:
    return set(path.parent.glob(f"{path.name}.index/*"))


def check(twin: Twin, source: str = "index", freshness: str | None = None) -> None:
    for sql in (TOTALS, LISTING):
        twin.check(sql, route="index", source=source)
    assert freshness in (None, twin.db.status().indexes[0].freshness)


def test_pending_changes_are_merged_and_then_stored(shop: Twin, path: Path) -> None:
    original = files(path)
    for write in (
        f"INSERT INTO sales {facts(ROWS, ROWS + 300)}; INSERT INTO sales (id, shop_id, code) VALUES (0, 999, 'new')",
        "INSERT INTO sales FROM sales WHERE id < 20; DELETE FROM sales WHERE id < 9 OR paid > 80000",
        "UPDATE sales SET paid = paid + 1, channel = 'post' WHERE id % 50 = 0",
    ):
        shop.run(write)
        check(shop, freshness="pending")
        assert shop.db.verify().ok
        assert shop.db.refresh().merged == ["index sales"]
        check(shop, freshness="fresh")
        assert shop.db.verify().indexes == ["sales"]
    assert original < files(path), "the first segment is not sorted again"


def test_many_appends_leave_few_segments(shop: Twin, path: Path) -> None:
    for start in range(ROWS, ROWS + 800, 100):
        shop.run(f"INSERT INTO sales {facts(start, start + 100)}")
        shop.db.refresh()
    check(shop)
    assert len(files(path)) == shop.db.status().indexes[0].segments <= 4


def test_changes_to_dimensions_need_no_refresh(shop: Twin) -> None:
    for write in (
        "UPDATE shop SET region = 'r1' WHERE shop_id < 50",
        "INSERT INTO shop (shop_id, region) VALUES (305, 'r1')",
        "BEGIN; DELETE FROM maker WHERE maker_id = 1",
        "ROLLBACK",
        "CREATE OR REPLACE TABLE maker AS SELECT maker_id, 'x' AS country FROM maker",
    ):
        check(shop)
        shop.run(write)
    check(shop, freshness="fresh")
    shop.run("INSERT INTO shop (shop_id, region) VALUES (1, 'r1')")
    check(shop, "base")


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE sales SET qty = 0 FROM shop WHERE sales.shop_id = shop.shop_id AND town = 't1'",
        "ALTER TABLE sales ALTER qty TYPE BIGINT",
    ],
)
def test_a_stale_index_waits_for_a_refresh(shop: Twin, write: str) -> None:
    shop.run(write)
    check(shop, "base", "stale")
    assert shop.db.refresh().rebuilt == ["index sales"]
    check(shop, freshness="fresh")


def test_a_value_far_below_the_rest_takes_a_rebuild(shop: Twin) -> None:
    shop.run("INSERT INTO sales SELECT * REPLACE (-1000000 AS qty) FROM sales WHERE id < 99")
    check(shop)
    assert shop.db.refresh().rebuilt == ["index sales"]
    check(shop)


def test_aggregates_and_the_index_share_the_seals(shop: Twin) -> None:
    shop.run("DELETE FROM sales WHERE id < 99")
    shop.run("CREATE MATERIALIZED VIEW totals AS SELECT gift, sum(paid) FROM sales GROUP BY gift")
    check(shop, freshness="fresh")
    shop.check("SELECT sum(paid) FROM sales", route="auto", source="totals")
    shop.run("DROP MATERIALIZED VIEW totals; DELETE FROM sales WHERE id < 999")
    check(shop, freshness="pending")


def _flip_bytes(file: Path, start: int, stop: int) -> None:
    with file.open("r+b") as out:
        out.seek(start)
        flipped = bytes(byte ^ 0xFF for byte in out.read(stop - start))
        out.seek(start)
        out.write(flipped)


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda file: shutil.rmtree(file.parent),
        lambda file: file.write_bytes(file.read_bytes()[:5000]),
        lambda file: _flip_bytes(file, 12, 20),
        lambda file: _flip_bytes(file, 1000, 1008),
    ],
)
def test_damaged_files_mean_the_base_tables(shop: Twin, path: Path, damage: Callable[[Path], None]) -> None:
    check(shop)
    planned = shop.db.sql(TOTALS, route="index")
    damage(*files(path))

    assert len(planned.fetchall()) == len(shop.duck.sql(TOTALS).fetchall())
    check(shop, "base", "stale")
    assert ".ptree" in str(shop.db.explain(TOTALS, route="index"))
    assert not shop.db.verify().ok
    assert shop.db.refresh().rebuilt == ["index sales"]
    check(shop)


def test_verify_finds_changed_bytes(shop: Twin, path: Path) -> None:
    (file,) = files(path)
    before = file.stat()
    _flip_bytes(file, 1000, 1008)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a failing disk would leave it
    assert "index sales" in shop.db.verify().differences[0]
    shop.db.refresh(rebuild=True)
    assert shop.db.verify().ok


def test_changed_members_are_noticed(shop: Twin) -> None:
    ((table,),) = shop.db.sql(
        "SELECT min(table_name) FROM duckdb_columns() WHERE column_name = 'rolap code'"
    ).fetchall()
    shop.db.sql(f'UPDATE _rolap.{table} SET "rolap code" = 0')
    check(shop, "base", "stale")


def test_a_rollback_keeps_the_old_index(shop: Twin, path: Path) -> None:
    shop.run(f"BEGIN; INSERT INTO sales {facts(ROWS, ROWS + 99)}")
    shop.db.refresh(rebuild=True)
    check(shop)
    shop.run("ROLLBACK")
    check(shop, freshness="fresh")
    shop.db.refresh()
    assert len(files(path)) == 1


def test_an_interrupted_build_leaves_nothing(shop: Twin, path: Path) -> None:
    def interrupt(step: str, done: float) -> None:
        if step == "Sealing":
            raise KeyboardInterrupt

    before = files(path)
    with pytest.raises(KeyboardInterrupt):
        shop.db.index(order="sorted", progress=interrupt)
    assert files(path) == before
    check(shop)


def test_a_crash_in_a_build_keeps_the_old_index_and_numba_stays_unloaded_until_needed(shop: Twin, path: Path) -> None:
    shop.db.close()
    script = f"""if True:
        import os, sys, rolap
        db = rolap.connect({str(path)!r})
        db.sql({TOTALS!r}).fetchall(), db.status(), db.refresh()
        assert "numba" not in sys.modules
        db.index(order="load", progress=lambda step, done: step == "Sealing" and os._exit(9))
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    shop.db = rolap.connect(path)
    check(shop, freshness="fresh")
    shop.db.refresh()
    assert len(files(path)) == 1


def test_threads_query_while_another_writes(shop: Twin) -> None:
    """Each write moves money between two rows, so the total never changes."""
    sql = "SELECT sum(paid), count(*) FROM sales LEFT JOIN shop USING (shop_id) WHERE town IS NULL OR town > ''"
    expected = shop.duck.sql(sql).fetchall()

    def work(number: int) -> None:
        with shop.db.cursor() as db:
            for turn in range(20 if number else 4):
                if not number:
                    db.sql(
                        f"UPDATE sales SET paid = paid + (id - {turn + 1.5}) * 2 WHERE id IN ({turn + 1}, {turn + 2})"
                    )
                    db.refresh(rebuild=turn == 2)
                assert db.sql(sql, route="index").fetchall() == expected

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_the_index_is_listed_and_dropped(shop: Twin, path: Path) -> None:
    shop.db.sql(TOTALS, route="index").fetchall()
    listed = shop.db.sql("SELECT name, rows, freshness, uses FROM rolap_indexes").fetchall()
    assert listed == [("sales", ROWS, "fresh", 1)]
    assert (shop.db.index().action, shop.db.index().omitted) == ("kept", ["nested"])
    with pytest.raises(rolap.Error, match="Did you mean 'sales'"):
        shop.db.drop(index="sale")

    assert shop.db.drop(index="SALES").names == ["index sales"]
    assert not path.with_name(f"{path.name}.index").exists()
    assert "has no index" in str(shop.check(TOTALS, route="index", source="base"))
    shop.db.close()
    assert "Built the index of sales: 10,000 rows" in CliRunner().invoke(main, ["index", str(path)]).output
    with rolap.connect(path) as db:
        assert db.drop(all=True).names == ["index sales"]


def test_an_index_feeds_a_write(shop: Twin) -> None:
    assert shop.db.sql(f"CREATE TABLE copied AS {TOTALS}", route="index").sources[0].kind == "index"
    assert len(shop.db.sql("FROM copied").fetchall()) == len(shop.duck.sql(TOTALS).fetchall())


def test_with_no_cube_named_all_are_indexed(shop: Twin, path: Path) -> None:
    shop.run("CREATE TABLE stock AS SELECT shop_id, qty FROM sales WHERE id < 90")
    (path.parent / "model.toml").write_text(f'{MODEL}cubes.stock.joins.shop = "shop_id"')
    shop.db.define(path.parent / "model.toml")
    shop.run(f"INSERT INTO sales {facts(ROWS, ROWS + 10)}")
    report = shop.db.index()
    assert [(own.cube, own.action) for own in report.cubes] == [("sales", "kept"), ("stock", "built")]
    assert (report.rows, report.omitted) == (ROWS + 100, ["sales.nested"])
    check(shop, freshness="fresh")
    shop.check("SELECT town, sum(qty) FROM stock JOIN shop USING (shop_id) GROUP BY 1", route="index", source="index")
    assert shop.db.index("sales") == report.cubes[0]
    shop.db.drop(all=True)
    shop.db.close()
    lines = CliRunner().invoke(main, ["index", str(path)]).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["Built the index of sales", "Built the index of stock"]


def test_a_full_disk_leaves_the_connection_as_it_was(shop: Twin, monkeypatch: pytest.MonkeyPatch) -> None:
    def fail(*_: object) -> None:
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rolap.index.files.write", fail)
    assert "No space left" in shop.db.refresh(rebuild=True).failed["index sales"]
    with pytest.raises(rolap.MaterializeError, match="No space left"):
        shop.db.index(order="sorted")
    shop.run("CREATE TABLE later AS SELECT 1")
    assert shop.db.cursor().sql("FROM later").fetchall() == [(1,)]
