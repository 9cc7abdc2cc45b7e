"""Packets over a socket, within limits of size and time, and the reading of their fields."""

from __future__ import annotations

import asyncio
import ssl
import struct
from collections.abc import Awaitable, Callable
from typing import Any

from oncedb.server.mysql.errors import Breach, Code

LONGEST_PACKET = 0xFFFFFF  # a payload of this size goes on in the next packet
_WRITTEN_AT_ONCE = 1 << 20


class Wire:
    """mysql-mimic writes to it as to its own stream, which has no limits."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float) -> None:
        self.most_bytes = 1 << 16  # until the client has logged in
        self.sequence = 0
        self._reader, self._writer, self._patience = reader, writer, patience
        self._unsent = bytearray()

    async def read(self) -> bytes:
        """Waits for ever for a request to begin."""
        return await self._read(self._reader.readexactly)

    async def greet_before_tls(self, greeting: bytes) -> bytes:
        """The reply, which is read past the stream's buffer: TLS begins straight after it, if it asks."""
        loop = asyncio.get_running_loop()
        transport: Any = self._writer.transport
        transport.pause_reading()
        await self.write(greeting)
        with transport.get_extra_info("socket").dup() as socket:

            async def receive(size: int) -> bytes:
                data = bytearray()
                while len(data) < size:
                    if not (more := await loop.sock_recv(socket, size - len(data))):
                        raise EOFError
                    data += more
                return bytes(data)

            return await self._read(receive)

    async def start_tls(self, tls: ssl.SSLContext) -> None:
        await self._writer.start_tls(tls)

    async def _read(self, receive: Callable[[int], Awaitable[bytes]]) -> bytes:
        header, payload = await receive(4), b""
        async with asyncio.timeout(self._patience):
            while True:
                size, expected = int.from_bytes(header[:3], "little"), self.sequence
                self.sequence = (header[3] + 1) % 256
                if header[3] != expected:
                    raise Breach(Code.MALFORMED_PACKET, "the packets are out of order")
                if len(payload) + size > self.most_bytes:
                    if size <= 4 * self.most_bytes:  # a client that is cut off while sending sees no error
                        await receive(size)
                    raise Breach(Code.PACKET_TOO_LARGE, f"a request is limited to {self.most_bytes:,} bytes")
                payload += await receive(size)
                if size < LONGEST_PACKET:
                    return payload
                header = await receive(4)

    def send(self, payload: bytes) -> None:
        """It leaves with the next `flush`."""
        for start in range(0, len(payload) + 1, LONGEST_PACKET):
            part = payload[start : start + LONGEST_PACKET]
            self.send_framed(struct.pack("<I", len(part) | self.sequence << 24) + part, 1)

    def send_framed(self, packets: bytes | memoryview, count: int) -> None:
        """Packets that have their headers, numbered from `sequence`."""
        self._unsent += packets
        self.sequence = (self.sequence + count) % 256

    async def flush(self) -> None:
        """If it is cancelled, the next one takes up where it stopped."""
        while self._unsent:
            self._writer.write(bytes(self._unsent[:_WRITTEN_AT_ONCE]))
            del self._unsent[:_WRITTEN_AT_ONCE]
            if self._writer.transport.get_write_buffer_size() or self._writer.is_closing():
                async with asyncio.timeout(self._patience):
                    await self._writer.drain()

    async def write(self, payload: bytes) -> None:
        self.send(payload)
        await self.flush()


class Fields:
    """Reads a payload. mysql-mimic's readers accept a short one, and hang on a string without its end."""

    def __init__(self, payload: bytes) -> None:
        self._payload, self._position = payload, 0

    def __bool__(self) -> bool:
        return self._position < len(self._payload)

    def take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if size < 0 or self._position > len(self._payload):
            raise Breach(Code.MALFORMED_PACKET, "the packet ends too soon")
        return self._payload[start : self._position]

    def integer(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def counted(self) -> bytes:
        """A string after its length."""
        first = self.integer(1)
        return self.take(first if first < 0xFC else self.integer({0xFC: 2, 0xFD: 3}.get(first, 8)))

    def terminated(self) -> bytes:
        return self.take(self._payload.find(b"\0", self._position) - self._position + 1 or -1)[:-1]

    def rest(self) -> bytes:
        return self.take(len(self._payload) - self._position)
