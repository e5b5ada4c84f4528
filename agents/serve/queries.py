"""Answers queries, from the cache on the caller's thread, or else by computing them on a thread of their own."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec

from ...sketches.space_saving.ranked import Number
from ..failures import UnavailableError
from ..panes.store import DAMAGE
from ..wire.definition import Definition
from ..wire.keys import partition_of
from .cache.covers import Cover, Scope
from .cache.results import Found
from .questions import Bounds, Groups, Question
from .replica import Replica
from .spans import Spans
from .status import RankingStatus
from .time_slices import TimeSlices

logger = logging.getLogger(__name__)

MAX_PENDING = 64
_THREADS = 8  # they take turns, so that a long query holds up no short one


class Query(NamedTuple):
    question: Question
    ranges: tuple[range, ...]  # of panes
    groups: tuple[bytes | None, ...]  # what a typed group can mean; the first with a pane is chosen. None is all groups


class Answer(NamedTuple):
    group: bytes | None
    totals: Sequence[Number]  # like the next two, one for each range
    turned_away: Sequence[bool]
    begins_empty: Sequence[bool]
    json: bytes  # an object with the question's own fields


class Queries:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._gate = replica, threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="query")
        self._room = threading.Semaphore(MAX_PENDING)

    def ask(self, status: RankingStatus, query: Query) -> Found:
        """Never blocks. The result is an `Answer` that is no older than `status`, or an UnavailableError."""
        definition, cache = status.definition, self._replica.cache
        key = (definition.name, definition.fingerprint, definition.capacity, query)
        covers = [Cover(scope, panes) for scope in self._scopes(status, query) for panes in query.ranges]
        found = cache.find("answer", key, definition.name, covers, promote=True)
        if found.claimed and not self._room.acquire(blocking=False):
            cache.fail(found, UnavailableError(f"{MAX_PENDING} queries are being computed already"))
        elif found.claimed:
            live = status.stored_panes.stop - 1 <= query.ranges[0].stop
            slices = TimeSlices(self._replica, self._gate)
            self._threads.submit(cache.settle, found, lambda: self._compute(definition, query, slices, live))
        return found

    def _scopes(self, status: RankingStatus, query: Query) -> set[Scope]:
        definition = status.definition
        groups = [group for group in query.groups if group]
        return {*query.groups, *(partition_of(definition.name, group, status.partitions) for group in groups)}

    def _compute(self, definition: Definition, query: Query, slices: TimeSlices, live: bool) -> tuple[Answer, int]:
        try:
            with slices:
                answer = self._answer(definition, query, slices, live)
        except DAMAGE as damage:
            logger.error("A query of %s met a damaged pane: %s", definition.name, damage)
            if slices.stores is self._replica.stores:
                self._replica.damage = damage.with_traceback(None)
            raise UnavailableError(f"a pane is damaged ({damage})") from None
        finally:
            self._room.release()
        meanings = query.question.meanings if isinstance(query.question, Bounds) else ()
        return answer, sum(len(part or b"") for part in (answer.json, *query.groups, *meanings))

    def _answer(self, definition: Definition, query: Query, slices: TimeSlices, live: bool) -> Answer:
        question: Any = query.question
        empty = []
        for group in query.groups:
            spans = Spans(definition, group, slices, self._replica.cache, live, isinstance(question, Groups))
            fields, totals, has_panes = question.answer(spans, *query.ranges)
            turned_away = [spans.turned_away(panes) for panes in query.ranges]
            begins_empty = [spans.begins_empty(panes) for panes in query.ranges]
            answer = Answer(group, totals, turned_away, begins_empty, msgspec.json.encode(fields))
            if has_panes:
                return answer
            empty.append(answer)
        return max(empty, key=lambda answer: sum(answer.turned_away))
