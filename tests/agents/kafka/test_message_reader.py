"""A consumer whose closing hangs. The readers that work are in test_readers.py."""

import threading
from unittest.mock import Mock

from topstream.agents.kafka.consume import message_reader
from topstream.agents.wire.blocks import Partition


def test_a_client_that_never_closes_is_left_behind(monkeypatch):
    returning = threading.Event()
    new_consumer = Mock(side_effect=lambda _: Mock(close=returning.wait))
    monkeypatch.setattr(message_reader, "Consumer", new_consumer)
    monkeypatch.setattr(message_reader, "_CLOSE_WAIT_S", 0)
    reader = message_reader.MessageReader({}, group_id="group")
    try:
        for offset in (0, 1):
            reader.assign({Partition("events", 0): offset})
        assert new_consumer.call_count == 2
    finally:
        returning.set()
