"""Who takes part: this checkout's OnceDB, another commit's, and the peers."""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field, replace
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
NEW, OLD = "OnceDB", "old"


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    engine: str
    threads: int
    source: Path = PROJECT / "src"  # where `oncedb` is imported from
    settings: dict = field(default_factory=dict)

    @property
    def is_peer(self):
        return self.name not in (NEW, OLD)

    def having(self, name=None, **settings):
        """The same engine with further settings. Under another name it is a peer."""
        return replace(self, name=name or self.name, settings=self.settings | settings)

    def environment(self, **more):
        threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS", "GOMAXPROCS"), str(self.threads))
        path = os.pathsep.join(map(str, (self.source, PROJECT)))
        return os.environ | threads | {"PYTHONPATH": path, "ONCEDB_CODE_CACHE": "off"} | more


def copy_source(revision_or_folder, target):
    """Copies the `src` of a checkout or of a commit, so that neither is written to."""
    if (source := Path(revision_or_folder, "src")).is_dir():
        shutil.copytree(source, target / "src", ignore=shutil.ignore_patterns("__pycache__"))
    else:
        command = ["git", "-C", PROJECT, "archive", "--end-of-options", revision_or_folder, "src"]
        if (archive := subprocess.run(command, capture_output=True)).returncode:
            sys.exit(f"--against {revision_or_folder} is neither a checkout nor a commit with a folder src.")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(target, filter="data")
    return target / "src"


def compile_bytecode(*folders):
    """An installed package has its bytecode, so no side is timed without."""
    for folder in folders:
        compileall.compile_dir(folder, quiet=1)
