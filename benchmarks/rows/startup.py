"""A whole process: the import, connecting, and one small join."""

import subprocess
import sys
from dataclasses import dataclass

from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import plain_difference
from benchmarks.harness.engines import timed
from benchmarks.harness.workers import FAILED, TIMED_OUT, Failure

JOIN = """SELECT b.k, count(*), sum(a.i) FROM range(1000) a(i)
          JOIN (SELECT j, j % 3 AS k FROM range(100) r(j)) b ON a.i % 100 = b.j GROUP BY b.k ORDER BY b.k"""


@dataclass(frozen=True)
class Script:
    side: object
    limit: float
    code_cache: str

    def run(self):
        module, settings = self.side.engine, {"threads": self.side.threads} | self.side.settings
        arguments = f"config={settings}" if module == "duckdb" else f"**{settings}"
        text = f"import {module}; print({module}.connect({arguments}).sql({JOIN!r}).fetchall())"
        environment = self.side.environment(ONCEDB_CODE_CACHE=self.code_cache)
        try:
            return subprocess.check_output([sys.executable, "-c", text], env=environment, timeout=self.limit)
        except subprocess.SubprocessError as error:
            raise Failure(TIMED_OUT if hasattr(error, "timeout") else FAILED, str(error)) from None


def run(bench, _):
    """As for a user, the code cache is on, and a run that is not counted has filled it."""
    scripts = [Script(side, bench.limit(), str(bench.scratch / f"code-{side.name}")) for side in bench.sides]
    case = Case("join", differ=lambda ours, theirs: plain_difference(ours.answer, theirs.answer))
    for number in range(bench.options.repeats + 1):
        case.turn(scripts, lambda script: timed(script.run), counted=number > 0)
    yield case
