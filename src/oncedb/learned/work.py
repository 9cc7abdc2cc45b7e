"""Every kind of learned work, as one connection sees it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from oncedb.caching import cached_property
from oncedb.columns.tables import TableRef
from oncedb.engine.runner import Runner
from oncedb.learned.backward_indexes import BackwardIndexes
from oncedb.learned.kept_files import KeptFiles
from oncedb.learned.links import Links
from oncedb.loading import loading
from oncedb.storage import Database

if TYPE_CHECKING:
    from oncedb.learned.summaries.answering import Summaries
    from oncedb.learned.summaries.upkeep import RunUpkeep

SUMMARY_LISTING = TableRef("oncedb_summaries", "oncedb_summaries")
LEAST_ROWS = 50_000  # in a table, for a summary to be learned. Reading fewer takes no longer than reading one


class LearnedWork:
    def __init__(self, database: Database, runner: Runner, run_upkeep: RunUpkeep) -> None:
        self.links = Links(database.links, runner)
        self.kept_files = KeptFiles(runner)
        self.backward_indexes = BackwardIndexes(self.links, runner)
        self._database, self._runner, self._run_upkeep = database, runner, run_upkeep

    @cached_property
    def summaries(self) -> Summaries:
        with loading():
            from oncedb.learned.summaries.answering import Summaries

        return Summaries(self._database, self._runner, self.links, self._run_upkeep)

    def forget_gone(self, *, even_files: bool = False) -> None:
        """Drops the summaries of what has gone. Storage removes the files by itself, except for a view's."""
        has_files = even_files and (folder := self._database.summary_folder) and folder.exists()
        # Until that module is loaded, no summary is in memory.
        if has_files or "oncedb.learned.summaries.answering" in sys.modules:
            self.summaries.shelf.catch_up()

    @property
    def seconds(self) -> float:
        """Spent building and extending links, in all."""
        return self.links.seconds + self.backward_indexes.seconds
