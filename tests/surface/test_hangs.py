"""Locks, forks and signals."""

import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import forks
import pytest
from commands import ENVIRONMENT, spawn

import oncedb
from oncedb.caching import cached_property


def test_two_threads_compute_each_other_s_properties():
    both_inside = threading.Barrier(2, timeout=60)

    class Node:
        def __init__(self, input=None):
            self.input = input

        def compute(self):
            if self.input is None:
                return 0
            both_inside.wait()
            return self.input.columns + 1

    class Sort(Node):
        columns = cached_property(Node.compute)

    class Compute(Node):
        columns = cached_property(Node.compute)

    results = {Sort(Compute()): Future(), Compute(Sort()): Future()}
    for plan, result in results.items():
        threading.Thread(target=lambda p=plan, r=result: r.set_result(p.columns), daemon=True).start()
    assert [result.result(60) for result in results.values()] == [1, 1]


def test_nothing_uses_the_cached_property_that_locks():
    locking = re.compile(r"functools(\.| import .*)cached_property")
    sources = Path(oncedb.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if locking.search(path.read_text())] == ["caching.py"]


@pytest.mark.slow
def test_a_forked_child_works_and_leaves_its_parent_alone(tmp_path):
    status, out, err = spawn(tmp_path, command=[sys.executable, forks.__file__])
    assert (status, out.split()) == (0, [scenario.__name__ for scenario in forks.SCENARIOS]), err


STUCK = """
import sys, threading
from oncedb.cli import main, serve
from oncedb.server.serving import Service
from oncedb.session import Session

def stuck(*_, **__):
    print("stuck", flush=True)
    threading.Event().wait()

def start(self, options, start=Service.__init__):
    start(self, options)
    serve.asyncio.get_running_loop().call_later(0.1, stuck)

serve._SECONDS_TO_STOP = 0.2
if sys.argv[1] == "loop":
    Service.__init__ = start
else:
    Session.batch = stuck
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize(
    ("where", "command", "status"),
    [
        ("statement", "serve --mysql 0 --rules", 1),
        pytest.param("loop", "serve --mysql 0 --rules", 1, marks=pytest.mark.slow),
        pytest.param("statement", "run --follow", -signal.SIGTERM, marks=pytest.mark.slow),
    ],
)
def test_sigterm_ends_a_process_that_is_stuck(tmp_path, where, command, status):
    pytest.importorskip("oncedb.server.serving")
    with oncedb.connect(tmp_path / "db") as db:
        db.load_metrics("up 1 10\n# EOF\n")
    rules = tmp_path / "rules.yml"
    rules.write_text("groups:\n- name: g\n  interval: 1s\n  rules:\n  - record: r\n    expr: up\n")
    arguments = [sys.executable, "-c", STUCK, where, *command.split(), rules, "--db", tmp_path / "db"]
    with subprocess.Popen(arguments, env=ENVIRONMENT, stdout=-1, stderr=subprocess.DEVNULL) as process:
        try:
            assert any(b"stuck" in line for line in process.stdout)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == status
        finally:
            process.kill()
