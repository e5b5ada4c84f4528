"""The order of reading, folding and committing, which makes count and merge exact.

1. A task starts from the committed offsets of the partitions that the session owns.
2. Blocks are read, stamped with the epoch, and folded into the task in that order.
3. A flush checks that the topics are still those that the task began on. It then commits the task's records and
   the offsets of all its partitions in one transaction.
4. After a rebalance or a failed flush the task is thrown away and the epoch rises, which voids the blocks
   that are still on their way. Go to 1.

An agent that has caught up pauses until its flush is due. It then reads all that has come, and flushes at once. So
live traffic costs one fetch for each flush, and no result waits longer for that.
"""

import logging
from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import NamedTuple, Protocol

from ..failures import AbortedError, UnavailableError
from ..metrics.catalogue import Metrics
from ..wire.blocks import Block, Partition
from ..wire.bundles import Bundle, bundled
from ..wire.records import Record
from .clock import Clock
from .lag import Lag
from .ports import Cluster, Committed, Session

logger = logging.getLogger(__name__)

LONGEST_WAIT_MS = 1000  # how soon a rebalance or a stop is noticed
_JOINING_WAIT_MS = 100  # the same for an agent that has no partitions yet
_LONGEST_CATCH_UP_MS = 200  # for which a flush that is due waits for the agent to catch up
_NEWS_STEP_MS = 250  # how closely news that comes with time alone is foreseen
_QUIET_MS = 2000  # a task that has no news this far ahead has nothing to commit
_BUNDLE_BYTES = 2**20  # larger blocks cost more to join than to decode apart
_ABORTS_THAT_ARE_TROUBLE = 3
_BLOCK_BYTES_PER_FLUSH_BYTE = 8  # a block is folded whole, so on a tight broker it is cut to this


class Task(Protocol):
    """An agent's state for one assignment of partitions."""

    @property
    def offsets(self) -> Mapping[Partition, Committed]:
        """Where each owned partition stands, changed or not."""
        ...

    @property
    def topic_ids(self) -> Mapping[str, str]:
        """The topics that its offsets and its state belong to."""
        ...

    @property
    def full(self) -> bool:
        """Whether it must be flushed before it takes more."""
        ...

    @property
    def urgent(self) -> bool:
        """Whether its next flush must not wait for the interval."""
        ...

    def has_news(self, now_ms: int) -> bool: ...

    def prepare(self, bundle: Bundle) -> bool:
        """Does a little of the I/O that folding this bundle needs. Returns whether all of it is done."""
        ...

    def fold(self, bundle: Bundle, now_ms: int) -> None: ...

    def flush(self, now_ms: int) -> Generator[Record, None, None]: ...

    def committed(self, tracked: Mapping[Partition, int], now_ms: int) -> None: ...

    def close(self) -> None: ...


class Job(Protocol):
    """An agent's state across assignments."""

    @property
    def name(self) -> str: ...

    @property
    def cluster(self) -> Cluster: ...

    def start(self, session: Session, now_ms: int) -> Task: ...

    def close(self) -> None: ...


class Stamped(NamedTuple):
    """Blocks with the epoch in which they were read. Those from an earlier epoch are dropped."""

    epoch: int
    bundle: Bundle
    catches_up: bool = False  # there was nothing more to read after them


