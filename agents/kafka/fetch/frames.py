"""Kafka's framing, a size and then that many bytes, received straight into the memory where kernels read them."""

import asyncio

import numpy as np

_SIZE_BYTES = 4
_LARGEST_FRAME_BYTES = 1 << 30
_LARGEST_COPY_BYTES = 1 << 15  # the protocol's longest string


class Frame:
    """One response. It reads like a binary file, except that a large piece comes as a view and not as a copy."""

    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def read(self, size: int) -> bytes | memoryview:
        piece, self._rest = self._rest[:size], self._rest[size:]
        return piece if size > _LARGEST_COPY_BYTES else piece.tobytes()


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
