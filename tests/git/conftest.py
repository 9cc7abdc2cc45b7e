import pytest
from git_command import generate

from oncedb.git import kept


@pytest.fixture(autouse=True)
def nothing_kept():
    kept._SHELF = kept._Shelf()


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("repositories")


@pytest.fixture(scope="session")
def repositories(folder):
    """By id. The fork shares its objects' hashes with the original. No test changes them."""
    return {
        "alpha": generate(folder / "alpha", 1).frozen(),
        "team/beta.git": generate(folder / "team/beta.git", 2, bare=True).frozen(),
        "team/deep/fork": generate(folder / "team/deep/fork", 1, commits=15).frozen(),
    }


@pytest.fixture
def objects_read(monkeypatch):
    """The hashes of the objects that this process has read since the test began, by kind."""
    from oncedb.git.repository import BLOB, COMMIT, TAG, TREE, Repository

    found = {"commit": [], "tree": [], "blob": [], "tag": []}
    kinds, original = dict(zip((COMMIT, TREE, BLOB, TAG), found, strict=True)), Repository.read

    def read(self, hash, kind):
        found[kinds[kind]].append(hash)
        return original(self, hash, kind)

    monkeypatch.setattr(Repository, "read", read)
    return found
