"""A proxy on loopback that changes a real broker's answers, for the faults that no setting of Kafka brings about.

The layouts are those of https://kafka.apache.org/protocol, in the versions that our clients use.
"""

import socket
import socketserver
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress

from tests.support.brokers import Broker, free_port

FETCH, METADATA, API_VERSIONS, TXN_OFFSET_COMMIT = 1, 3, 18, 28
UNKNOWN_SERVER_ERROR, CORRUPT_MESSAGE, LEADER_NOT_AVAILABLE, KAFKA_STORAGE_ERROR = -1, 2, 5, 56
_FIRST_FLEXIBLE_VERSION = {FETCH: 12, METADATA: 9, API_VERSIONS: 3}


class Response:
    """A response's bytes, to be walked through and changed in place. It starts out after the header."""

    def __init__(self, data, api_key, version):
        self.data, self.version, self.at = bytearray(data), version, 4
        self.is_flexible = version >= _FIRST_FLEXIBLE_VERSION[api_key]
        if api_key != API_VERSIONS:
            self.skip_tags()

    def skip(self, size):
        self.at += size

    def take(self, layout):
        (number,) = struct.unpack_from(">" + layout, self.data, self.at)
        self.skip(struct.calcsize(layout))
        return number

    def put(self, layout, number):
        struct.pack_into(">" + layout, self.data, self.at, number)
        self.skip(struct.calcsize(layout))

    def length(self, layout="i"):
        """Of an array or of bytes, or with the layout `h` of a string. Null counts as empty."""
        return max(0, self._varint() - 1 if self.is_flexible else self.take(layout))

    def skip_string(self):
        self.skip(self.length("h"))

    def skip_tags(self):
        for _ in range(self._varint() if self.is_flexible else 0):
            self._varint()
            self.skip(self._varint())

    def elements(self):
        """Stops at the start of each structure in an array. The caller walks through its fields."""
        for _ in range(self.length()):
            yield
            self.skip_tags()

    def _varint(self):
        number = shift = 0
        while (byte := self.take("B")) & 0x80:
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number | byte << shift


def _fetched_partitions(response):
    """For each partition of a Fetch response: where its error code is, and the range of its record batches."""
    response.skip(10)
    for _ in response.elements():
        response.skip(16 if response.version >= 13 else response.length("h"))
        for _ in response.elements():
            error_at = response.at + 4
            response.skip(30)
            for _ in response.elements():
                response.skip(16)
            response.skip(4 if response.version >= 11 else 0)
            size = response.length()
            yield error_at, range(response.at, response.at + size)
            response.skip(size)


def fail_whole_fetch(error):
    """As Kafka does it for newer clients: the answer has the error, and no partitions."""

    def rewrite(response):
        no_topics = b"\1\0" if response.is_flexible else bytes(4)
        return response.data[: response.at] + struct.pack(">ihi", 0, error, 0) + no_topics

    return rewrite


def fail_each_partition(error):
    def rewrite(response):
        for error_at, _ in _fetched_partitions(response):
            struct.pack_into(">hqqq", response.data, error_at, error, -1, -1, -1)
        return response.data

    return rewrite


def damage_records(flips):
    """Flips bits in the last byte of fetched batches, by each of the masks in the list `flips` once."""

    def rewrite(response):
        for _, batches in _fetched_partitions(response):
            if batches and flips:
                response.data[batches[-1]] ^= flips.pop()
        return response.data

    return rewrite


def withhold(_response):
    return None


def hide_leaders(response):
    response.skip(4)
    for _ in response.elements():
        response.skip(4)
        response.skip_string()
        response.skip(4)
        response.skip_string()
    response.skip_string()
    response.skip(4)
    for _ in response.elements():
        response.skip(2)
        response.skip_string()
        response.skip(17 if response.version >= 10 else 1)
        for _ in response.elements():
            response.put("h", LEADER_NOT_AVAILABLE)
            response.skip(4)
            response.put("i", -1)
            response.skip(4)
            for _ in ("replicas", "in sync", "offline"):
                response.skip(4 * response.length())
        response.skip(4 if response.version >= 8 else 0)
    return response.data


def limit_version(api_key, newest):
    def rewrite(response):
        if not response.take("h"):
            for _ in response.elements():
                key, _oldest = response.take("h"), response.take("h")
                response.put("h", newest) if key == api_key else response.skip(2)
        return response.data

    return rewrite


class Proxy(socketserver.ThreadingTCPServer):
    """Passes everything on to a port on loopback, until `rewriting` says otherwise."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, broker_port):
        self.broker_port, self.port, self.rewrites = broker_port, free_port(), {}
        self.address = f"127.0.0.1:{self.port}"
        super().__init__(("127.0.0.1", self.port), _Connection)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def rewriting(self, api_key, rewrite):
        """`rewrite` takes a Response and returns the bytes to send. If it returns None, it is asked again later."""
        self.rewrites[api_key] = rewrite
        try:
            yield
        finally:
            del self.rewrites[api_key]


class _Connection(socketserver.BaseRequestHandler):
    """Kafka answers a connection's requests one by one and in order, so the proxy can take them that way too."""

    def handle(self):
        with suppress(OSError, EOFError), socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
            while True:
                request = _receive(self.request)
                _send(broker, request)
                _send(self.request, self._rewritten(_receive(broker), *struct.unpack_from(">hh", request)))

    def _rewritten(self, data, api_key, version):
        while rewrite := self.server.rewrites.get(api_key):
            if (changed := rewrite(Response(data, api_key, version))) is not None:
                return changed
            threading.Event().wait(0.05)
        return data


def _receive(connection):
    def exactly(size):
        if len(data := connection.recv(size, socket.MSG_WAITALL)) < size:
            raise EOFError
        return data

    return exactly(int.from_bytes(exactly(4)))


def _send(connection, data):
    connection.sendall(len(data).to_bytes(4) + data)


class ProxiedBroker(Broker):
    """A broker that clients reach only through `proxy`, since that is the port which it advertises."""

    def __init__(self, dir):
        super().__init__(dir)
        self._exits = ExitStack()
        self.proxy = self._exits.enter_context(Proxy(self.port))
        self.address = self.proxy.address
        self.properties["advertised.listeners"] = f"PLAINTEXT://{self.address}"

    def __exit__(self, *failure):
        super().__exit__(*failure)
        self._exits.close()
