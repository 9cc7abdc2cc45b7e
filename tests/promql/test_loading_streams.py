"""Large inputs come in pieces, and promtool's dumps keep their meaning."""

import gzip
import io
import json
import math
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import oncedb
from oncedb.functions.promql.numbers import STALE_BITS
from oncedb.metrics import openmetrics, reading, samples
from oncedb.metrics.reading import read_samples

# A series, a sign for each step: a number, a real NaN, a stale marker, or no sample.
HISTORIES = [
    "s.........",
    "111s11s...",
    "1s..1s..1s",
    "nnnnnnnnnn",
    "nn11nn11nn",
    "n111111111",
    "1nns......",
    "nns..nn111",
    "11s..nnnnn",
    "s..111111s",
    ".......nnn",
    ".........n",
    "ns........",
]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(openmetrics, "_BLOCK", 200)
    for module in (samples, openmetrics, reading):
        monkeypatch.setattr(module, "PIECE", 20)


def dump_of(histories, first=0):
    lines = (
        f'm{{i="{i}"}} {1 if sign == "1" else "NaN"} {15 * step:.3f}\n'
        for i, history in enumerate(histories)
        for step, sign in enumerate(history, first)
        if sign != "."
    )
    return "".join(lines) + "# EOF\n"


def read(source):
    """Each sample's labels, second and sign."""
    return [
        (
            json.loads(piece.labels[code]),
            time // 10**6,
            "s" if bits == STALE_BITS else "1n"[math.isnan(value)],
        )
        for piece in read_samples(source, lambda: None)
        for code, time, value, bits in zip(
            piece.series, piece.times, piece.values, piece.values.view(np.int64), strict=True
        )
    ]


def histories_in(source):
    found = {}
    for labels, second, sign in read(source):
        history = found.setdefault(int(labels["i"]), ["."] * 10)
        assert history[second // 15] == "."
        history[second // 15] = sign
    return ["".join(found[i]) for i in sorted(found)]


@pytest.mark.parametrize("block", [1, 45, 70, 200, 1 << 20])
def test_markers_are_told_from_real_nans_wherever_the_text_is_cut(small_pieces, monkeypatch, block):
    monkeypatch.setattr(openmetrics, "_BLOCK", block)
    assert histories_in(dump_of(HISTORIES)) == HISTORIES


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_of_several_dumps_has_its_own_end(newline):
    text = dump_of(["nnnn", "11s."]) + dump_of(["nn1111", ".1111s"], first=4)
    assert histories_in(text.replace("\n", newline)) == ["nnnnnn1111", "11s..1111s"]


def test_a_series_that_ended_leaves_a_sum_alone(db):
    db.load_metrics(dump_of(["11111", "11s.1", "1s"]))
    assert [row[-1] for row in db.promql("sum(m)", start=0, end=60, step=15).fetchall()] == [3, 2, 1, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "m 1 0\nm NaN 60\nm 1 120\n",
        "m 1 0.000\nm NaN 60.000\nm 1 120.000\n",
        "m{} 1 0.000\nm{} NaN 60.000\nm{} 1 1.2e2\n",
        "# TYPE m gauge\nm{} 1 0.000\nm{} NaN 60.000\nm{} 1 120.000\n",
        "m{} 1 0.000\nn{} NaN 60.000\nm{} 1 200.000\n",
        "m{} 1 0.000\nm{} NaN 120.000\nm{} 1 60.000\n",
    ],
)
def test_a_nan_in_any_other_text_stays(text):
    assert [sign for *_, sign in read(text + "# EOF\n")] == ["1", "n", "1"]


def test_scrape_after_scrape_is_no_dump_even_if_each_fills_several_blocks(small_pieces):
    text = "".join(f'm{{i="{i}"}} NaN {second}.000\n' for second in (0, 100, 200) for i in range(30))
    assert [sign for *_, sign in read(text)] == ["n"] * 90


def test_a_long_dump_that_changes_its_form_is_remarked_on(monkeypatch):
    monkeypatch.setattr(openmetrics, "_BLOCK", 4000)
    with pytest.warns(UserWarning, match="stops looking like a dump"):
        assert read(dump_of(["1" * 2000]).replace("# EOF", "m NaN 60"))[-1] == ({"__name__": "m"}, 60, "n")


def test_names_and_escapes_are_read_as_promtool_writes_them():
    text = r"""http.é{a.b="\t\r\n\"\\ \\t \x01\u00a0\U000e0001 },x=",k l="\xff"} 1 0.000
{job="a"} 1 0.000
# EOF"""
    odd = {"__name__": "http.é", "a.b": '\t\r\n"\\ \\t \x01\u00a0\U000e0001 },x=', "k l": r"\xff"}
    assert [labels for labels, *_ in read(text)] == [odd, {"job": "a"}]
    assert read('m{path="C:\\temp"} 1 0\n')[0][0]["path"] == "C:\\temp"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('a.b{} 1 0.000\nm{p"q="r"} 1 0.000\n# EOF\n', "line 2 of"),
        ('m{a="1",a="2"} 1 0.000\n# EOF\n', "line 1 of .* twice"),
        ("m{} nan(1) 0.000\n# EOF\n", "line 1 of .* not a number"),
        ("m 1\n", "line 1 of .* a value and a timestamp"),
        ("", "is empty"),
        ("# TYPE m gauge\rm 1 10\rm 2 20\r", "line 1 of .* must end with"),
        ("# TYPE m gauge\rm NaN", "line 1 of .* must end with"),
        ('m 1 5\nm 1 10 # {id="a"} 1\rm{a="b"} 2 20\n', "line 2 of .* must end with"),
        ("m{} 1 10.000\nm{} 2 20.000\n", 'cut short: no "# EOF" follows line 2'),
        ("m{} 1 10.000\nm{} 2 2", "cut short"),
        ("m{} 1 10.000\n# EO", "cut short"),
        ("m{} 1 10.000\n# EOF\nm{} 2 20.000\n", "cut short"),
    ],
)
def test_a_bad_stream_stores_nothing(db, text, words):
    with pytest.raises(oncedb.InvalidInputError, match=words):
        db.load_metrics(io.BytesIO(text.encode()))
    assert db.sql("SHOW TABLES").fetchall() == []


