"""How the broker answered librdkafka's fetches, which only librdkafka's debug log tells.

Its statistics keep showing a partition's old offsets while fetches fail, and it retries many errors without a word.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaError

from ..wire.blocks import Partition

_ANSWER = re.compile(r'Topic (\S+) \[(\d+)\] MessageSet size \d+, error "(.*)", MaxOffset (-?\d+), LSO (-?\d+)')
_ERROR_CODES = {KafkaError(code).str(): code for code in vars(KafkaError).values() if isinstance(code, int)}


class Answer(NamedTuple):
    error: int  # 0 for none
    end_offset: int
    stable_offset: int


class FetchLog:
    """Stands in for a consumer's logger. librdkafka calls it inside `poll`, in order with the messages."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self.answers: dict[Partition, Answer] = {}  # the last for each partition, for the taker to clear
        self._logger = properties["logger"]
        self._debug = ",".join(filter(None, ("msg", properties.get("debug"))))

    @property
    def properties(self) -> dict[str, Any]:
        """What the consumer needs on top of those that were given."""
        return {"logger": self, "debug": self._debug, "log_level": 7}

    def log(self, level: int, template: str, *fields: str) -> None:
        if found := _ANSWER.search(fields[-1]):
            topic, number, text, end_offset, stable_offset = found.groups()
            error = _ERROR_CODES.get(text, KafkaError.UNKNOWN)
            self.answers[Partition(topic, int(number))] = Answer(error, int(end_offset), int(stable_offset))
        self._logger.log(level, template, *fields)
