"""What a full cache throws out: SLRU, SIEVE or LRU."""

import math
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from ....config.settings import Cache

OnRemoval = Callable[[Any, str], None]  # a key, and the cause


@dataclass(slots=True)
class _Entry:
    value: Any
    weight: int
    visited: bool = False


class Policy(ABC):
    """A mapping that is within its limits after every call. An overwrite counts as a hit."""

    def __init__(self, settings: Cache, on_removal: OnRemoval) -> None:
        self._max_bytes, self._max_entries = settings.max_bytes, settings.max_entries or math.inf
        self._on_removal = on_removal
        self._entries: dict[Hashable, _Entry] = {}
        self.size_bytes = 0

    def __len__(self) -> int:
        return len(self._entries)

    def peek(self, key: Hashable) -> Any:
        """The value, or None. It does nothing to keep the entry."""
        entry = self._entries.get(key)
        return entry and entry.value

    def get(self, key: Hashable) -> Any:
        if key in self._entries:
            self._hit(key)
        return self.peek(key)

    def put(self, key: Hashable, value: Any, weight: int) -> None:
        """A value that outweighs the whole cache leaves at once, and alone."""
        old = self._entries.get(key)
        if weight > self._max_bytes:
            (self.remove if old else self._on_removal)(key, "too_large")
            return
        self._entries[key] = _Entry(value, weight)
        self.size_bytes += weight - (old.weight if old else 0)
        if old:
            self._hit(key)
        else:
            self._admit(key)
        self._make_room()

    def remove(self, key: Hashable, cause: str) -> None:
        if entry := self._entries.pop(key, None):
            self.size_bytes -= entry.weight
            self._unlink(key)
            self._on_removal(key, cause)

    def _make_room(self) -> None:
        while self.size_bytes > self._max_bytes or len(self) > self._max_entries:
            self.remove(self._victim(), "full")

    @abstractmethod
    def _admit(self, key: Hashable) -> None: ...

    @abstractmethod
    def _unlink(self, key: Hashable) -> None: ...

    @abstractmethod
    def _hit(self, key: Hashable) -> None: ...

    @abstractmethod
    def _victim(self) -> Hashable: ...


class Slru(Policy):
    """New entries wait in probation, and a hit protects them. With nothing protected, this is LRU."""

    def __init__(self, settings: Cache, on_removal: OnRemoval, protected_ratio: float) -> None:
        super().__init__(settings, on_removal)
        self._most_bytes = protected_ratio * self._max_bytes
        self._most_entries = protected_ratio * settings.max_entries if settings.max_entries else math.inf
        self._probation: OrderedDict[Hashable, None] = OrderedDict()
        self._protected: OrderedDict[Hashable, int] = OrderedDict()  # weights
        self._protected_bytes = 0

    def _admit(self, key: Hashable) -> None:
        self._probation[key] = None

    def _unlink(self, key: Hashable) -> None:
        self._probation.pop(key, None)
        self._protected_bytes -= self._protected.pop(key, 0)

    def _hit(self, key: Hashable) -> None:
        self._unlink(key)
        self._protected[key] = weight = self._entries[key].weight
        self._protected_bytes += weight
        while self._protected_bytes > self._most_bytes or len(self._protected) > self._most_entries:
            oldest = next(iter(self._protected))
            self._unlink(oldest)
            self._admit(oldest)

    def _victim(self) -> Hashable:
        return next(iter(self._probation))


class Sieve(Policy):
    """One queue in order of insertion, kept as the parts behind and ahead of the hand."""

    def __init__(self, settings: Cache, on_removal: OnRemoval) -> None:
        super().__init__(settings, on_removal)
        self._behind: OrderedDict[Hashable, None] = OrderedDict()
        self._ahead: OrderedDict[Hashable, None] = OrderedDict()  # its first is under the hand

    def _admit(self, key: Hashable) -> None:
        self._make_room()  # first: a hand that moved on to the newcomer would stay at the tail, and evict each one
        self._ahead[key] = None

    def _unlink(self, key: Hashable) -> None:
        del (self._ahead if key in self._ahead else self._behind)[key]
        self._wrap()

    def _hit(self, key: Hashable) -> None:
        self._entries[key].visited = True

    def _victim(self) -> Hashable:
        while True:
            key = next(iter(self._ahead))
            if not self._entries[key].visited:
                return key
            self._entries[key].visited = False
            self._behind[key] = self._ahead.pop(key)
            self._wrap()

    def _wrap(self) -> None:
        if not self._ahead:
            self._behind, self._ahead = self._ahead, self._behind


def make_policy(settings: Cache, on_removal: OnRemoval) -> Policy:
    if settings.policy == "sieve":
        return Sieve(settings, on_removal)
    return Slru(settings, on_removal, settings.protected_ratio if settings.policy == "slru" else 0)
