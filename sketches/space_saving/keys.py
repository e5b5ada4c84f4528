"""A key is what a table knows an item by: its length, its address, and up to 32 of its bytes.

Those are its first two and last two words of 8 bytes, so most items are hashed and compared without leaving the table.
"""

from collections import namedtuple
from typing import Any

import numpy as np

from ..native.compiler import inlined
from ..native.memory import ROOT_5, end_words, fold, load64, same_words

Key = namedtuple("Key", ["first", "last", "length", "second", "penultimate", "address"])
KEY = np.dtype([(name, "i8") for name in Key._fields])


@inlined
def key_of(address: int, length: int) -> Key:
    if length > 16:
        end = address + length
        return Key(load64(address), load64(end - 8), length, load64(address + 8), load64(end - 16), address)
    first, last = end_words(address, length)
    return Key(first, last, length, 0, 0, address)


@inlined
def put_key(held: Any, key: Key) -> None:
    held.first, held.last, held.length, held.second, held.penultimate, held.address = key


@inlined
def same_item(held: Any, key: Key) -> bool:
    difference = (held.first ^ key.first) | (held.last ^ key.last) | (held.length ^ key.length)
    if key.length > 16:
        difference |= (held.second ^ key.second) | (held.penultimate ^ key.penultimate)
    if key.length > 32:
        return difference == 0 and same_words(held.address, key.address, 16, key.length - 16)
    return difference == 0


@inlined
def slot_hash(key: Any, seed: int) -> Any:
    """Returns the hash that picks an item's slot. Unlike `hash_bytes`, it has a secret seed and is never stored."""
    state = seed * ROOT_5 + key.length
    if key.length > 16:
        state = fold(key.second ^ seed, key.penultimate ^ state)
        done = 16
        while done < key.length - 16:
            state = fold(load64(key.address + done) ^ seed, state)
            done += 8
    return np.uint64(fold(key.first ^ seed, key.last ^ state) * ROOT_5) >> np.uint64(32)
