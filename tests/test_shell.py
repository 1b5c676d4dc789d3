"""The shell without a prompt: formats, scripts, subtotals and dot commands."""

import csv
import io
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from rolap.cli.shell.commands import COMMANDS
from rolap.cli.shell.subtotals import mark
from tests.test_cli import BY_REGION, ROLAP, demo, heed_ctrl_c, run  # noqa: F401

AWKWARD = 'a,"b"\t|<i>*c*\n\x1b[2J\x9b\u202e'
PETS = "CREATE TABLE pet AS FROM (VALUES ('cat', 1, 1.5), ('cat', 2, 10), (NULL, 1, 0.25)) t(kind, age, cost);"


def shell(script, *options, status=0, db=":memory:"):
    return run("shell", db, *options, stdin=script, status=status)


def cells(box):
    return [[cell.strip() for cell in line.split("│")[1:-1]] for line in box.splitlines() if line.startswith("│")]


@pytest.mark.parametrize(("mode", "separator"), [("csv", ","), ("tsv", "\t")])
def test_delimited_text_is_exact(mode, separator):
    text = shell(f"SELECT '{AWKWARD}' AS t, NULL AS n, '' AS e, 1.50 AS d", "--format", mode).stdout
    assert list(csv.reader(io.StringIO(text), delimiter=separator)) == [list("tned"), [AWKWARD, "", "", "1.50"]]
    assert text.endswith(separator.join(["", "", '""', "1.50\n"]))


def test_collations_do_not_change_delimited_text():
    sql = "SET default_collation = 'nocase'; SELECT 'A,' a, 'É,' COLLATE NOACCENT b, 'C' COLLATE NOCASE c"
    assert shell(sql, "--format", "csv").stdout == 'a,b,c\n"A,","É,",C\n'


def test_macros_do_not_change_delimited_text():
    sql = "CREATE MACRO concat(a, b, c) AS 'x'; CREATE MACRO replace(a, b, c) AS 'y'; SELECT 'A,' a, 2 b"
    assert shell(sql, "--format", "csv").stdout == 'a,b\n"A,",2\n'


def test_rows_that_the_shell_makes_are_spelled_like_duckdbs():
    script = """CREATE TABLE "a,""b" (x INT);\n.tables\nSELECT 'a,"b' AS name, 'table' AS kind, 1 AS columns"""
    for mode in "csv", "json":
        lines = shell(script, "--format", mode).stdout.splitlines()
        assert lines[: len(lines) // 2] == lines[len(lines) // 2 :] != []


def test_json_is_strict_and_exact():
    sql = f"""SELECT '{AWKWARD} nan' AS a, 12345678901234567890.10 AS a, 'inf'::DOUBLE AS a_1, [1, 'nan'::DOUBLE] AS l,
                     {{'on': DATE '2026-01-02'}} AS s, true AS b, NULL AS n FROM range(2)"""
    text = shell(sql, "--format", "json").stdout
    row = {"a": f"{AWKWARD} nan", "a_2": "12345678901234567890.10", "a_1": "inf", "l": ["1.0", "NaN"]}
    row |= {"s": {"on": "2026-01-02"}, "b": True, "n": None}
    assert json.loads(text, parse_float=str, parse_constant=pytest.fail) == [row, row]
    assert text.isascii()
    assert list(map(json.loads, shell(sql, "--format", "jsonl").stdout.splitlines())) == json.loads(text)
    assert shell("SELECT 1 LIMIT 0", "--format", "json").stdout == "[]\n"


@pytest.mark.parametrize("mode", ["box", "markdown", "line"])
def test_text_for_people_has_no_control_characters(mode):
    text = shell(f"SELECT '{AWKWARD}' AS \"\x1b[2J\"", "--format", mode).stdout
    assert all(line.isprintable() for line in text.split("\n"))


def test_markdown_shows_text_as_text():
    text = shell("SELECT '<b>|*x*_y_' AS snake_case, 1 AS n", "--format", "markdown").stdout
    assert text == "| snake_case | n |\n| --- | ---: |\n| \\<b\\>\\|\\*x\\*\\_y\\_ | 1 |\n"


def test_a_box_aligns_points_and_wide_characters():
    assert shell("FROM (VALUES ('日本', 1.5::DOUBLE), (NULL, 100.25)) t(place, x)").stdout.splitlines()[1:-1] == [
        "│ place │      x │",
        "├───────┼────────┤",
        "│ 日本  │   1.5  │",
        "│ NULL  │ 100.25 │",
    ]


def test_values_are_spelled_by_duckdb():
    sql = r"SELECT INTERVAL 1 MONTH, 'infinity'::DATE, '\xAA'::BLOB, [NULL, true]"
    assert cells(shell(sql).stdout)[1] == ["1 month", "infinity", r"\xAA", "[NULL, true]"]


def test_a_long_result_is_never_cut():
    rows = cells(shell("SELECT range, repeat('x', range // 10) FROM range(5000)").stdout)
    assert (len(rows), rows[-1]) == (5001, ["4999", "x" * 499])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT kind, sum(cost) FROM pet GROUP BY ROLLUP (kind) ORDER BY 2",
        "SELECT p.kind AS k, sum(cost) FROM pet p GROUP BY CUBE (kind) ORDER BY 2",
        "SELECT lower(kind) k, sum(cost), FROM pet GROUP BY GROUPING SETS ((k), ()) ORDER BY 2",
        "WITH p AS (FROM pet) FROM p SELECT k: kind, sum(cost) GROUP BY ROLLUP (1) ORDER BY 2",
    ],
)
def test_a_subtotal_differs_from_a_null(sql):
    assert cells(shell(PETS + sql).stdout)[1:] == [["NULL", "0.25"], ["cat", "11.50"], ["(total)", "11.75"]]
    assert shell(PETS + sql, "--format", "csv").stdout.endswith("\n,11.75\n")


