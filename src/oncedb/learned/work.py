"""Every kind of learned work, as one connection sees it."""

from __future__ import annotations

from oncedb.engine.runner import Runner
from oncedb.learned.backward_indexes import BackwardIndexes
from oncedb.learned.kept_files import KeptFiles
from oncedb.learned.links import Links
from oncedb.storage import Database


class LearnedWork:
    def __init__(self, database: Database, runner: Runner) -> None:
        self.links = Links(database.links, runner)
        self.kept_files = KeptFiles(runner)
        self.backward_indexes = BackwardIndexes(self.links, runner)

    @property
    def seconds(self) -> float:
        """Spent building and extending, in all."""
        return self.links.seconds + self.backward_indexes.seconds
