"""Sealed bytes end in a checksum of all before it, so that damage shows when they are read."""

import numpy as np

from ..damage import DamagedError
from .column import Bytes
from .compiler import BYTES, kernel
from .memory import address_of, hash_bytes

CHECKSUM_BYTES = 8


def sealed(body: bytes) -> bytes:
    return body + _checksum(body)


def unsealed(data: bytes) -> memoryview:
    body = memoryview(data)[:-CHECKSUM_BYTES]
    if _checksum(body) != data[-CHECKSUM_BYTES:]:
        raise DamagedError("the checksum does not match: the bytes are damaged or cut short")
    return body


def _checksum(body: bytes | memoryview) -> bytes:
    return _hash(np.frombuffer(body, np.uint8)).to_bytes(CHECKSUM_BYTES, "little", signed=True)


@kernel(BYTES)
def _hash(body: Bytes) -> int:
    return hash_bytes(address_of(body), len(body))
