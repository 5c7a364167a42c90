"""A client that decodes nothing, so that its timings are the server's and not a driver's."""

import socket
import struct
from collections.abc import Iterator

from kiri_bench.settings import BenchError

READY = b"Z\0\0\0\5I"


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!i", len(body) + 4) + body


def simple_query(sql: str) -> bytes:
    return _message(b"Q", sql.encode() + b"\0")


def extended_query(sql: str, binary: bool) -> bytes:
    """Parse, Bind, Execute and Sync, on the unnamed statement and portal."""
    return (
        _message(b"P", b"\0" + sql.encode() + b"\0\0\0")
        + _message(b"B", b"\0\0" + struct.pack("!4h", 0, 0, 1, binary))
        + _message(b"E", b"\0\0\0\0\0")
        + _message(b"S")
    )


class Client:
    def __init__(self, port: int, buffer_bytes: int = 4096) -> None:
        self._buffer = memoryview(bytearray(buffer_bytes))
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.drain(_message(b"", b"\0\3\0\0user\0postgres\0database\0postgres\0\0"), b"")

    def close(self) -> None:
        self._socket.sendall(_message(b"X"))
        self._socket.close()

    def drain(self, request: bytes, tag: bytes) -> int:
        """Discards the answer, which must end with the command tag `tag`. Returns its size."""
        self._socket.sendall(request)
        total, tail = 0, b""
        while not tail.endswith(READY):
            size = self._socket.recv_into(self._buffer)
            if size == 0:
                raise BenchError(f"the server closed the connection after {tail!r}")
            total += size
            tail = (tail + self._buffer[max(0, size - 200) : size])[-200:]
        if tag and not tail.endswith(tag + b"\0" + READY):
            raise BenchError(f"expected {tag!r}, but the answer ends with {tail!r}")
        return total

    def rows(self, request: bytes) -> Iterator[bytes]:
        """The body of each DataRow of the answer."""
        self._socket.sendall(request)
        with self._socket.makefile("rb") as stream:
            while header := stream.read(5):
                kind, size = struct.unpack("!ci", header)
                body = stream.read(size - 4)
                if kind == b"D":
                    yield body
                elif kind == b"Z":
                    return