def test_each_level_has_its_own_total():
    rows = cells(shell(PETS + "SELECT age, count(*), kind FROM pet GROUP BY CUBE (kind, age)").stdout)
    assert all(row in rows for row in (["1", "2", "(total)"], ["(total)", "1", "NULL"], ["(total)", "3", "(total)"]))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT DISTINCT kind FROM pet GROUP BY ROLLUP (kind)",
        "SELECT kind FROM pet GROUP BY ROLLUP (kind) UNION SELECT 'dog'",
        "SELECT COLUMNS('a|k'), kind FROM pet GROUP BY ROLLUP (kind, age)",
        "SELECT kind FROM pet GROUP BY kind",
    ],
)
def test_no_column_is_added_where_it_could_change_the_rows(sql):
    assert mark(sql) is None


def test_a_query_that_cannot_be_marked_still_runs_in_a_transaction():
    sql = "BEGIN; SELECT upper(kind) AS kind, count(*) FROM pet GROUP BY ROLLUP (kind) ORDER BY 2; COMMIT"
    assert cells(shell(PETS + sql).stdout)[-1] == ["NULL", "3"]


def test_stdout_holds_only_results():
    script = (
        f"{PETS} INSERT INTO pet FROM pet; SET threads = 1; CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM pet;"
    )
    result = shell(f".timer on\n{script}\nSELECT count(*) AS Count FROM pet", "--format", "csv")
    assert result.stdout == "Count\n6\n"
    assert "Done: 3 rows" in result.stderr


def test_statements_end_where_duckdb_says():
    script = "\ufeffSELECT 'a;\r\n.b' AS x; -- c;\r\n/* ;\r\n.quit\r\n*/\r\n"
    script += ".mode csv\r\nSELECT\r\n.5 AS y;;SELECT $$;$$ AS z"
    assert shell(script.encode(), "--format", "line").stdout == "x = a;\\n.b\ny\n.5\nz\n;\n"


@pytest.mark.parametrize(
    ("failing", "culprit"),
    [
        ("nope FROM pet", "nope"),
        ("kind::INT FROM pet", "::INT"),
        ("max(kind::INT), kind FROM pet GROUP BY ROLLUP (kind)", "::INT"),
        ("2 FROM WHERE", "WHERE"),
    ],
)
def test_the_first_error_stops_the_run_and_points_into_the_file(tmp_path, failing, culprit):
    (tmp_path / "a.sql").write_text(f"{PETS}\n\nSELECT 1 AS a;\n-- next\nSELECT 1,\n  {failing};\nSELECT 3;")
    result = shell("", "-f", tmp_path / "a.sql", "--format", "csv", status=1)
    *_, line, carets = result.stderr.splitlines()
    assert result.stdout == "a\n1\n"
    assert result.stderr.startswith(f"{tmp_path / 'a.sql'}:5: ")
    assert line == f"LINE 6:   {failing}"
    assert line[carets.index("^") :].startswith(culprit)


def test_a_file_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "a.sql").write_text("SELECT 'é'", encoding="utf-16")
    assert "not UTF-8" in shell("", "-f", tmp_path / "a.sql", status=1).stderr


