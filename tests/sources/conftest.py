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
