"""The choice of a reader: the block reader where the settings allow it, else the message reader."""

from collections.abc import Sequence

from ...config.settings import Settings
from ..wire.blocks import Reader
from ..wire.names import Names
from .consume.message_reader import MessageReader
from .errors import logger
from .fetch.connection_options import unsupported_properties


def open_reader(settings: Settings, *, keys: bool, headers: Sequence[str] = ()) -> Reader:
    if settings.reader == "blocks" and not unsupported_properties(settings.kafka):
        from .fetch.block_reader import BlockReader  # loads kernels

        return BlockReader(settings.kafka, keys=keys, headers=headers)
    return MessageReader(settings.kafka, group_id=Names(settings.id).reader_group, keys=keys, headers=headers)


def open_event_reader(settings: Settings, *, keys: bool, headers: Sequence[str]) -> Reader:
    """Also warns if the block reader can't run, since for events that costs several times the CPU."""
    if settings.reader == "blocks" and (unsupported := unsupported_properties(settings.kafka)):
        logger.warning("Reading events through librdkafka, which is slower, because of %s", ", ".join(unsupported))
    return open_reader(settings, keys=keys, headers=headers)
