"""Chooses the reader for event topics."""

from collections.abc import Mapping, Sequence

from ..wire.blocks import Reader
from .fetch.connection_options import unsupported_properties
from .message_reader import MessageReader
from .read_failures import logger


def open_event_reader(
    kafka: Mapping[str, str], *, group_id: str, keys: bool, headers: Sequence[str], prefer_blocks: bool = True
) -> Reader:
    if prefer_blocks:
        if not (unsupported := unsupported_properties(kafka)):
            from .fetch.block_reader import BlockReader  # loads kernels

            return BlockReader(kafka, keys=keys, headers=headers)
        logger.warning("Reading events through librdkafka, which is slower, because of %s", ", ".join(unsupported))
    return MessageReader(kafka, group_id=group_id, keys=keys, headers=headers)
