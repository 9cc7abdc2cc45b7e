"""Large files are verified in one pass of generated code, which finds what the separate passes do."""

import shutil

import forgery
import numpy as np
import pytest

import oncedb
from oncedb.columns.surveys import BLOCK
from oncedb.columns.tables import ZONE_ROWS
from oncedb.columns.vectors import Packed, padded
from oncedb.execution import SURVEYOR, surveying
from oncedb.storage import Database, extents

ROWS = 280_000
JOIN = "SELECT count(*), sum(id) FROM t JOIN p ON parent = k WHERE v = 1"


@pytest.fixture(autouse=True)
def surveyed_sizes(monkeypatch, quick_syncs):
    sizes, call = [], SURVEYOR.values
    monkeypatch.setattr(surveying, "_REPAYS_COMPILING", 0)
    monkeypatch.setattr(extents, "_LEAST_SURVEYED", 1)
    monkeypatch.setattr(SURVEYOR, "values", lambda *a: sizes.append(a[0].nbytes) or call(*a))
    return sizes


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with oncedb.connect(path := tmp_path_factory.mktemp("surveys") / "db") as db:
        db.sql(
            f"""CREATE TABLE t AS SELECT i AS id, i * 7919 % 70000 AS parent, 'n' || i % 9 AS code,
                    'é' || i AS accented, 'x' || i AS plain, nullif(i % 50, 7) AS holes
                FROM range({ROWS}) r(i);
                CREATE TABLE p AS SELECT i * 70001 % 70003 AS k, i % 1000 AS v FROM range(70003) r(i)"""
        )
        for _ in range(4):
            db.sql(JOIN).fetchall()
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "db")


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "i8"])
@pytest.mark.parametrize("size", [BLOCK + 8, 3 * BLOCK, 3 * BLOCK + 70_000])
def test_a_survey_agrees_with_numpy_and_xxhash(dtype, size):
    random, limits = np.random.default_rng(size), np.iinfo(dtype)
    values = random.integers(limits.min // 4 + 40, limits.max // 2, size * 8 // limits.bits, dtype)
    values[random.integers(len(values), size=8)] = [limits.min, limits.max] * 4
    sums, survey = extents.surveyed(values, SURVEYOR)
    zones = [values[at : at + ZONE_ROWS] for at in range(0, len(values), ZONE_ROWS)]
    assert sums == extents.checksums(values.view(np.uint8)) and not survey.ascending
    assert survey.zones.minimum.tolist() == [zone.min() for zone in zones]
    assert survey.zones.maximum.tolist() == [zone.max() for zone in zones]

    values.sort()
    assert extents.surveyed(values, SURVEYOR)[1].ascending
    per_block = BLOCK // values.itemsize
    for place in (
        31,
        32,
        1024,
        ZONE_ROWS,
        per_block - 1,
        per_block,
        (len(values) - 1) // per_block * per_block,
    ):
        fallen = values.copy()
        fallen[place] = limits.min
        assert not extents.surveyed(fallen, SURVEYOR)[1].ascending


@pytest.mark.parametrize("limit", [2, 1000, 2**24 - 1, 2**25 + 9, 2**31 - 3])
@pytest.mark.parametrize("spare_rows", [0, 1, 5003])
def test_every_packed_number_is_surveyed(limit, spare_rows):
    bits = limit.bit_length()
    rows = -(-8 * BLOCK // bits) + spare_rows
    good = np.linspace(1, limit - 1, rows).astype("<u4")
    digits = np.unpackbits(good.view(np.uint8).reshape(-1, 4), axis=1, count=bits, bitorder="little")

    def survey(place, number):
        (changed := digits.copy())[place] = (number >> np.arange(bits)) & 1
        data = padded(np.packbits(changed, bitorder="little"))
        sums, found = extents.surveyed_numbers(Packed(data, rows, limit, False), SURVEYOR)
        assert sums == extents.checksums(data)
        return found.extremes(), found.ascending

    assert survey(0, 1) == ((1, limit - 1), True)
    for place in (1, 7, 8, 8 * 1024 // bits, 8 * BLOCK // bits - 1, rows - 9, rows - 8, rows - 1):
        assert survey(place, limit)[0] == (1, limit)
        assert survey(place, 0) in [((0, limit - 1), False), ((0, good[-2]), False)]


def test_zones_are_the_same_either_way(original, surveyed_sizes):
    plain, quick = (Database(original, surveyor=each).snapshot().table("t") for each in (None, SURVEYOR))
    for field in (0, 1, 2, 5):
        assert np.array_equal(plain.zones(field).minimum, quick.zones(field).minimum)
        assert np.array_equal(plain.zones(field).maximum, quick.zones(field).maximum)
    assert surveyed_sizes.count(4 * ROWS) == 2


@pytest.mark.parametrize("place", [0, BLOCK - 1, BLOCK, -1])
@pytest.mark.parametrize("field, part", [(1, "values"), (2, "values"), (4, "offsets"), (4, "bytes")])
def test_a_changed_bit_is_found(path, field, part, place):
    with forgery.manifest(path) as raw:
        extent = forgery.table(raw, "t")["columns"][field]["parts"][part]
    data = bytearray((file := path / extent["file"]).read_bytes())
    data[place % extent["length"]] ^= 1
    file.write_bytes(data)
    with pytest.raises(oncedb.FileError, match=f"{file.name}.*checksum"):
        oncedb.connect(path).sql("FROM t LIMIT 1")


@pytest.mark.parametrize("place", [100_000, -2])
@pytest.mark.parametrize(
    "field, part, dtype, value, problem",
    [
        (0, "values", "i4", 5, "out of order"),
        (1, "values", "i4", -1, "out of bounds"),
        (2, "values", "i1", 9, "out of bounds"),
        (3, "bytes", "u1", 0xFF, "not a VARCHAR"),
        (4, "bytes", "u1", 0x80, "not a VARCHAR"),
        (4, "offsets", "i4", 2**30, "bad offsets"),
        (5, "values", "i1", 50, "out of bounds|holds a value"),
    ],
)
def test_a_right_checksum_earns_no_trust(path, field, part, dtype, value, problem, place):
    with forgery.manifest(path) as raw:
        extent = forgery.table(raw, "t")["columns"][field]["parts"][part]
        with forgery.array(path, extent, dtype) as values:
            values[place] = value
    with pytest.raises(oncedb.FileError, match=problem):
        oncedb.connect(path).sql("FROM t LIMIT 1")


@pytest.mark.parametrize(
    "role, array, value",
    [
        ("children", 0, 0),
        ("children", 1, -1),
        ("children", 1, ROWS),
        ("children", 1, "damaged"),
        ("parents", 0, -1),
        ("parents", 0, "ascending"),
        ("parents", 0, "damaged"),
    ],
)
def test_a_false_or_damaged_link_is_dropped(original, path, surveyed_sizes, role, array, value):
    expected = oncedb.connect(original, read_only=True, links=False).sql(JOIN).fetchall()
    [file] = path.glob(f"links/*.{role}")
    good = file.read_bytes()
    assert oncedb.connect(path).sql(JOIN).fetchall() == expected
    assert 4 * 70_004 in surveyed_sizes and file.read_bytes() == good
    if value == "damaged":
        (data := bytearray(good))[len(data) // 2] ^= 1
        file.unlink()
        file.write_bytes(data)
    else:
        with forgery.link_file(path, role) as (facts, arrays):
            if value == "ascending":
                facts["ascending"] = 1
            else:
                arrays[array][200_000:200_008].view(np.int32)[:] = value
    bad = file.read_bytes()
    assert oncedb.connect(path).sql(JOIN).fetchall() == expected
    assert not (file.exists() and file.read_bytes() == bad)
