"""What a table knows an item by. For compiled code only.

A key holds up to 32 bytes of its item as words, so most items are hashed and compared with no loop, and with no look
at memory outside the table. An item of 8 to 16 bytes may have the address 0, until its table owns it.
"""

from collections import namedtuple
from typing import Any

import numpy as np

from ..native.compiler import inlined
from ..native.memory import ROOT_5, ends, fold, load64, same_words

Key = namedtuple("Key", ["first", "last", "length", "second", "penult", "address"])
KEY = np.dtype([(name, "i8") for name in Key._fields])


@inlined
def key_of(address: int, length: int) -> Key:
    if length > 16:
        end = address + length
        return Key(load64(address), load64(end - 8), length, load64(address + 8), load64(end - 16), address)
    first, last = ends(address, length)
    return Key(first, last, length, 0, 0, address)


@inlined
def put_key(held: Any, key: Key) -> None:
    held.first, held.last, held.length, held.second, held.penult, held.address = key


@inlined
def same_item(held: Any, key: Key) -> bool:
    difference = (held.first ^ key.first) | (held.last ^ key.last) | (held.length ^ key.length)
    if key.length > 16:
        difference |= (held.second ^ key.second) | (held.penult ^ key.penult)
    if key.length > 32:
        return difference == 0 and same_words(held.address, key.address, 16, key.length - 16)
    return difference == 0


@inlined
def scatter(key: Any, seed: int) -> Any:
    """A quick hash, which is never stored."""
    state = seed * ROOT_5 + key.length
    if key.length > 16:
        state = fold(key.second ^ seed, key.penult ^ state)
        done = 16
        while done < key.length - 16:
            state = fold(load64(key.address + done) ^ seed, state)
            done += 8
    return np.uint64(fold(key.first ^ seed, key.last ^ state) * ROOT_5) >> np.uint64(32)