class Runner:
    """Runs count or merge on one thread. A call that raises UnavailableError has lost nothing: go on after a pause.

    It holds `compute_lock` while it computes. Agents that share this lock run for long stretches each. With Python's
    own lock alone, one would wait milliseconds for every row that it reads from SQLite.
    """

    def __init__(
        self,
        job: Job,
        session: Session,
        flush_ms: int,
        clock: Clock,
        metrics: Metrics,
        compute_lock: AbstractContextManager[object],
    ) -> None:
        self._job, self._session, self._flush_ms = job, session, flush_ms
        self._clock, self._metrics, self._compute_lock = clock, metrics, compute_lock
        self._task: Task | None = None
        self._catch_up_ms = min(flush_ms * 2 // 5, _LONGEST_CATCH_UP_MS)
        self._stuck_on: set[Partition] = set()  # whose last block could not be folded
        self._epoch = self._aborts = self._next_flush_ms = self._sent_bytes = 0
        self.progress_ms = clock()  # when it last committed, or had nothing to commit
        self.lag = Lag(job.name, clock, metrics)
        metrics.aborts.labels(job.name)  # `increase` misses the first task of a series that doesn't start at 0

    @property
    def trouble(self) -> str | None:
        return self._session.reader.trouble

    @property
    def pause_ms(self) -> int:
        """For how long the next read should be put off."""
        if self._task is None or self._task.urgent or not self._session.reader.is_caught_up:
            return 0
        return min(max(self._next_flush_ms - self._clock(), 0), LONGEST_WAIT_MS)

    def read(self) -> list[Stamped]:
        with self._starting_over_on_failure():
            task, reader = self._current_task(), self._session.reader
            if task.urgent or task.full:
                self._flush(task)
            if task.full:
                return []
            bundles = self._bundled(reader.read(self._wait_ms(task) / 1000))
            if not task.offsets:
                self.progress_ms = self._clock()
            if not bundles and self._is_flush_due(task, is_caught_up=False):
                self._flush(task)
            return [Stamped(self._epoch, each, each is bundles[-1] and reader.is_caught_up) for each in bundles]
        return []

    def fold(self, stamped: Stamped) -> None:
        task, bundle = self._task, stamped.bundle
        if task is None or stamped.epoch != self._epoch:
            return
        with self._starting_over_on_failure():
            partitions = {block.partition for block in bundle.blocks}
            self._stuck_on |= partitions
            while not task.prepare(bundle):
                if self._session.poll():
                    raise AbortedError("its partitions have changed")
            with self._compute_lock:
                task.fold(bundle, self._clock())
            self._stuck_on -= partitions
            self.lag.note_read(bundle.blocks)
            if self._aborts < _ABORTS_THAT_ARE_TROUBLE and not task.has_news(self._clock() + _QUIET_MS):
                self.progress_ms = self._clock()
                self.lag.note_done(_positions(task))
            if self._is_flush_due(task, is_caught_up=stamped.catches_up):
                self._flush(task)

    def finish(self) -> None:
        """Commits what has been folded. Whatever fails here is left to the next owner."""
        with self._starting_over_on_failure():
            if self._task and not self._session.poll() and self._task.has_news(self._clock()):
                self._flush(self._task)

    def close(self) -> None:
        self._drop_task()
        self.lag.close()
        self._job.close()
        self._session.close()

    def _current_task(self) -> Task:
        if self._session.poll():
            self._drop_task()
        if self._task is None:
            self._task = self._job.start(self._session, self._clock())
            self._next_flush_ms = self._clock() + self._flush_ms
            self.lag.assign(_positions(self._task))
            self._metrics.owned_partitions.labels(self._job.name).set(len(self._task.offsets))
        return self._task

    def _drop_task(self) -> None:
        self._epoch += 1
        if self._task:
            self._task.close()
            self._task = None

    @contextmanager
    def _starting_over_on_failure(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            self._drop_task()
            raise
        except AbortedError as error:
            self._drop_task()
            self._aborts += 1
            self._metrics.aborts.labels(self._job.name).inc()
            if self._aborts >= _ABORTS_THAT_ARE_TROUBLE:
                raise UnavailableError(f"its transactions keep failing: {error}") from None
            logger.debug("%s goes back to its last commit: %s", self._job.name, error)

    def _wait_ms(self, task: Task) -> int:
        """For how long a read may wait for blocks: until there is a flush to do without any."""
        if task.urgent:
            return 1
        now_ms = self._clock()
        until_flush_ms = max(self._next_flush_ms - now_ms + self._catch_up_ms, self._catch_up_ms, 1)
        longest_ms = LONGEST_WAIT_MS if task.offsets else _JOINING_WAIT_MS
        waits_ms = range(until_flush_ms, longest_ms, _NEWS_STEP_MS)
        return next((wait_ms for wait_ms in waits_ms if task.has_news(now_ms + wait_ms)), longest_ms)

    def _bundled(self, blocks: list[Block]) -> list[Bundle]:
        most_bytes = _BLOCK_BYTES_PER_FLUSH_BYTE * self._session.limits.flush_bytes
        if self._session.limits.is_tight:
            blocks = [piece for block in blocks for piece in block.pieces(most_bytes)]
        return list(bundled(blocks, min(most_bytes, _BUNDLE_BYTES)))

    def _is_flush_due(self, task: Task, *, is_caught_up: bool) -> bool:
        now_ms, due_ms = self._clock(), self._next_flush_ms + (0 if is_caught_up else self._catch_up_ms)
        waited = not now_ms < due_ms < now_ms + 60_000 + self._flush_ms  # or the clock was set back
        return task.full or (waited and task.has_news(now_ms))

    def _flush(self, task: Task) -> None:
        self._check_topics(task)
        began_ms, was_urgent, self._sent_bytes = self._clock(), task.urgent, 0
        try:
            with closing(self._records(task, began_ms)) as records:
                tracked = self._session.commit(records, lambda: task.offsets)
        finally:
            self._session.limits.note_flush(self._sent_bytes, self._clock() - began_ms, was_urgent=was_urgent)
        with self._compute_lock:
            task.committed(tracked, self._clock())
        self.lag.note_done(_positions(task))
        self._aborts = 0
        if self._stuck_on.isdisjoint(task.offsets):  # a commit is progress only if no partition is stuck
            self.progress_ms = self._clock()
        self._metrics.flush_seconds.labels(self._job.name).observe((self._clock() - began_ms) / 1000)

    def _check_topics(self, task: Task) -> None:
        """Aborts if a topic was created again, since offsets from the old one would skip records of the new one."""
        for topic, topic_id in self._job.cluster.topic_ids(task.topic_ids.keys()).items():
            if topic_id != task.topic_ids[topic]:
                raise AbortedError(f"the topic {topic} has been deleted")

    def _records(self, task: Task, now_ms: int) -> Generator[Record, None, None]:
        with self._compute_lock:
            began_ms = self._clock()
            with closing(task.flush(now_ms)) as records:
                for record in records:
                    self._sent_bytes += len(record.value or b"")
                    yield record
            rest_ms = min(self._clock() - began_ms, 5000)  # long flushes leave the other agents half of the time
        self._next_flush_ms = max(now_ms + self._flush_ms, self._clock() + rest_ms)


def _positions(task: Task) -> dict[Partition, int]:
    return {partition: committed.offset for partition, committed in task.offsets.items()}
