"""The databases in `formats/`: one of each format version, made from the script beside it.

When a version is released, write `formats/N.sql`, and run `python tests/storage/old_formats.py` to make
`formats/N.tar.xz`. An archive is never made again.

`formats/special` has smaller ones, each made from its script by the code of the version in its name.
"""

import re
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import oncedb
from oncedb.storage.catalog.stored import FORMAT

FORMATS = Path(__file__).parent / "formats"
METRICS = "".join(
    f'requests_total{{job="{job}"}} {rate * second} {second}\n'
    for job, rate in (("api", 2), ("web", 5))
    for second in range(0, 300, 30)
)
ODD_SAMPLES = [(n * 15 + n % 7 / 1000, (n * 0.001, 1 / (n + 1), -4096.0 * n)[n // 256]) for n in range(700)]
JOINS = tuple(
    f"SELECT p.code, count(*), sum(c.id) FROM child c JOIN parent p ON {condition} {where} GROUP BY ALL"
    for condition in ("c.parent_id = p.id", "c.code = p.code", "c.a = p.a AND c.b = p.b")
    for where in ("", "WHERE p.id = 7")
)
COUNTED_JOIN = "SELECT big, sum(x) FROM blocks JOIN every_type ON ascending = id WHERE tiny = 3 GROUP BY ALL"


def script(version):
    return (FORMATS / f"{version}.sql").read_text(encoding="utf-8")


def for_duckdb(sql):
    return re.sub(r" PARTITIONED BY \(\w+\)|ALTER TABLE .* NOT ENFORCED;", "", sql)


def unpack(version, path):
    with tarfile.open(FORMATS / f"{version}.tar.xz") as archive:
        archive.extractall(path, filter="data")
    return path


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def _make():
    with (
        tempfile.TemporaryDirectory() as folder,
        # So that small tables have the encodings of large ones.
        patch.multiple("oncedb.storage.encoding", MAX_NARROW_OFFSET=50_000, _FLAGS_AS_BITS=500),
        patch("oncedb.storage.compressing._LEAST_BYTES", 70_000),
        patch("oncedb.storage.rewriting._LEAST_PATCHED", 600),
        patch("oncedb.storage.links.forms._LEAST_ROWS", 2000),
    ):
        with oncedb.connect(folder) as db:
            db.sql(script(FORMAT))
            db.load_metrics(f"{METRICS}# EOF\n")
            with patch.multiple("oncedb.metrics.changing", LEAST_SEALED=1, LEAST_RUN=0):
                db.load_metrics("".join(f"odd {value} {time}\n" for time, value in ODD_SAMPLES))
            db.load_metrics("in_the_head 1 0\n")
            for query in (*JOINS, COUNTED_JOIN) * 5:
                db.sql(query)
            db.promql("requests_total", time=60)
        with tarfile.open(FORMATS / f"{FORMAT}.tar.xz", "x:xz") as archive:
            archive.add(folder, ".", filter=_anonymous)


if __name__ == "__main__":
    _make()
