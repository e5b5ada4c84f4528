"""This finds the schemas that a block's records name, with few requests however much garbage the block holds.

Any bytes can name a schema id, so asking about each would let one block cost thousands of requests. Guessing which
ids are garbage would reject good records. So an id counts as unknown only on the registry's word: it has answered
that it lacks the id, or the id is not in its list of all schemas.

That word holds only for records that were written before we asked, since a producer may register the id right after.
The end offsets that we had heard of by then say which records those are.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ...wire.blocks import Partition
from ...wire.bundles import Bundle
from .client import Registry, Requests, Schema

Compiled = TypeVar("Compiled")

_CACHED_SCHEMAS = 1000
_MOST_SINGLE_LOOK_UPS = 8  # with more ids in doubt than this, the list of all schemas is fetched first
_ASK_AGAIN_AFTER_S = 10.0


@dataclass
class _Answers:
    """This is what the registry has said about the ids that it lacks. It holds for records below `end_offsets`."""

    end_offsets: dict[Partition, int]
    expires_s: float
    unknown: set[int] = field(default_factory=set)
    asked_for_list: bool = False
    listed: set[int] | None = None

    def hold_for(self, bundle: Bundle, now_s: float) -> bool:
        are_older = all(block.offsets[-1] < self.end_offsets.get(block.partition, 0) for block in bundle.filled)
        return are_older and now_s < self.expires_s

    def in_doubt(self, ids: set[int]) -> set[int]:
        """Those of the ids that the registry may have."""
        return (ids if self.listed is None else ids & self.listed) - self.unknown


class SchemaLookup(Generic[Compiled]):
    """A look-up is a cache of compiled schemas that serves one bundle at a time. `found` has its schemas, by id."""

    def __init__(
        self, registry: Registry, compile_schema: Callable[[Schema], Compiled], clock_s: Callable[[], float]
    ) -> None:
        self.found: dict[int, Compiled] = {}
        self._registry, self._compile, self._clock_s = registry, compile_schema, clock_s
        self._cache: dict[int, Compiled] = {}  # the one that was used longest ago comes first
        self._end_offsets: dict[Partition, int] = {}
        self._next_offsets: dict[Partition, int] = {}
        self._answers = _Answers({}, 0.0)
        self._wanted: set[int] = set()
        self._requests: Requests[None] | None = None

    def start(self, bundle: Bundle, ids: set[int]) -> None:
        """Turns to a bundle whose records name these ids."""
        self.found = {schema_id: self._cache.pop(schema_id) for schema_id in ids & self._cache.keys()}
        self._cache |= self.found
        self._wanted, self._requests = ids - self.found.keys(), None
        for block in bundle.blocks:
            if block.next_offset <= self._next_offsets.get(block.partition, -1) and len(block):
                # Reading has gone back. If the topic was created anew, its old offsets say nothing about its records.
                self._end_offsets, self._answers = {}, _Answers({}, 0.0)
            self._end_offsets[block.partition] = block.end_offset
            self._next_offsets[block.partition] = block.next_offset
        if self._wanted and not self._answers.hold_for(bundle, self._clock_s()):
            self._answers = _Answers(dict(self._end_offsets), self._clock_s() + _ASK_AGAIN_AFTER_S)

    def advance(self, deadline_s: float) -> bool:
        """Makes requests until the deadline, and returns whether `found` is complete. May be called after a failure."""
        if not self._wanted:
            return True
        requests, self._requests = self._requests or self._look_up(), None  # a generator that has raised is spent
        for _ in requests:
            if self._clock_s() >= deadline_s:
                self._requests = requests
                return False
        return True

    def _look_up(self) -> Requests[None]:
        """Fetches each wanted schema. With many ids in doubt, it first gets the list of all, to rule out garbage."""
        answers = self._answers
        doubts = len(answers.in_doubt(self._wanted))
        needs_list = doubts > 0 and doubts + len(answers.unknown) > _MOST_SINGLE_LOOK_UPS
        if needs_list and not answers.asked_for_list:
            listed = yield from self._registry.listed_ids()
            if listed is None:  # an outage looks like a refusal, so ask again once the registry has answered something
                yield from self._fetch(min(answers.in_doubt(self._wanted)))
                listed = yield from self._registry.listed_ids()
            # A list that lacks a schema which we have fetched is not complete, so it proves nothing.
            answers.listed = listed if listed is not None and listed >= self._cache.keys() else None
            answers.asked_for_list = listed is not None
        self._wanted = answers.in_doubt(self._wanted)
        for schema_id in sorted(self._wanted):
            yield from self._fetch(schema_id)
            answers.asked_for_list |= needs_list  # the registry is up, so it was no outage that withheld the list

    def _fetch(self, schema_id: int) -> Requests[None]:
        schema = yield from self._registry.schema(schema_id)
        if schema is None:
            self._answers.unknown.add(schema_id)
        else:
            self.found[schema_id] = self._cache[schema_id] = self._compile(schema)
            if len(self._cache) > _CACHED_SCHEMAS:
                del self._cache[next(iter(self._cache))]
        self._wanted.remove(schema_id)
