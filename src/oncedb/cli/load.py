"""`oncedb load`"""

from __future__ import annotations

import sys
import time
import warnings
from argparse import Namespace
from contextlib import closing

from oncedb.cli import printable
from oncedb.cli.progress import progress_bar
from oncedb.errors import FileError
from oncedb.session import Session
from oncedb.session.statements.load import IfExists


def run(arguments: Namespace) -> None:
    started = time.perf_counter()
    if_exists = (
        IfExists.REPLACE if arguments.replace else IfExists.APPEND if arguments.append else IfExists.FAIL
    )
    with (
        closing(Session(arguments.db, settings=dict(arguments.settings))) as session,
        progress_bar() as bar,
        warnings.catch_warnings(record=True) as doubts,
    ):
        if arguments.metrics:
            loaded = {"samples": session.load_metrics(list(map(_source, arguments.files)), bar)}
        else:
            loaded = session.load(arguments.files, if_exists, bar)
    for doubt in doubts:
        print(f"Warning: {printable(str(doubt.message))}", file=sys.stderr)
    width = max(map(len, loaded))
    for name, rows in loaded.items():
        print(f"{name:<{width}} {rows:>14,} row{'s' * (rows != 1)}")
    print(f"Loaded into {arguments.db} in {time.perf_counter() - started:.1f} s")


def _source(file: str) -> object:
    if file != "-":
        return file
    if sys.stdin is None:
        raise FileError("standard input is closed")
    return sys.stdin.buffer
