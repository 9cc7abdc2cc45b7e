"""`oncedb shell`, typed into through a pseudo-terminal and read from an emulated screen."""

import stat
import time

import pexpect
import pyte
import pytest

from oncedb.cli.completion import completions
from oncedb.cli.scripts import entries
from surface.commands import COMMAND, ENDLESS, ENVIRONMENT, spawn

UP, CTRL_C, CTRL_D, CTRL_R, ALT_ENTER = "\x1b[A", "\x03", "\x04", "\x12", "\x1b\r"


class Terminal:
    def __init__(self, history):
        settings = {"TERM": "xterm", "ONCEDB_HISTORY": str(history), "COLUMNS": "80"}
        self.child = pexpect.spawn(
            COMMAND[0],
            [*COMMAND[1:], "shell"],
            env=ENVIRONMENT | settings,
            dimensions=(200, 80),
            encoding="utf-8",
        )
        self.child.delaybeforesend = None
        self.screen = pyte.Screen(80, 200)
        self.screen.write_process_input = self.child.send
        self._stream = pyte.Stream(self.screen)
        self.type("", until="help.\noncedb>")

    @property
    def text(self):
        rows = (self.screen.buffer[y] for y in range(min(self.screen.cursor.y + 9, 200)))
        return "\n".join("".join(row[x].data for x in range(80)).rstrip() for row in rows).rstrip()

    def type(self, keys, until):
        """Waits until the screen shows the text once more than it did."""
        seen, deadline = self.text.count(until), time.monotonic() + 60
        self.child.send(keys)
        while self.text.count(until) <= seen:
            assert time.monotonic() < deadline, self.text
            try:
                self._stream.feed(self.child.read_nonblocking(65536, 0.2))
            except pexpect.TIMEOUT:
                continue

    def enter(self, keys):
        """Returns what was printed before the next prompt."""
        self.type(keys, until="\noncedb>")
        return self.text.split("\noncedb>")[-2]

    def colour(self, word):
        lines = self.text.splitlines()
        y = max(y for y, line in enumerate(lines) if word in line)
        return self.screen.buffer[y][lines[y].index(word)].fg

    def close(self):
        self.child.close(force=True)


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("shell") / "history")
    terminal.enter("""CREATE TABLE customers AS SELECT 7 AS customer_id, 'Ada' AS "Full Name";\r""")
    yield terminal
    terminal.close()


def test_a_statement_of_several_lines_is_coloured_edited_and_timed(terminal):
    terminal.type("SELECT 'a;' AS b, 41\r", until="...>")
    terminal.type("FROM customers", until="FROM customers")
    assert len({terminal.colour(word) for word in ("SELECT", "'a;'", "41", "customers")}) == 4
    shown = terminal.enter(f";{UP}\x05 + 1\r")  # Ctrl-E goes to the end of the line
    assert "42\n(1 row)\nTime: " in shown
    assert "(1 row)" in terminal.enter(f"SELECT 5{ALT_ENTER}")


def test_tab_completes_tables_and_columns(terminal):
    terminal.type("FROM cu\t", until="FROM customers")
    terminal.type(" c SELECT c.f\t", until='c."Full Name"')
    assert "Ada" in terminal.enter(";\r")
    terminal.enter("CREATE TABLE brand_new (a INTEGER);\r")
    terminal.type(".sch\t", until=".schema")
    terminal.type(" br\t", until=".schema brand_new")
    assert "INTEGER" in terminal.enter("\r")


def test_errors_and_ctrl_c_do_not_end_it(terminal):
    assert 'Did you mean "customers"' in terminal.enter("FROM custmers;\r")
    assert "Did you mean .tables" in terminal.enter(".tabels\r")
    terminal.enter(f"SELECT 'abandoned{CTRL_C}")
    terminal.type(f"{ENDLESS};\r", until="running")  # the progress bar
    assert "Interrupted" in terminal.enter(CTRL_C)
    assert "Ada" in terminal.enter("FROM customers;\r")


def test_a_wide_table_fits_the_screen(terminal):
    columns = ", ".join(f"repeat('x', 99) AS c{n}" for n in range(5))
    shown = terminal.enter(f"SELECT 1 AS n, {columns};\r")
    assert "\nn │ … │ c4\n" in shown or "\nn │ c0 " in shown
    assert "x…\n(1 row; 6 columns, 3 shown)" in shown


@pytest.mark.slow
def test_history_is_private_and_outlives_the_shell(tmp_path):
    history = tmp_path / "history"
    first = Terminal(history)
    try:
        first.enter("SELECT 6 *\r7;\r")
        first.enter("SELECT 'later';\r")
        first.child.send(CTRL_D)
        first.child.expect(pexpect.EOF)
        assert first.child.wait() == 0
    finally:
        first.close()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    second = Terminal(history)
    try:
        second.type(f"{CTRL_R}6 *", until="7;")
        assert "42" in second.enter("\r\r")
        second.type(UP, until="SELECT 6 *")
    finally:
        second.close()


@pytest.mark.slow
def test_piped_input():
    script = b".format csv\nSELECT ';\n.quit' AS a; -- ;\nCREATE TABLE t (a INT);\n"
    script += b".tables\n.timer on\nSELECT 2 AS b"
    status, out, err = spawn("shell", input=script)
    assert (status, out) == (0, 'a\n";\n.quit"\nname\nt\nb\n2\n')
    assert err.startswith("Time: ")


@pytest.mark.slow
def test_piped_input_stops_at_the_first_error():
    status, out, err = spawn("shell", "--format", "csv", input=b"SELECT 1 AS a;\nSELECT x;\nSELECT 3;\n")
    assert (status, out) == (1, "a\n1\n")
    assert err.startswith("BindError")


@pytest.mark.parametrize(
    "whole",
    [
        "SELECT 'it''s;\n';\n",
        'SELECT ";\n";\n',
        "SELECT /* ;\n*/ 1;\n",
        "SELECT $a$;\n$$;\n$a$;\n",
        "SELECT -- ;\n1;\n",
        "SELECT E'\\';\n';\n",
        "SELECT $1,\n.5; -- done\n",
        ".help\n",
        "-- only a comment\n",
    ],
)
def test_where_an_entry_ends(whole):
    assert list(entries(f"{whole}.next".splitlines(keepends=True))) == [whole, ".next"]


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("FROM |", ["Orders", "items"]),
        ("SELECT o| FROM items", ['"order"', "Orders", "offset", "on", "or", "outer", "over"]),
        ("SELECT i.| FROM orders o JOIN items AS i", ['"order"', "price"]),
        ("SELECT orders.p|", ["paid"]),
        ('SELECT "p|', ['"paid"', '"price"']),
        ("SEL|", ["SELECT"]),
        ("SELECT 'pa|", []),
        ("-- pa|", []),
    ],
)
def test_what_is_offered(text, offered):
    tables = {"Orders": ["paid"], "items": ["order", "price"]}
    found = [replacement for _, replacement, _ in completions(*text.split("|"), tables)]
    assert found == offered
