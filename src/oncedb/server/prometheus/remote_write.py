"""Reads a request of Prometheus's remote write 1.0: a protobuf message, compressed with snappy."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from oncedb.errors import Error, InvalidInputError, UnsupportedError
from oncedb.functions.promql.labels import encode
from oncedb.promql.samples import Samples
from oncedb.promql.times import EARLIEST, LATEST
from oncedb.server.prometheus.arguments import BadDataError

_Field = descriptor_pb2.FieldDescriptorProto
# Each field's number, and its type or the message that it is a list of. A value is read as its bits, since a
# stale marker is one NaN among many. Exemplars and metadata are passed over.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "WriteRequest": {"timeseries": (1, "TimeSeries")},
    "TimeSeries": {"labels": (1, "Label"), "samples": (2, "Sample"), "histograms": (4, "Histogram")},
    "Label": {"name": (1, _Field.TYPE_STRING), "value": (2, _Field.TYPE_STRING)},
    "Sample": {"bits": (1, _Field.TYPE_FIXED64), "timestamp": (2, _Field.TYPE_INT64)},
    "Histogram": {},
}


def read_write_request(body: bytes, most_bytes: int) -> tuple[Samples, list[str]]:
    """The samples, and why each series that cannot be stored is not among them."""
    try:
        request = _request_class().FromString(_decompressed(body, most_bytes))
    except (DecodeError, OSError, pa.ArrowException) as error:
        raise BadDataError(f"the body is not a WriteRequest in snappy: {error}") from None
    labels, counts, times, bits, left_out = [], [], [], [], []
    for series in request.timeseries:
        own_times = [sample.timestamp for sample in series.samples]
        try:
            label_set = _checked_labels(series, own_times)
        except Error as error:
            left_out.append(error.message)
            continue
        if own_times:
            labels.append(label_set)
            counts.append(len(own_times))
            times += own_times
            bits += [sample.bits for sample in series.samples]
    owners = np.repeat(np.arange(len(labels)), counts)
    values = np.array(bits, np.uint64).view(np.float64)
    return Samples(labels, owners, np.array(times, np.int64) * 1000, values), left_out


def _checked_labels(series: Any, times: list[int]) -> str:
    labels = {label.name: label.value for label in series.labels}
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
def _request_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="remote.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, type) in fields.items():
            if isinstance(type, str):
                message.field.add(name=name, number=number, type_name=type, label=_Field.LABEL_REPEATED)
            else:
                message.field.add(name=name, number=number, type=type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("WriteRequest"))
