"""A pytest plugin that chooses among the tests of a tool's suite.

`left_out.txt` beside the run's `pytest.ini` has a line for each that does not apply: a pattern, with `*`
for any text, of `module::test[case]` or `Class::test[case]`. A name without a case stands for all its cases.
"""

import os
import re
from collections import defaultdict

import pytest

SAMPLE = 3  # cases of each test


def _name(item):
    return f"{item.cls.__name__.partition('_')[0] if item.cls else item.path.stem}::{item.name}"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    lines = (config.rootpath / "left_out.txt").read_text().splitlines()
    patterns = [re.escape(line).replace(r"\*", ".*") for line in lines if line and not line.startswith("#")]
    left_out = re.compile(rf"(?:{'|'.join(patterns)})(?:\[.*\])?", re.DOTALL)
    cases = defaultdict(list)
    for item in items:
        if not left_out.fullmatch(name := _name(item)):
            cases[name.partition("[")[0]].append(item)
    chosen = set()
    for each in cases.values():
        step = 1 if os.environ.get("CASES") == "all" else -(-len(each) // SAMPLE)
        chosen.update(sorted(each, key=_name)[::step])
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]
