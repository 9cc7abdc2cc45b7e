"""`oncedb backup`"""

from __future__ import annotations

import os
from argparse import Namespace

from oncedb.cli import printable
from oncedb.cli.progress import progress_bar
from oncedb.deep_stack import deep_recursion
from oncedb.session.opening import open_database
from oncedb.storage.backup import back_up


def run(arguments: Namespace) -> None:
    with deep_recursion, progress_bar() as bar:
        database, target = open_database(arguments.db, read_only=True), os.path.expanduser(arguments.target)
        manifest = back_up(database, target, bar or (lambda *_: None)).manifest
    count = len(manifest.named_tables())
    tables = f"{count:,} table{'s' * (count != 1)}"
    print(printable(f'copied {tables}, {manifest.size / 1e6:,.1f} MB, to "{target}"'))
