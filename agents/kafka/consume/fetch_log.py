"""How the broker answered librdkafka's fetches, which only librdkafka's debug log tells.

Its statistics keep showing a partition's old offsets while fetches fail, and it retries many errors without a word.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaError

from ...wire.blocks import Partition

_FETCH_LINE = re.compile(r'Topic (\S+) \[(\d+)\] MessageSet size \d+, error "(.*)", MaxOffset (-?\d+), LSO (-?\d+)')
_ERROR_CODES = {KafkaError(code).str(): code for code in vars(KafkaError).values() if isinstance(code, int)}


class LoggedFetch(NamedTuple):
    """What the broker answered to one fetch of one partition."""

    error: int  # 0 for none
    end_offset: int
    stable_offset: int


class FetchLog:
    """Stands in for a consumer's logger. librdkafka calls it inside `poll`, in order with the messages."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self.fetches: dict[Partition, LoggedFetch] = {}  # the last of each partition; the reader clears it
        self._logger = properties["logger"]
        self._debug = ",".join(filter(None, ("msg", properties.get("debug"))))

    @property
    def properties(self) -> dict[str, Any]:
        """The further properties that make a consumer log its fetches here."""
        return {"logger": self, "debug": self._debug, "log_level": 7}

    def log(self, level: int, template: str, *fields: str) -> None:
        if found := _FETCH_LINE.search(fields[-1]):
            topic, number, text, end_offset, stable_offset = found.groups()
            error = _ERROR_CODES.get(text, KafkaError.UNKNOWN)
            self.fetches[Partition(topic, int(number))] = LoggedFetch(error, int(end_offset), int(stable_offset))
        self._logger.log(level, template, *fields)
