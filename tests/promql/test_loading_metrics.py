"""Tables, files and OpenMetrics text, good and bad."""

import gzip
import json
import math
import re
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from promql_scripts import STALE

import oncedb
from oncedb.metrics import openmetrics

STORED = "SELECT labels, epoch(timestamp), value FROM samples JOIN series ON series = id ORDER BY ALL"


def test_openmetrics_text(db, tmp_path, monkeypatch):
    monkeypatch.setattr(openmetrics, "_BLOCK", 50)
    text = (
        "\ufeff# TYPE m counter\r\n"
        'm{b="} #,\\"\\\\\\n",a="é",} +Inf 20.5 # {trace="1"} 1 2\r\n'
        "\n"
        '{"m.n","o.p"="q",empty=""} -1e3 -1\n'
        'm{a="é", b="} #,\\"\\\\\\n"} .5 10\n'
        "# EOF"
    )
    (path := tmp_path / "m.om.gz").write_bytes(gzip.compress(text.encode()))
    assert db.load_metrics(path) == 3
    awkward = '{"__name__":"m","a":"é","b":"} #,\\"\\\\\\n"}'
    dotted = '{"__name__":"m.n","o.p":"q"}'
    assert db.sql(STORED).fetchall() == [(awkward, 10, 0.5), (awkward, 20.5, math.inf), (dotted, -1, -1000)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"m 1", "a value and a timestamp"),
        (b"m one 1", "the value 'one' is not a number"),
        (b"m 1 1700000000000", "out of range"),
        (b"m 1 NaN", "out of range"),
        (b'm{a="1} 1 1', "expected name"),
        (b"m{a=1} 1 1", "expected label"),
        (b'm{a="1",a="2"} 1 1', "twice"),
        (b"{} 1 1", "a metric name or a label"),
        (b'm{a="\xff"} 1 1', "not UTF-8"),
        (b"m {count:2,sum:3,schema:0,zero_threshold:0,zero_count:2} 1", "native histograms"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_stored(db, tmp_path, monkeypatch, line, cause):
    monkeypatch.setattr(openmetrics, "_BLOCK", 16)
    (path := tmp_path / "bad.txt").write_bytes(b"# HELP\nm 1 1\n\nm 2 2\n" + line + b"\nm 3 3\n")
    with pytest.raises(oncedb.Error, match=f"line 5 of .*bad.txt.*{cause}"):
        db.load_metrics(path)
    assert db.sql("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", '__name__,timestamp,value\n"m\nn",1,1\nm,2,x\n', "line 4 of"),
        ("a.csv", "__name__,timestamp,value\nm,2024-01-01,1\nm,soon,1\n", "line 3 of"),
        ("a.csv", "__name__,timestamp,value\nm,1,\n", "the value is missing"),
        ("a.csv", "__name__,time,value\nm,1,1\n", 'no column "timestamp"'),
        ("a.jsonl", '{"a":"b","timestamp":1,"value":1}\n\n{"a":"b","value":1}\n', "line 3 of"),
        ("a.jsonl", '{"a":"b","timestamp":1,"value":{"count":1}}\n', "native histograms"),
    ],
)
def test_a_bad_table_is_refused(db, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(oncedb.Error, match=re.escape(words)):
        db.load_metrics(tmp_path / name)


def test_bounds_of_histograms_and_summaries_are_spelled_as_in_prometheus_3(db):
    spellings = {"1": "1.0", "-0": "0.0", "0.50": "0.5", "1e3": "1000.0", "1000000": "1e+06", "inf": "+Inf"}
    spellings |= {"-2": "-2.0", "0.00001": "1e-05", "few": "few"}
    lines = ["# TYPE h histogram", *(f'h_bucket{{le="{le}"}} {n} 0' for n, le in enumerate(spellings))]
    lines += [
        "# TYPE s summary",
        's{quantile="1",le="1"} 0 0',
        "# TYPE g_bucket gauge",
        'g_bucket{le="1"} 0 0',
    ]
    db.load_metrics("\n".join(lines))
    assert [row[1] for row in db.promql("sort(h_bucket)", time=0)] == list(spellings.values())
    assert len(db.promql('s{quantile="1.0",le="1"} or g_bucket{le="1"}', time=0)) == 2


def test_csv_labels_stay_as_they_are_written(db, tmp_path):
    (path := tmp_path / "a.csv").write_text("le,label_value,timestamp,value\n1.0,007,1,2\n0.50,,1,3\n")
    db.load_metrics(path)
    assert [row[0] for row in db.sql(STORED).fetchall()] == ['{"le":"0.50"}', '{"le":"1.0","value":"007"}']


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_file_keeps_its_labels_names_and_spellings(db, tmp_path, format):
    labels = {"Job": "a", "job": "b", "job_1": "c", "started": "2024-01-01T00:00:00Z"}
    row, path = labels | {"timestamp": "1", "value": "2"}, tmp_path / f"m.{format}"
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    else:
        path.write_text(
            f"{','.join(row)}\n{','.join(row.values())}\n" if format == "csv" else json.dumps(row)
        )
    db.load_metrics(path)
    assert [(json.loads(text), *rest) for text, *rest in db.sql(STORED).fetchall()] == [(labels, 1, 2)]


@pytest.mark.parametrize("through", ["pandas", "parquet"])
def test_nan_is_a_value_and_the_stale_marker_is_stored_bit_for_bit(tmp_path, through):
    columns = {"__name__": ["m"] * 3, "timestamp": [0, 1, 2], "value": [1.0, math.nan, STALE]}
    pq.write_table(pa.table(columns), path := tmp_path / "m.parquet")
    with oncedb.connect(tmp_path / "db") as db:
        db.load_metrics(pd.DataFrame(columns) if through == "pandas" else path)
    with oncedb.connect(tmp_path / "db") as db:
        assert [str(row[2]) for row in db.promql("m", start=0, end=2, step=1).fetchall()] == ["1.0", "nan"]


def test_the_last_sample_for_an_instant_counts(db):
    assert db.load_metrics("m 1 20\nm 2 20\nn 3 10\n") == 2
    assert db.load_metrics("m 2 20\nm 4 10\n") == 1
    assert db.load_metrics("n 5 10\nm 6 15\n") == 2
    assert [row[1:] for row in db.sql(STORED).fetchall()] == [(10, 4), (15, 6), (20, 2), (10, 5)]
    assert [row[2] for row in db.promql("m[1m]", time=30).fetchall()] == [4, 6, 2]


def test_a_result_can_be_loaded(db):
    db.load_metrics('m{value="a",Job="b",job="c"} 1 0\nm 2 0\n')
    with oncedb.connect() as other:
        other.load_metrics(db.promql("m", time=0))
        assert other.sql(STORED).fetchall() == db.sql(STORED).fetchall()
        assert other.promql('m{job="c"}', time=0).fetchall() == [
            ("m", "b", "c", "a", datetime(1970, 1, 1), 1)
        ]


def test_another_table_of_the_same_name_is_left_alone(db):
    db.sql("CREATE TABLE samples AS SELECT 1 AS a")
    for attempt in (lambda: db.load_metrics("m 1 1\n"), lambda: db.promql("m")):
        with pytest.raises(oncedb.CatalogError, match="samples"):
            attempt()
    assert db.sql("FROM samples").fetchall() == [(1,)]
