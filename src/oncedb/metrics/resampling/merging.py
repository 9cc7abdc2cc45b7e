"""A pane in generated code: a record that summarises one series' samples in it, and how summaries merge."""

from __future__ import annotations

from oncedb.codegen import Code, Int, Pointer
from oncedb.columns.vectors import MAX_ROWS
from oncedb.data_classes import dataclass
from oncedb.functions.promql.folds import ENDS, FOLDS, State
from oncedb.functions.promql.windows import Folding, Sample, Summary, load_state, store_state
from oncedb.metrics.runs import FAR


class PaneLayout:
    """A count, then the first and the last sample if `parts` has `ENDS`, then each fold among them."""

    def __init__(self, parts: frozenset[str]) -> None:
        self.has_ends, self.folds = ENDS in parts, dict[str, int]()
        self.size = 40 if self.has_ends else 8
        for name in sorted(parts - {ENDS}):
            self.folds[name] = self.size
            self.size += 8 * len(FOLDS[name].empty)

    def store(self, record: Pointer, summary: Summary) -> None:
        record.store_int(8, summary.size)
        with record.code.when(summary.size > 0):
            for at, sample in ((8, summary.earliest), (24, summary.latest)) if self.has_ends else ():
                (record + at).store_int(8, sample.time)
                (record + at + 8).store(sample.value)
            for name, at in self.folds.items():
                store_state(record + at, summary.fold(name))


@dataclass(frozen=True)
class Pane:
    """A record as a summary, which may be of no samples."""

    layout: PaneLayout
    record: Pointer

    @property
    def size(self) -> Int:
        return self.record.load_int(8, 0, MAX_ROWS)

    @property
    def earliest(self) -> Sample:
        return self._sample(8)

    @property
    def latest(self) -> Sample:
        return self._sample(24)

    def _sample(self, at: int) -> Sample:
        return Sample((self.record + at).load_int(8, -FAR, FAR), (self.record + at + 8).load_float(8))

    def fold(self, name: str) -> State:
        return load_state(self.record + self.layout.folds[name], len(FOLDS[name].empty))


class Merged:
    """The summary of those appended so far, each later in time than the one before."""

    def __init__(self, code: Code, layout: PaneLayout) -> None:
        self._code, self._has_ends, self._size = code, layout.has_ends, code.counter(0, 0, MAX_ROWS)
        self._times = [code.counter(0, -FAR, FAR) for _ in range(2)]
        self._values = [code.variable(code.float(0.0)) for _ in range(2)]
        self._folds = {name: Folding(code, FOLDS[name]) for name in layout.folds}

    @property
    def size(self) -> Int:
        return self._size.value

    @property
    def earliest(self) -> Sample:
        return Sample(self._times[0].value, self._values[0].value)

    @property
    def latest(self) -> Sample:
        return Sample(self._times[1].value, self._values[1].value)

    def fold(self, name: str) -> State:
        return self._folds[name].value

    def append(self, later: Summary) -> None:
        with self._code.when(later.size > 0):
            if self._has_ends:
                self._join(later)
            for name, folding in self._folds.items():
                folding.append(later.fold(name))
            self._size.value = self.size + later.size

    def _join(self, later: Summary) -> None:
        """A counter may also have been reset between the two."""
        first, last = later.earliest, later.latest
        with self._code.choice(self.size.equals(0)) as (begins, continues):
            with begins:
                self._times[0].value, self._values[0].value = first.time, first.value
            with continues:
                for name, folding in self._folds.items():
                    if FOLDS[name].of_pairs:
                        folding.append(FOLDS[name].term(self.latest.value, first.value))
        self._times[1].value, self._values[1].value = last.time, last.value
