"""The result cache: answers and spans, each kept until a pane under it changes or the policy needs its room."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from ....config.settings import Cache
from ...metrics.catalogue import Metrics
from .covers import Cover, Covers, Scope
from .policies import make_policy

# What Python needs for an entry's key and bookkeeping, beside the bytes that the caller counts.
_ENTRY_BYTES = 700
_COVER_BYTES = 900


class Found(NamedTuple):
    """After a miss, the one caller that has `claimed` the result must `settle` it. All others wait for that."""

    key: Hashable
    result: Future[Any]
    hit: bool = False
    claimed: bool = False


class ResultCache:
    """Any thread may call it. A result is claimed before its panes are read, so no change can slip past it."""

    def __init__(self, settings: Cache, metrics: Metrics) -> None:
        self._metrics, self._lock = metrics, threading.Lock()
        self._policy, self._covers = make_policy(settings, self._removed), Covers()
        self._claims: dict[Hashable, tuple[Future[Any], int]] = {}  # with the weight of their bookkeeping
        metrics.cache_bytes.set_function(lambda: self._policy.size_bytes)
        metrics.cache_entries.set_function(lambda: len(self._policy))
        for kind in ("answer", "span"):
            metrics.cache_hits.labels(kind)
            metrics.cache_misses.labels(kind)
        for cause in ("full", "too_large", "invalidated"):
            metrics.cache_removals.labels(cause)

    def find(self, kind: str, key: Hashable, ranking: str, covers: Sequence[Cover], *, promote: bool) -> Found:
        result: Future[Any] = Future()
        result.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
        with self._lock:
            value = self._policy.get(key) if promote else self._policy.peek(key)
            (self._metrics.cache_misses if value is None else self._metrics.cache_hits).labels(kind).inc()
            if value is not None:
                result.set_result(value)
                return Found(key, result, hit=True)
            if key in self._claims:
                return Found(key, self._claims[key][0])
            self._claims[key] = (result, _ENTRY_BYTES + _COVER_BYTES * len(covers))
            self._covers.add(key, ranking, covers)
            return Found(key, result, claimed=True)

    def settle(self, found: Found, compute: Callable[[], tuple[Any, int]]) -> None:
        """`compute` gives a value and its bytes. What it raises goes to all who wait."""
        try:
            value, size_bytes = compute()
        except Exception as error:
            self.fail(found, error)
            return
        with self._lock:
            if self._stands(found):
                self._policy.put(found.key, value, size_bytes + self._claims.pop(found.key)[1])
        found.result.set_result(value)

    def fail(self, found: Found, error: Exception) -> None:
        with self._lock:
            if self._stands(found):
                self._drop([found.key])
        found.result.set_exception(error)

    def invalidate(self, changed: Iterable[tuple[str, Scope, int]]) -> None:
        """Drops what covers these rankings, scopes and panes. A result that is under way will not be kept."""
        if not self._covers:
            return
        unique = set(changed)
        with self._lock:
            for ranking, scope, pane in unique:
                if keys := self._covers.covering(ranking, scope, pane):
                    self._drop(keys)

    def clear(self, ranking: str | None = None) -> None:
        with self._lock:
            self._drop(self._covers.all_of(ranking))

    def _stands(self, found: Found) -> bool:
        return found.key in self._claims and self._claims[found.key][0] is found.result

    def _drop(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            if self._claims.pop(key, None):
                self._covers.remove(key)
            else:
                self._policy.remove(key, "invalidated")

    def _removed(self, key: Hashable, cause: str) -> None:
        self._covers.remove(key)
        self._metrics.cache_removals.labels(cause).inc()
