"""What the scheduler tells whoever profiles a run. It may call from several threads."""

from __future__ import annotations

from typing import Any, Protocol

from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.signature import CompiledKernel
from oncedb.physical.program import Program
from oncedb.physical.tasks import Pipeline, Task


class Observer(Protocol):
    def began(self, program: Program) -> None:
        """What it was told before is void: the run has started again, with another program."""

    def compiled(self, pipeline: Pipeline[Any], seconds: float) -> None: ...

    def called(
        self, pipeline: Pipeline[Any], kernel: CompiledKernel, outcome: Outcome, seconds: float
    ) -> None: ...

    def finished(self, task: Task[Any], results: Results, run: Run) -> None: ...

    def leaving(self, results: Results) -> None:
        """They are about to be freed."""
