"""Runs the `oncedb` command: in this process, which is quick, or in its own."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import oncedb
from oncedb.cli import main

COMMAND = [sys.executable, "-m", "oncedb"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(oncedb.__file__).parents[1]), "PYTHONUTF8": "1"}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile every module
ENVIRONMENT.pop("PYTHONUNBUFFERED", None)
ENDLESS = "SELECT sum(a.i * b.i % 7) FROM range(100000000) a(i), range(100000) b(i)"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
    return Outcome(status, out.getvalue(), err.getvalue())


def output(*arguments):
    """Of a command that must succeed."""
    status, out, err = run(*arguments)
    assert (status, err) == (0, "")
    return out


def spawn(*arguments, input=b"", command=COMMAND):
    done = subprocess.run(
        [*command, *map(str, arguments)], input=input, env=ENVIRONMENT, capture_output=True, timeout=120
    )
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())
