"""`oncedb load`"""

from __future__ import annotations

import time
from argparse import Namespace
from contextlib import closing

from oncedb.cli.progress import progress_bar
from oncedb.session import Session
from oncedb.session.statements.load import IfExists


def run(arguments: Namespace) -> None:
    started = time.perf_counter()
    if_exists = (
        IfExists.REPLACE if arguments.replace else IfExists.APPEND if arguments.append else IfExists.FAIL
    )
    with closing(Session(arguments.db, settings=dict(arguments.settings))) as session, progress_bar() as bar:
        if arguments.metrics:
            loaded = {"samples": session.load_metrics(arguments.files, bar)}
        else:
            loaded = session.load(arguments.files, if_exists, bar)
    width = max(map(len, loaded))
    for name, rows in loaded.items():
        print(f"{name:<{width}} {rows:>14,} row{'s' * (rows != 1)}")
    print(f"Loaded into {arguments.db} in {time.perf_counter() - started:.1f} s")
