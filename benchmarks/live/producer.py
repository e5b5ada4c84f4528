"""A producer that makes no Python call for an event: Arrow lays out the records, and raw requests carry the batches."""

import socket
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tests.agents.kafka.bombs import independent_lz4
from tests.agents.kafka.encoding import CODECS, sealed, varint

from ..events import pc

LONGEST = 2_048  # a batch has fewer records, and a record fewer bytes
_VARINTS = pa.array([varint(number) for number in range(LONGEST)])
# No attributes, the batch's own timestamp, the record's place in the batch, and no key.
_RECORD_HEADS = pa.array([b"\0\0" + varint(place) + varint(-1) for place in range(LONGEST)])
_NO_HEADERS = b"\0"
_PARTITION_RESULT = struct.Struct(">ihqqq")  # its number, an error code, and offsets and a time


class Batch(NamedTuple):
    records: pa.Buffer
    events: int
    value_bytes: int


def batches(values: pa.Array, size: int) -> list[Batch]:
    """All have `size` records, but for the last."""
    values, heads = values.cast(pa.binary()), _RECORD_HEADS.take(np.arange(len(values)) % size)
    sizes = pc.binary_length(values).to_numpy()
    stated_sizes = _VARINTS.take(sizes)
    lengths = sizes + pc.add(pc.binary_length(heads), pc.binary_length(stated_sizes)).to_numpy() + len(_NO_HEADERS)
    records = pc.binary_join_element_wise(_VARINTS.take(lengths), heads, stated_sizes, values, _NO_HEADERS, b"")
    _, offsets, data = records.buffers()
    edges = np.append(np.arange(0, len(values), size), len(values))
    places, value_bytes = np.frombuffer(offsets, np.int32)[edges].tolist(), np.add.reduceat(sizes, edges[:-1])
    return [
        Batch(data[places[number] : places[number + 1]], count, int(value_bytes[number]))
        for number, count in enumerate(np.diff(edges).tolist())
    ]


class Producer:
    """Sends batches with lz4 to the partitions of a topic in turn. One broker must lead them all."""

    def __init__(self, address: str, topic: str, partitions: int) -> None:
        host, _, port = address.rpartition(":")
        self._connection = socket.create_connection((host, int(port)), timeout=60)
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._responses = self._connection.makefile("rb")
        self._topic, self._partitions = topic.encode(), partitions
        self._next_partition, self._is_waiting = 0, False
        self._unsent: list[bytes] = []

    def add(self, batches: list[Batch], time_ms: int) -> None:
        """They wait for `send`, or until each partition has one: a request can't carry more."""
        for batch in batches:
            header = struct.pack(
                ">hiqqqhii", CODECS["lz4"][0], batch.events - 1, time_ms, time_ms, -1, -1, -1, batch.events
            )
            encoded = sealed(0, header + bytes(independent_lz4(batch.records.to_pybytes())))
            self._unsent.append(struct.pack(">ii", self._next_partition, len(encoded)) + encoded)
            self._next_partition = (self._next_partition + 1) % self._partitions
            if len(self._unsent) == self._partitions:
                self.send()

    def send(self) -> None:
        """One Produce request, of version 7. It waits only for the answer to the one before."""
        if not self._unsent:
            return
        header = struct.pack(">hhihhhiih", 0, 7, 0, -1, -1, -1, 60_000, 1, len(self._topic))
        parts = [header, self._topic, struct.pack(">i", len(self._unsent)), *self._unsent]
        self._await_answer()
        self._connection.sendall(b"".join([struct.pack(">i", sum(map(len, parts))), *parts]))
        self._unsent, self._is_waiting = [], True

    def flush(self) -> None:
        """Returns once the broker has taken all that was added."""
        self.send()
        self._await_answer()

    def close(self) -> None:
        self._responses.close()
        self._connection.close()

    def _await_answer(self) -> None:
        if not self._is_waiting:
            return
        self._is_waiting = False
        if not (response := self._responses.read(int.from_bytes(self._responses.read(4)))):
            raise ConnectionError("the broker has closed the producer's connection")
        for partition, error, *_ in _PARTITION_RESULT.iter_unpack(response[14 + len(self._topic) : -4]):
            if error:
                raise RuntimeError(f"the broker refused a batch for partition {partition} with error code {error}")
