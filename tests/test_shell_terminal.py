"""The shell at its prompt, in a real terminal."""

import os
import shutil
import time

import pexpect
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

import rolap
from rolap.cli.shell.completion import ShellCompleter
from rolap.cli.shell.output import Output
from rolap.cli.shell.session import Shell
from tests.test_cli import BY_REGION, ROLAP, demo, heed_ctrl_c  # noqa: F401

READY = "\x1b[?2004h"  # the prompt turns on bracketed paste when it starts to read
UP = "\x1b[A"


class Terminal:
    def __init__(self, folder, *arguments):
        environment = {name: value for name, value in os.environ.items() if name not in ("LESS", "PAGER", "NO_COLOR")}
        environment |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "ROLAP_HISTORY": str(folder / "history")}
        command = [*ROLAP, *map(str, arguments)]
        self.child = pexpect.spawn(
            command[0],
            command[1:],
            env=environment,
            encoding="utf-8",
            dimensions=(30, 100),
            preexec_fn=heed_ctrl_c,
            timeout=15,
        )
        self.child.delaybeforesend = None
        self.opening = self.type("")

    def type(self, keys, until=READY):
        """What appears between some keys and the next prompt."""
        self.child.send(keys)
        self.child.expect_exact(until)
        return self.child.before

    def leave(self, keys):
        self.type(keys, until=pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


@pytest.fixture(scope="module")
def terminal(demo, tmp_path_factory):  # noqa: F811
    terminal = Terminal(tmp_path_factory.mktemp("home"), "shell", demo[0], "--read-only")
    yield terminal
    terminal.child.close(force=True)


def test_a_statement_spans_lines_and_ends_with_its_source(terminal):
    screen = terminal.type(BY_REGION.replace(" JOIN", "\rJOIN") + ";\r")
    assert "Midwest" in screen
    assert "4 rows in" in screen
    assert "from aggregate region_category_year" in screen
    assert "Block 1: aggregate" in terminal.type(".why\r")


def test_keywords_and_strings_are_highlighted(terminal):
    screen = terminal.type("SELECT 'é', 1;\r")
    assert "\x1b[0;34;1mSELECT" in screen
    assert "\x1b[0;32m'é'" in screen


def test_tab_completes(terminal):
    terminal.type("SELECT 1 FROM market m WHERE m.reg\t", until="ion")
    assert "0 rows" in terminal.type(" = 'Moon';\r")


def test_ctrl_c_ends_the_query_and_not_the_shell(terminal):
    terminal.type("SELECT sum(hash(range)) FROM range(1_000_000_000_000);\r", until="\x1b[?2004l")
    time.sleep(0.3)
    assert "Interrupted." in terminal.type("\x03")
    terminal.type("half a thought\x03")
    assert "Binder Error" in terminal.type("SELECT nope;\r")
    assert "42" in terminal.type("SELECT 6 * 7;\r")


@pytest.mark.parametrize("mode", ["csv", "json", "box"])
def test_data_cannot_drive_the_terminal(terminal, mode):
    terminal.type(f".mode {mode}\r")
    screen = terminal.type("SELECT chr(27) || ']0;title' || chr(7) || chr(155) AS t;\r")
    screen += terminal.type("SELECT error(chr(27) || ']0;title');\r")
    assert "\x1b]" not in screen
    assert "\x9b" not in screen


@pytest.mark.skipif(not shutil.which("less"), reason="needs the pager less")
def test_an_endless_result_is_paged(terminal):
    terminal.type("SELECT 'row ' || range FROM range(1_000_000_000_000);\r", until="row 20")
    terminal.type(" ", until="row 50")
    assert "The first" in terminal.type("q")


def test_it_asks_which_way_at_a_fork(terminal):
    assert "time.date" not in terminal.type(".cube\r")
    terminal.type(".drill time\r", until="2) time.iso_year")
    assert "sales by time.iso_year" in terminal.type("2\r")


def test_the_demo_opens_the_shell_and_history_is_kept(tmp_path):
    first = Terminal(tmp_path, "demo", tmp_path / "new.duckdb", "--rows", 100)
    assert "100%" in first.opening
    first.type("SELECT 111 * 11;\r")
    assert first.leave(".quit\r") == 0
    second = Terminal(tmp_path, "shell", ":memory:")
    second.type("x", until="x")  # by now the history has loaded
    second.type(f"\x7f{UP}{UP}", until="111")
    assert "1221" in second.type("\r")
    assert second.leave("\x04") == 0


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("SELECT * FROM sa|", "sales"),
        ("SELECT * FROM sales, mar|", "market"),
        ("SELECT m.| FROM sales s JOIN market AS m USING (market_id)", "market_id"),
        ("SELECT c.n| FROM main.customer c; SELECT 1 FROM product c", "name"),
        ("SELECT sta| FROM market", "state"),
        ('SELECT "ye| FROM time', "year"),
        ("SELECT approx_count|", "approx_count_distinct("),
        ("SELEC|", "SELECT"),
        ("SELECT 'sa|", None),
        (".pi|", ".pivot"),
        (".mode mar|", "markdown"),
        (".by market.region, mon|", "time.month"),
        (".drill mar|", "market"),
        (".top 3 rev|", "revenue"),
        (".dice product.category Dairy, Bee|", "'Beer & Wine'"),
    ],
)
def test_completion(demo, typed, first):  # noqa: F811
    with rolap.connect(demo[0], read_only=True) as db:
        document = Document(typed.replace("|", ""), typed.index("|"))
        offers = ShellCompleter(Shell(db, Output())).get_completions(document, CompleteEvent())
        assert next((offer.text for offer in offers), None) == first
