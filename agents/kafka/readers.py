"""The choice of a reader for event topics: the block reader where the settings allow it, else the message reader."""

from collections.abc import Sequence

from ...config.settings import Settings
from ..wire.blocks import Reader
from ..wire.names import Names
from .consume.message_reader import MessageReader
from .errors import logger
from .fetch.connection_options import unsupported_properties


def open_event_reader(settings: Settings, *, keys: bool, headers: Sequence[str]) -> Reader:
    if settings.reader == "blocks":
        if not (unsupported := unsupported_properties(settings.kafka)):
            from .fetch.block_reader import BlockReader  # loads kernels

            return BlockReader(settings.kafka, keys=keys, headers=headers)
        logger.warning("Reading events through librdkafka, which is slower, because of %s", ", ".join(unsupported))
    return MessageReader(settings.kafka, group_id=Names(settings.id).reader_group, keys=keys, headers=headers)
