"""Each policy beside a model made of plain lists."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.agents.serve.cache.policies import make_policy
from topstream.config.settings import Cache


class Model:
    def __init__(self, settings):
        self.max_bytes, self.max_entries = settings.max_bytes, settings.max_entries or math.inf
        self.values, self.weights, self.removed = {}, {}, []

    def over(self, keys, ratio=1):
        too_many = self.max_entries != math.inf and len(keys) > ratio * self.max_entries
        return too_many or sum(self.weights[key] for key in keys) > ratio * self.max_bytes

    def get(self, key):
        if key in self.values:
            self.hit(key)
        return self.values.get(key)

    def put(self, key, value, weight):
        new = key not in self.values
        self.values[key], self.weights[key] = value, weight
        if new:
            self.queue.append(key)
        if weight > self.max_bytes:
            self.remove(key, "too_large")
        elif not new:
            self.hit(key)
        while self.over(self.values):
            self.remove(self.victim(key if new else None), "full")

    def remove(self, key, cause):
        if key in self.values:
            del self.values[key]
            self.unlink(key)
            self.removed.append((key, cause))

    def unlink(self, key):
        self.queue.remove(key)

    def victim(self, newcomer):
        return self.queue[0]


class LruModel(Model):
    def __init__(self, settings):
        super().__init__(settings)
        self.queue = []

    def hit(self, key):
        self.queue.remove(key)
        self.queue.append(key)


class SlruModel(Model):
    def __init__(self, settings):
        super().__init__(settings)
        self.queue, self.protected, self.ratio = [], [], settings.protected_ratio

    def unlink(self, key):
        (self.queue if key in self.queue else self.protected).remove(key)

    def hit(self, key):
        self.unlink(key)
        self.protected.append(key)
        while self.over(self.protected, self.ratio):
            self.queue.append(self.protected.pop(0))


class SieveModel(Model):
    def __init__(self, settings):
        super().__init__(settings)
        self.queue, self.visited, self.hand = [], set(), 0

    def put(self, key, value, weight):
        new = key not in self.values
        super().put(key, value, weight)
        if new and self.queue[self.hand :] == [key]:
            self.hand = 0

    def hit(self, key):
        self.visited.add(key)

    def unlink(self, key):
        self.hand -= self.queue.index(key) < self.hand
        self.queue.remove(key)
        self.visited.discard(key)
        self.hand %= len(self.queue) or 1

    def victim(self, newcomer):
        while (key := self.queue[self.hand]) in self.visited or key == newcomer:
            self.visited.discard(key)
            self.hand = (self.hand + 1) % len(self.queue)
        return key


def made(policy, **limits):
    settings, removed = Cache.model_validate({"policy": policy} | limits), []
    return settings, make_policy(settings, lambda *removal: removed.append(removal)), removed


@pytest.mark.parametrize(("policy", "kind"), [("lru", LruModel), ("slru", SlruModel), ("sieve", SieveModel)])
@given(
    max_size=st.integers(0, 40),
    max_entries=st.integers(0, 7),
    protected_ratio=st.sampled_from([0, 0.25, 0.5, 0.9]),
    random=st.randoms(use_true_random=True),
)
def test_a_policy_does_what_its_model_does(policy, kind, max_size, max_entries, protected_ratio, random):
    settings, cache, removed = made(policy, max_size=max_size, max_entries=max_entries, protected_ratio=protected_ratio)
    model = kind(settings)
    for step in range(200):
        key, action = random.randrange(10), random.choice(["get"] * 4 + ["put"] * 5 + ["remove"])
        arguments = {"get": (), "put": (step, random.choice([1, 2, 3, 5, 8, 30])), "remove": ("invalidated",)}[action]
        assert getattr(cache, action)(key, *arguments) == getattr(model, action)(key, *arguments)
        assert removed == model.removed
        assert {key: cache.peek(key) for key in range(10) if cache.peek(key) is not None} == model.values
        assert cache.size_bytes == sum(model.weights[key] for key in model.values) <= max_size
        assert len(cache) == len(model.values) <= (max_entries or 10)


@pytest.mark.parametrize(
    ("policy", "requests", "evicted"),
    [
        ("lru", "aabcde", "ab"),
        ("slru", "aabcde", "bc"),  # a is protected
        ("slru", "aabbcde", "ac"),  # b takes a's place, the only one
        ("sieve", "aabcde", "bc"),
        ("sieve", "abcabcd", "a"),  # all are visited, and the hand passes d
        ("sieve", "abcadef", "bcd"),  # the hand stays ahead of a
        ("sieve", "abcabde", "ca"),  # after the newest entry it wraps, and does not rest on the newcomer d
    ],
)
def test_worked_by_hand(policy, requests, evicted):
    _, cache, removed = made(policy, max_entries=3)
    for key in requests:
        if not cache.get(key):
            cache.put(key, key, 1)
    assert "".join(key for key, _ in removed) == evicted
