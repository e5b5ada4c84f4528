"""Kafka's framing, a size and then that many bytes, received straight into the memory where kernels read them."""

import asyncio
import struct
from typing import Any

import numpy as np

_SIZE_BYTES = 4
_LARGEST_FRAME_BYTES = 1 << 30
_SIZE = struct.Struct(">i")


class Frame:
    """One response. It reads like a binary file. `unpack` and `sized` raise ValueError if it ends too soon."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def read(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        return self._data[start : self._at].tobytes()

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack_from(self._data, self._pass(layout.size))

    def sized(self) -> memoryview:
        """The bytes that follow their size, as a view and not as a copy. Null is empty."""
        start = self._pass(max(0, *self.unpack(_SIZE)))
        return self._data[start : self._at]

    def _pass(self, size: int) -> int:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise ValueError("it ends too soon")
        return start


class FrameProtocol(asyncio.BufferedProtocol):
    """Takes over a connected transport, for one request at a time. asyncio's streams would copy each byte thrice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._size = self._buffer = memoryview(bytearray(_SIZE_BYTES))
        self._filled = 0
        self._response: asyncio.Future[Frame] | None = None
        transport.set_protocol(self)

    async def request(self, body: bytes) -> Frame:
        if self._transport.is_closing():
            raise ConnectionError("the connection is closed")
        self._response = asyncio.get_running_loop().create_future()
        self._transport.write(len(body).to_bytes(_SIZE_BYTES) + body)
        return await self._response

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        """The buffer alternates between the four bytes of a size and the frame of that size."""
        self._filled += nbytes
        if self._filled < len(self._buffer):
            return
        self._filled = 0
        if self._buffer is not self._size:
            if self._response and not self._response.done():
                self._response.set_result(Frame(self._buffer))
            self._buffer = self._size
        elif 0 < (size := int.from_bytes(self._size)) <= _LARGEST_FRAME_BYTES:
            self._buffer = np.empty(size, np.uint8).data
        else:
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._response and not self._response.done():
            self._response.set_exception(exc or ConnectionError("the connection was closed"))
