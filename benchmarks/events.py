"""Access-log events as columns of numbers, and the text that those numbers stand for."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

Ints = NDArray[np.int64]
pc: Any = pyarrow.compute  # its functions are made on import, so they have no types

METHODS = ("GET", "GET", "GET", "GET", "GET", "POST", "POST", "PUT")
SECTIONS = ("api/v2/orders", "books", "garden", "help", "kitchen", "search", "shoes", "static/img")
CHOICES = 4_096  # of tag lists and of details


@dataclass(frozen=True)
class Events:
    time_ms: Ints
    client: Ints
    method: Ints  # in METHODS
    url: Ints  # below 2^32
    status: Ints
    size_bytes: Ints
    tenant: Ints
    choice: Ints  # in tag_lists() and details()
    price: NDArray[np.float64]
    quantity: Ints
    is_garbage: NDArray[np.bool_]
    detail_bytes: int

    def fields(self) -> dict[str, pa.Array]:
        """What an event holds, in its order on the wire."""
        time = pc.cast(pa.array(self.time_ms, pa.timestamp("ms")), pa.string())
        fields = {
            "ts": pa.array(self.time_ms),
            "time": joined(pc.binary_replace_slice(time, 10, 11, "T"), "Z"),
            "client": joined(*(text(self.client >> shift & 255) for shift in (24, 16, 8, 0)), separator="."),
            "method": pa.array(METHODS).take(self.method),
            "url": url_text(self.url),
            "status": pa.array(self.status),
            "bytes": pa.array(self.size_bytes),
            "tenant": joined("t", text(self.tenant)),
            "tags": pa.DictionaryArray.from_arrays(self.choice, tag_lists()),
            "price": pa.array(self.price),
            "quantity": pa.array(self.quantity),
        }
        return fields | ({"detail": details(self.detail_bytes).take(self.choice)} if self.detail_bytes else {})

    def tag_counts(self) -> Ints:
        return tag_lists().value_lengths().to_numpy()[self.choice]


def text(numbers: Any) -> pa.Array:
    return pc.cast(numbers, pa.string())


def joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator)


def url_text(urls: Ints) -> pa.Array:
    return joined("/", pa.array(SECTIONS).take(urls % len(SECTIONS)), "/Item-", text(urls))


@cache
def tag_lists() -> pa.ListArray:
    random = np.random.default_rng(0)
    return pa.array([[f"k{tag % 999}" for tag in random.zipf(1.3, 1 + n % 3)] for n in range(CHOICES)])


@cache
def details(size_bytes: int) -> pa.Array:
    """Padding that compresses about as well as log text does."""
    words = np.random.default_rng(0).zipf(1.3, (CHOICES, size_bytes // 8 + 1)) * 2_654_435_761 % 2**32
    return pa.array([" ".join(f"{word:08x}" for word in row)[:size_bytes] for row in words.tolist()])
