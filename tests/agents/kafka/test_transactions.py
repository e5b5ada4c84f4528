"""A Kafka client whose calls hang. The transactions that work are in tests/end_to_end."""

import threading
from unittest.mock import Mock

import pytest

from topstream.agents.failures import AbortedError, FatalError
from topstream.agents.kafka import transactions
from topstream.agents.runtime.ports import Committed
from topstream.agents.wire.blocks import Partition


def test_too_many_hung_calls_are_fatal_but_those_that_have_returned_do_not_count(monkeypatch):
    hung, returning = [], threading.Event()

    def hang(*_):
        hung.append(threading.current_thread())
        returning.wait()

    def commit():
        ours.prepare()
        ours.commit([], lambda: {Partition("events", 0): Committed(1)})

    new_producer = Mock(side_effect=lambda _: Mock(send_offsets_to_transaction=hang))
    monkeypatch.setattr(transactions, "Producer", new_producer)
    monkeypatch.setattr(transactions, "_OFFSETS_WAIT_S", 0)
    monkeypatch.setattr(transactions, "_FATAL_HUNG_CALLS", 2)
    ours = transactions.Transactions({}, "id")
    try:
        with pytest.raises(AbortedError, match="did not answer in time"):
            commit()
        returning.set()
        hung.pop().join()
        returning.clear()

        with pytest.raises(AbortedError, match="did not answer in time"):
            commit()
        with pytest.raises(FatalError, match="2 calls to the Kafka client have never returned"):
            commit()
        assert new_producer.call_count == 3
    finally:
        returning.set()
