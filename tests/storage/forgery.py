"""Changes a database as a stranger might, leaving every checksum right."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from xxhash import xxh3_128_hexdigest

from oncedb.columns.vectors import PADDING
from oncedb.storage import Database
from oncedb.storage.extents import checksums


@contextmanager
def manifest(path):
    """Yields its JSON, to be changed in place."""
    header, _, body = (path / "oncedb.manifest").read_bytes().partition(b"\n")
    yield (raw := json.loads(body))
    body = json.dumps(raw).encode()
    version = header.split()[1]
    (path / "oncedb.manifest").write_bytes(
        b"oncedb %b %b\n%b" % (version, xxh3_128_hexdigest(body).encode(), body)
    )


def table(raw, name):
    return next(table for table in raw["tables"] if table["name"] == name)


@contextmanager
def array(path, extent, dtype=np.uint8):
    """Yields the values in a file, to be changed in place. `extent` is its part of the manifest's JSON."""
    file = path / extent["file"]
    data = np.frombuffer(file.read_bytes(), np.uint8, extent["length"]).copy()
    yield data.view(dtype)
    file.unlink()  # it may be mapped
    file.write_bytes(data.tobytes() + bytes(PADDING))
    extent["blocks"], extent["tail"] = checksums(data)


@contextmanager
def link_file(path, role):
    """Yields the facts and the arrays of the only file of a role, to be changed in place."""
    folder = Database(path).link_folder
    [item] = [item for item in folder.news() if item.role == role]
    item = replace(item, facts=dict(item.facts), arrays=[array.copy() for array in item.arrays])
    yield item.facts, item.arrays
    folder.write(item)
