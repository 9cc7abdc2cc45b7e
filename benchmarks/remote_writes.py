"""Remote write's messages, encoded from the specification without a library."""

import struct

import pyarrow as pa

HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
STALE = struct.pack("<Q", 0x7FF0000000000002)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def series(labels, *samples, extra=b""):
    """A sample is milliseconds, and a float or its bytes."""
    pairs = labels.items() if isinstance(labels, dict) else labels
    parts = [field(1, field(1, name.encode()) + field(2, value.encode())) for name, value in pairs]
    for time, value in samples:
        bits = value if isinstance(value, bytes) else struct.pack("<d", value)
        parts.append(field(2, b"\x09" + bits + b"\x10" + varint(time)))
    return field(1, b"".join(parts) + extra)


def body(*all_series):
    return pa.compress(b"".join(all_series), "snappy", asbytes=True)
