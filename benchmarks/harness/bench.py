"""What a suite is given: the options, the sides, and the places of its data."""

import random
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.harness.databases import copied
from benchmarks.harness.engines import Engine, OnceDB
from benchmarks.harness.sides import Side
from benchmarks.harness.workers import Worker


class Unavailable(Exception):
    """A suite needs something that is not on this machine."""


@dataclass(frozen=True, eq=False)
class Bench:
    options: object
    scratch: Path
    ours: tuple[Side, ...]  # the old commit, if there is one, and then this checkout

    @property
    def sides(self):
        return (*self.ours, self.peer("DuckDB"))

    def peer(self, name):
        return Side(name, name.lower(), self.options.threads)

    def without(self, names):
        """With those of the settings off that each commit has."""

        def turned_off(side):
            with self.worker(side) as worker:
                return side.having(**{name: False for name in names if worker.call(OnceDB.has_setting, name)})

        return replace(self, ours=tuple(map(turned_off, self.ours))) if names else self

    def worker(self, side, *opening, **options):
        return Worker(side, self.scratch, *opening, **options)

    @contextmanager
    def workers(self, database=None, *opening, sides=None, writing=False, code_caches=None):
        """A worker for each side, connected to a database in memory, or to its own in the folder `database`.

        That is only read, so that nothing is learned for later runs. For `writing`, each side has a copy.
        """

        def connecting(side):
            if database and writing:
                return Engine.connect, stack.enter_context(copied(self, database, side))
            return (Engine.connect, database / side.engine, True) if database else (Engine.connect,)

        def worker(side):
            code_cache = Path(code_caches, side.name) if code_caches else "off"
            return self.worker(side, connecting(side), *opening, code_cache=code_cache)

        with ExitStack() as stack:
            yield [stack.enter_context(worker(side)) for side in sides or self.sides]

    def limit(self, seconds=120, quick=None):
        """The seconds that one run may take."""
        return self.options.limit or (self.options.quick and quick) or seconds

    def sized(self, count, least=1):
        return max(round(count * self.options.size), least)

    def named(self, cases):
        """Of a dict of cases, those that --only names."""
        words = self.options.only or [""]
        return {name: case for name, case in cases.items() if any(word in name for word in words)}

    def chosen(self, cases, quick=1.0):
        """The same, or without --only a seeded sample. `quick` is its share under --quick."""
        if self.options.only:
            return self.named(cases)
        names = set(self._random().sample(list(cases), self._share_of(len(cases), quick)))
        return {name: case for name, case in cases.items() if name in names}

    def stretch(self, steps, quick=1.0):
        """A seeded sample of steps that follow each other."""
        count = self._share_of(len(steps), quick)
        start = self._random().randint(0, len(steps) - count)
        return steps[start : start + count]

    def _share_of(self, count, quick):
        return max(round(count * (self.options.sample or (quick if self.options.quick else 1))), 1)

    def _random(self):
        return random.Random(self.options.seed)

    def corpus(self, name):
        if not (path := self.options.corpora / name).exists():
            raise Unavailable(f"{path} is missing; name its folder with --corpora")
        return path

    def queries(self, name):
        return read_queries(self.corpus(name))

    def program(self, name):
        if not (path := shutil.which(name, path=self.options.programs)):
            raise Unavailable(f"{name} is not in {self.options.programs}; name its folder with --programs")
        return path

    def kept(self, name, make):
        """A file or folder in the data folder. If no earlier run has made it, `make(path)` does."""
        if not (path := self.options.data / name).exists():
            print(f"Making {path}", flush=True)
            shutil.rmtree(unfinished := path.with_name(f"{path.name}.unfinished"), ignore_errors=True)
            unfinished.mkdir(parents=True)
            make(unfinished / path.name)
            (unfinished / path.name).rename(path)
            shutil.rmtree(unfinished)
        return path


def read_queries(folder):
    return {path.stem: path.read_text().strip().rstrip(";") for path in sorted(folder.glob("*.sql"))}
