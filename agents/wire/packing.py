"""Our structs as stored bytes: MessagePack with field names, so that fields can be added, and a checksum."""

from typing import Any

import msgspec

from ...sketches.native.checksum import sealed, unsealed


def pack(value: Any) -> bytes:
    return sealed(msgspec.msgpack.encode(value))


def unpack(data: bytes, kind: Any) -> Any:
    """Raises DamagedError if the checksum does not match."""
    return msgspec.msgpack.decode(unsealed(data), type=kind)
