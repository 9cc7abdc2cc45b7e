import pytest

from oncedb.sources.text import decoding

pytest.register_assert_rewrite("reading")


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred bytes are a large file."""
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 128)


@pytest.fixture
def save(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def as_large(monkeypatch):
    """Calling it says whether small files go the way of large ones: through compiled code, in one pass."""

    def choose(is_large):
        monkeypatch.setattr("oncedb.sources.compiled.LEAST_BYTES", 0 if is_large else 2**62)
        monkeypatch.setattr("oncedb.sources.text.source.START_BYTES", 0 if is_large else 2**62)

    return choose