@pytest.mark.parametrize("ending", ["closed pipe", "ctrl-c"])
def test_an_endless_result_streams_and_ends_quietly(ending):
    command = [*ROLAP, "shell", ":memory:", "--format", "csv", "-c", "FROM range(1_000_000_000_000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process:
        assert process.stdout.readline() == b"range\n"
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
            assert (process.communicate()[1], process.wait()) == (b"Interrupted.\n", 130)
        else:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_output_once_and_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("two words.sql").write_text("SELECT 1 a; SELECT 2 b;")
    script = ".mode csv\n.once one.csv\n.read 'two words.sql'\n"
    script += ".output all.csv\n.read two words.sql\n.output\n.quit\nnonsense"
    assert shell(script).stdout == "b\n2\n"
    assert (Path("one.csv").read_text(), Path("all.csv").read_text()) == ("a\n1\n", "a\n1\nb\n2\n")
    Path("loop.sql").write_text(".read loop.sql")
    assert "reads itself" in shell(".read loop.sql", status=1).stderr
    assert "the database itself" in shell(".output new.duckdb", db="new.duckdb", status=1).stderr


def test_maxrows_says_that_it_cut():
    result = shell(".maxrows 2\nFROM range(9);\n.maxrows -1\nFROM range(9);")
    assert len(cells(result.stdout)) == 3 + 10
    assert result.stderr.startswith("The first 2 rows")


def test_looking_around(demo):  # noqa: F811
    def ask(script):
        return shell(script, db=demo[0]).stdout

    assert [row[0] for row in cells(ask(".tables"))] == ["name", "customer", "market", "product", "sales", "time"]
    assert ask(".schema mar%").startswith("CREATE TABLE market(")
    assert "measures revenue" in ask(".cubes")
    assert "region_category_year: fresh" in ask(".agg")
    assert "Block 1: aggregate" in ask(f"{BY_REGION};\n.why")
    assert "Block 1: base" in ask(f".route base\n{BY_REGION};\n.why")


def test_navigating(demo):  # noqa: F811
    def last(script):
        return cells(shell(script, db=demo[0]).stdout.rpartition("┌")[2])

    start = ".measures lines\n.by market.region\n.slice time.year=2026\n.dice product.category Dairy, Beer & Wine\n"
    sql = """SELECT region, count(*) AS lines FROM sales NATURAL JOIN market NATURAL JOIN product NATURAL JOIN time
             WHERE year = 2026 AND category IN ('Dairy', 'Beer & Wine') GROUP BY ALL ORDER BY 1"""
    assert last(start) == last(start + ".drill\n.rollup market") == last(start + ".top 1\n.back") == last(sql)
    assert last(start + ".drill market")[0] == ["region", "state", "lines"]
    assert last(start + ".pivot product.category")[0] == ["region", "Beer & Wine", "Dairy", "(total)"]
    assert len(last(start + ".facts 3")) == 4
    assert "█" in shell(start + ".bars", db=demo[0]).stdout
    assert "Did you mean 'West'" in shell(".slice market.region west", db=demo[0]).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (".tabels", "Did you mean '.tables'?"),
        (".mode yaml", "Choose from box"),
        (".read", "Usage: .read FILE"),
        (".once no/such/folder.csv", "No such file"),
        (".why", "Run a query first"),
        (".top many", "whole number"),
        (".slice time.year", "such as 2024"),
        (".drill time", "time.year or time.iso_year"),
        (".rollup market", "not grouped by market"),
        (".back", "no view"),
    ],
)
def test_a_wrong_command_says_what_would_be_right(demo, line, message):  # noqa: F811
    assert message in shell(line, db=demo[0], status=1).stderr


def test_the_manuals_transcript(demo):  # noqa: F811
    page = (Path(__file__).parents[1] / "docs" / "shell.md").read_text()
    typed, box, footer = re.search(r"grocery> (.*?;)\n(┌.*?┘\n)(.*?\n)", page, re.DOTALL).groups()
    result = shell(".timer on\n" + typed.replace("·", " "), db=demo[0])
    assert result.stdout == box
    assert re.sub(r"in \S+ m?s", "", result.stderr) == re.sub(r"in \S+ m?s", "", footer)


def test_every_dot_command_is_documented():
    page = (Path(__file__).parents[1] / "docs/shell.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in page] == []


def test_a_tilde_that_is_nobodys_home_is_part_of_the_name():
    assert "No such file" in shell(".read ~$nobody.sql", status=1).stderr


def test_a_command_after_a_statement_does_not_swallow_the_next_line(tmp_path):
    assert "Parser Error" in shell(f"SELECT 1; .once {tmp_path}/out\nSELECT 2;", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_sum_may_have_the_name_of_a_grouping_column():
    assert mark("SELECT kind, age AS years, sum(age) AS age FROM pet GROUP BY ROLLUP (kind, age)").keys == [0, 1]


def test_the_column_that_marks_subtotals_cannot_be_sorted_by():
    assert "out of range" in shell(PETS + "SELECT kind FROM pet GROUP BY ROLLUP (kind) ORDER BY 2", status=1).stderr
