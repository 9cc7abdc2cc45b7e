"""Reads a request of Prometheus's remote write 1.0: a protobuf message, compressed with snappy."""

from __future__ import annotations

from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from oncedb.errors import Error, InvalidInputError, UnsupportedError
from oncedb.functions.promql.labels import encode
from oncedb.metrics.samples import Samples
from oncedb.metrics.times import EARLIEST, LATEST
from oncedb.metrics.write_requests import usual_samples
from oncedb.server.prometheus.arguments import BadDataError

_Field = descriptor_pb2.FieldDescriptorProto
# Each field's number, and its type; in brackets for a list. A value is read as its bits, since a stale marker
# is one NaN among many. Each series is read by itself, so that it fails alone. Exemplars are passed over.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "WriteRequest": {"timeseries": (1, [_Field.TYPE_BYTES]), "metadata": (3, ["Metadata"])},
    "Metadata": {
        "type": (1, _Field.TYPE_UINT32),
        "family": (2, _Field.TYPE_BYTES),
        "help": (4, _Field.TYPE_BYTES),
        "unit": (5, _Field.TYPE_BYTES),
    },
    "TimeSeries": {
        "labels": (1, ["Label"]),
        "samples": (2, ["Sample"]),
        "histograms": (4, [_Field.TYPE_BYTES]),
    },
    "Label": {"name": (1, _Field.TYPE_BYTES), "value": (2, _Field.TYPE_BYTES)},
    "Sample": {"bits": (1, _Field.TYPE_FIXED64), "timestamp": (2, _Field.TYPE_INT64)},
}


_TYPES = dict(
    enumerate(("unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"))
)


class WriteRequest(NamedTuple):
    samples: Samples
    left_out: list[str]  # why each series that cannot be stored is not among them
    metadata: dict[str, dict[str, str]]  # by metric: its type, help and unit


def read_write_request(body: bytes, most_bytes: int) -> WriteRequest:
    try:
        usual, rest, places = usual_samples(_decompressed(body, most_bytes))
        request = _message_class("WriteRequest").FromString(rest)
    except (DecodeError, OSError, pa.ArrowException) as error:
        raise BadDataError(f"the body is not a WriteRequest in snappy: {error}") from None
    labels, owners, befores, times, bits, left_out = list(usual.labels), list[int](), list[int](), [], [], []
    for message, before in zip_longest(request.timeseries, places, fillvalue=len(usual.times)):
        try:
            series = _message_class("TimeSeries").FromString(message)
            own_times = [sample.timestamp for sample in series.samples]
            label_set = _checked_labels(series, own_times)
        except (DecodeError, Error) as error:
            left_out.append(error.message if isinstance(error, Error) else "it is not a TimeSeries")
            continue
        if own_times:
            owners += [len(labels)] * len(own_times)
            befores += [before] * len(own_times)
            labels.append(label_set)
            times += own_times
            bits += [sample.bits for sample in series.samples]
    samples = usual
    if times:
        samples = Samples(
            labels,
            np.insert(usual.series, befores, owners),
            np.insert(usual.times, befores, np.array(times, np.int64) * 1000),
            np.insert(usual.values, befores, np.array(bits, np.uint64).view(np.float64)),
        )
    metadata = {
        _text(it.family): {
            "type": _TYPES.get(it.type, "unknown"),
            "help": _text(it.help),
            "unit": _text(it.unit),
        }
        for it in request.metadata
    }
    return WriteRequest(samples, left_out, metadata)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _checked_labels(series: Any, times: list[int]) -> str:
    try:
        labels = {label.name.decode(): label.value.decode() for label in series.labels}
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"a label is not UTF-8: {error.object[:80]!r}") from None
    if series.histograms:
        raise UnsupportedError("native histograms are not supported")
    if len(labels) < len(series.labels) or "" in labels or not any(labels.values()):
        raise InvalidInputError("a series needs labels, with names that differ and are not empty")
    if times and not EARLIEST <= min(times) * 1000 <= max(times) * 1000 <= LATEST:
        raise InvalidInputError("a timestamp is outside the years 1 to 9999")
    return encode(labels)


def _decompressed(body: bytes, most_bytes: int) -> bytes:
    """It begins with its size, at seven bits a byte."""
    size = 0
    for position, byte in enumerate(body[:5]):
        size |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            break
    if size > most_bytes:
        raise BadDataError(f"a write is limited to {most_bytes:,} bytes once decompressed")
    return bytes(pa.decompress(body, size, "snappy", asbytes=True))


@cache
def _message_class(wanted: str) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="remote.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, type) in fields.items():
            field = message.field.add(name=name, number=number)
            if isinstance(type, list):
                field.label, [type] = _Field.LABEL_REPEATED, type
            setattr(field, "type_name" if isinstance(type, str) else "type", type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(wanted))