def test_a_carriage_return_may_be_in_a_label_or_a_comment(db):
    assert db.load_metrics('# HELP m one\rtwo or 3\nm{a="#\rm 1 2\r"} 1 10\n') == 1


def test_only_a_dump_in_a_pipe_needs_its_end(db, tmp_path):
    assert db.load_metrics(io.BytesIO(b"m 1 0\nm 2 1")) == 2
    (path := tmp_path / "m.om").write_text("".join(f"n{{}} 1 {n}.000\n" for n in range(1000)))
    with pytest.warns(UserWarning, match="cut short"):
        assert db.load_metrics(path) == 1000
    path.write_text(path.read_text() + "n{} 2 10")
    with pytest.raises(oncedb.InvalidInputError, match="cut short"):
        db.load_metrics(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(("name", "packed"), [("pipe", bytes), ("pipe.gz", gzip.compress)])
def test_a_named_pipe(tmp_path, name, packed):
    os.mkfifo(path := tmp_path / name)
    threading.Thread(target=path.write_bytes, args=[packed(dump_of(HISTORIES).encode())], daemon=True).start()
    assert histories_in(path) == HISTORIES


def test_text_is_read_no_further_than_is_needed(small_pieces):
    stream = io.BytesIO(dump_of(["1111111111"] * 100).encode())
    assert len(next(read_samples(stream, lambda: None)).times) >= 20
    assert stream.tell() < 1000


def written(table, form, folder):
    if form == "table":
        return table
    path = folder / f"m.{form}"
    if form == "parquet":
        pq.write_table(table, path, row_group_size=7)
    elif form == "csv":
        pyarrow.csv.write_csv(table, path)
    else:
        text = "".join('m{{i="{i}"}} {value} {timestamp}\n'.format(**row) for row in table.to_pylist())
        path.write_bytes(gzip.compress(text.encode()))
    return path


@pytest.mark.parametrize(
    ("form", "place"), [("om.gz", "line 90"), ("csv", "line 91"), ("parquet", "row 90"), ("table", "row 90")]
)
def test_pieces_have_their_own_labels_and_load_all_or_not_at_all(db, tmp_path, small_pieces, form, place):
    rows = [{"i": str(n // 10), "timestamp": n, "value": str(n)} for n in range(100)]
    source = written(pa.Table.from_pylist(rows), form, tmp_path)
    pieces = list(read_samples(source, lambda: None))
    assert len(pieces) >= 3 and all(len(piece.times) < 40 for piece in pieces)
    assert all(len(piece.labels) == len(set(piece.series)) for piece in pieces)
    assert [(labels["i"], second) for labels, second, _ in read(source)] == [
        (str(n // 10), n) for n in range(100)
    ]

    rows[89]["value"] = "x"
    with pytest.raises(oncedb.InvalidInputError, match=f"{place} of .*'x' is not a number"):
        db.load_metrics(written(pa.Table.from_pylist(rows), form, tmp_path))
    assert db.sql("SHOW TABLES").fetchall() == []
