"""Links to and from kept files, and their backward indexes. They stay in memory, with one of their files."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from oncedb.columns.tables import Link, LinkKey, Table, TableRef
from oncedb.engine.runner import Runner
from oncedb.execution import build_children
from oncedb.learned.kept_files import SHELF, FileLink, KeptFile
from oncedb.learned.kept_table import KeptTable
from oncedb.learned.kind import OBSTACLES
from oncedb.learned.linker import link_between
from oncedb.learned.links import COST_IN_RUNS, Candidate
from oncedb.storage import StoredTable


class FileLinks:
    """As one statement sees them. After a stored side has changed, a link is learned again."""

    def __init__(
        self, runner: Runner, tables: Mapping[TableRef, Table], files: Mapping[TableRef, KeptFile]
    ) -> None:
        self._runner, self._tables, self._files = runner, tables, files

    def built(self) -> dict[LinkKey, Link]:
        """Those among the statement's tables."""
        known = (each for file in self._files.values() for each in list(file.links.items()))
        return {key: it.link for key, it in known if it.link and it.versions == self._versions(key)}

    def want(self, candidate: Candidate) -> bool:
        """Counts a run of a join, and builds its link if that is due. Returns whether to ask again."""
        notes = [self._note(key) for key in candidate]
        if not self._runner.settings.learn_links or not all(notes):
            return False
        for key, note in zip(candidate, filter(None, notes), strict=True):
            if not note.is_tried:
                note.runs += 1
                child, parent = self._tables[key.child], self._tables[key.parent]
                if (
                    note.runs < COST_IN_RUNS
                    or not isinstance(child, _Whole)
                    or not isinstance(parent, _Whole)
                ):
                    return True
                with suppress(*OBSTACLES):
                    note.link = link_between(self._runner, key, child, parent)
                note.is_tried = True
                SHELF.changes += note.link is not None
            if note.link:
                break
        return False

    def want_children(self, key: LinkKey) -> bool:
        """Likewise for a link's backward index."""
        if (note := self._note(key)) is None or note.link is None or note.link.children:
            return False
        note.children_wanted += 1
        if note.children_wanted < COST_IN_RUNS:
            return True
        with suppress(*OBSTACLES):
            note.link = replace(note.link, children=build_children(self._runner.new_run(), note.link))
            SHELF.changes += 1
        return False

    def why_none(self, key: LinkKey) -> str:
        for ref in (key.child, key.parent):
            if ref.source != "stored" and not isinstance(self._tables[ref], KeptTable):
                return f"{ref.name} is not a stored table"
        if (note := self._note(key)) and note.is_tried and not note.link:
            return f"the key is not unique in {key.parent.name}"
        return "not learned yet" if self._runner.settings.learn_links else "learn_links is off"

    def _note(self, key: LinkKey) -> FileLink | None:
        """Runs that read the files in place count for the tables that are kept of them later."""
        sides = [ref for ref in (key.child, key.parent) if ref.source != "stored"]
        if not all(ref in self._files for ref in sides):
            return None
        links, versions = self._files[sides[0]].links, self._versions(key)
        note = links.get(key)
        if note and all(note.versions) and not all(versions):  # others read the kept tables, and keep theirs
            return None
        if note is None or note.versions != versions:
            note = links[key] = FileLink(versions, note.runs if note and not all(note.versions) else 0)
        return note

    def _versions(self, key: LinkKey) -> tuple[str, str]:
        child, parent = (self._tables.get(ref) for ref in (key.child, key.parent))
        return (child.version if isinstance(child, _Whole) else ""), (
            parent.version if isinstance(parent, _Whole) else ""
        )


_Whole = KeptTable | StoredTable
