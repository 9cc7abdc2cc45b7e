"""What generated code reads and writes for metrics, against the Python that it stands in for."""

import json
import math
import random

import numpy as np
import pyarrow as pa
import pytest

from benchmarks import remote_writes
from oncedb.columns.datum import from_datums, to_datums
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import Error
from oncedb.functions.promql import labels
from oncedb.functions.promql.picking import Pick, picked
from oncedb.metrics.sample_json import spelled
from oncedb.metrics.samples import Samples
from oncedb.server.prometheus import remote_write

TEXTS = ("a", "b", "ab", "__name__", "A", "x" * 70, "é", 'q"', "\\", ",", ":", "}", "\n", "\x7f")


def as_go_spells(value):
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    return (
        np.format_float_positional(value, trim="-") if not value or 1e-6 <= abs(value) < 1e21 else repr(value)
    )


def test_samples_are_spelled_as_in_prometheus():
    draw = np.random.default_rng(0)
    edges = [0.0, -0.0, 0.0, math.nan, math.inf, 5e-324, 1e-323, 2.0**53, 2.0**63, 0.1, 100.0, 1.5, 1.5]
    powers = np.array([float(f"1e{power}") for power in range(-323, 309)])
    near = np.concatenate(
        [powers, np.nextafter(powers, 0), 2.0 ** np.arange(-1074, 1024), np.arange(300) * 5e-324]
    )
    bits, usual = (
        draw.integers(0, 2**63, 5000).view(np.float64),
        draw.random(5000) * 10.0 ** draw.integers(-8, 23, 5000),
    )
    values = np.concatenate([edges, near, bits, usual, usual.round(2)])
    values = np.append(values, -values)
    millis = draw.choice([0, 1, -1, -1500, 10, 1000, 1_700_000_000_120, 253_402_300_799_999], len(values))
    text, cuts = spelled(millis * 1000, values, np.arange(len(values) + 1))
    for at, (time, value) in enumerate(zip(millis.tolist(), values.tolist(), strict=True)):
        seconds = f"{time / 1000:.3f}".removesuffix(".000")
        assert str(text[cuts[at] : cuts[at + 1]], "ascii") == f'[{seconds},"{as_go_spells(value)}"],'


@pytest.mark.parametrize(
    ("how", "function"),
    [(Pick.VALUE, labels.label), (Pick.ONLY, labels.only_labels), (Pick.WITHOUT, labels.without_labels)],
)
def test_labels_are_picked_as_in_python(how, function):
    draw, slowly = random.Random(0), []
    sets = [{draw.choice(TEXTS): draw.choice(TEXTS) for _ in range(draw.randrange(4))} for _ in range(600)]
    texts = [*map(labels.encode, sets), *map(json.dumps, sets), '{"b":"1","a":"2"}', '{"a":"","b":"1"}']
    for names in (["a"], ['q"'], ["é"], *([[], ["__name__", "ab", ","]] if how != Pick.VALUE else [])):
        slowly.clear()
        found = picked(
            from_datums([*texts, None], VARCHAR),
            how,
            names,
            lambda it, n=names: slowly.append(it) or function(it, *n),
        )
        assert to_datums(found) == [*(function(text, *names) for text in texts), ""]
        assert len(slowly) < len(texts) * 0.8


def test_a_remote_write_is_read_as_the_library_reads_it(monkeypatch):
    def outcome(message):
        try:
            samples, left_out, _ = remote_write.read_write_request(
                pa.compress(message, "snappy", asbytes=True), 10**6
            )
        except Error as error:
            return type(error)
        owners = [samples.labels[at] for at in samples.series]
        return owners, samples.times.tolist(), samples.values.tobytes(), left_out

    def series():
        pairs = [(draw.choice(TEXTS), draw.choice(("", *TEXTS))) for _ in range(draw.randrange(3))]
        pairs = sorted({"__name__": "m", **dict(pairs)}.items()) if draw.random() < 0.8 else pairs
        samples = [
            (draw.choice([0, 5, -5, 2**40, 2**62]), draw.choice([0.0, 1.5, remote_writes.STALE]))
            for _ in range(draw.randrange(3))
        ]
        extra = draw.choice([b""] * 5 + [remote_writes.field(number, b"") for number in (2, 3, 4)])
        return remote_writes.series(pairs, *samples, extra=extra)

    draw = random.Random(0)
    messages = [b"".join(series() for _ in range(draw.randrange(8))) for _ in range(300)]
    for whole in filter(None, messages[:300]):
        at = draw.randrange(len(whole))
        messages += whole[:at], whole[:at] + bytes([draw.randrange(256)]) + whole[at + 1 :]
    assert sum(len(remote_write.usual_samples(message)[0].times) for message in messages) > 300
    found = list(map(outcome, messages))
    nothing = Samples([], np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0))
    monkeypatch.setattr(remote_write, "usual_samples", lambda message: (nothing, message, []))
    assert found == list(map(outcome, messages))
