"""Zigzag varints are the signed variable-length integers of Kafka's records, Avro and Protobuf's message indexes."""

from .compiler import inlined
from .memory import load8


@inlined
def read_zigzag(at: int, stop: int) -> tuple[int, int]:
    """Returns the number at an address and the address after it. Both are 0 if it passes `stop` or 64 bits."""
    bits = shift = 0
    while at < stop:
        byte = load8(at)
        if shift == 63 and byte > 1:
            break
        bits |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return (bits >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1), at
        shift += 7
    return 0, 0
