"""The `items` of many snapshots as JSON. Usual ones take no Python object for each entry."""

from itertools import pairwise

import msgspec
import numpy as np

from ...sketches.items.format import BIG_INTEGER
from ...sketches.native.column import Bytes, Floats, Ints
from ...sketches.native.compiler import BYTES, FLOATS, INTS, compiled, inlined, kernel
from ...sketches.native.memory import address_of, load8, move, store8
from ...sketches.space_saving.ranked import Tops

_ITEM, _COUNT, _ERROR, _LOWER, _SURE, _UNSURE = (
    np.frombuffer(text, np.uint8)
    for text in (
        b'{"item":"',
        b'","count":',
        b',"error":',
        b',"lower":',
        b',"guaranteed":true}',
        b',"guaranteed":false}',
    )
)
_OPEN, _CLOSE, _COMMA, _QUOTE, _BACKSLASH, _ZERO = b'[],"\\0'
_MOST_ENTRY_BYTES = 128  # beside the item


def entry_lists(tops: Tops) -> list[msgspec.Raw]:
    """For each top, what msgspec makes of its entries."""
    if not _are_usual(tops.items.packed(), tops.counts, tops.lowers):
        return [msgspec.Raw(msgspec.json.encode(top.entries)) for top in tops.each()]
    text, ends = _write(
        tops.items.data, tops.items.offsets, tops.counts, tops.lowers, tops.runs, tops.guaranteed.view(np.uint8)
    )
    view = text.data
    return [msgspec.Raw(view[start:stop]) for start, stop in pairwise(ends.tolist())]


@kernel(BYTES, FLOATS, FLOATS)
def _are_usual(items: Bytes, counts: Floats, lowers: Floats) -> bool:
    """Whether all items are text that needs no escape, and all numbers are whole and exact."""
    usual = True
    for at in range(len(items)):
        byte = load8(address_of(items) + at)
        usual &= (byte >= 0x20) & (byte < BIG_INTEGER) & (byte != _QUOTE) & (byte != _BACKSLASH)
    for row in range(len(counts)):
        usual &= (counts[row] <= 2.0**53) & (counts[row] == np.floor(counts[row])) & (lowers[row] == int(lowers[row]))
    return usual


@inlined
def _put(at: int, text: Bytes) -> int:
    move(at, address_of(text), len(text))
    return at + len(text)


@compiled
def _put_whole(at: int, number: float) -> int:
    whole, end = int(number), at + 1
    power = 10
    while power <= whole:
        power, end = power * 10, end + 1
    for place in range(end - 1, at - 1, -1):
        store8(place, _ZERO + whole % 10)
        whole //= 10
    return end


@kernel(BYTES, INTS, FLOATS, FLOATS, INTS, BYTES)
def _write(data: Bytes, offsets: Ints, counts: Floats, lowers: Floats, runs: Ints, sure: Bytes) -> tuple[Bytes, Ints]:
    text = np.empty(offsets[-1] + _MOST_ENTRY_BYTES * len(counts) + 2 * len(runs), np.uint8)
    ends, at = np.zeros(len(runs), np.int64), address_of(text)
    for run in range(len(runs) - 1):
        store8(at, _OPEN)
        at += 1
        for row in range(runs[run], runs[run + 1]):
            store8(at, _COMMA)
            at = _put(at + (row > runs[run]), _ITEM)
            move(at, address_of(data) + offsets[row], offsets[row + 1] - offsets[row])
            at = _put_whole(_put(at + offsets[row + 1] - offsets[row], _COUNT), counts[row])
            at = _put_whole(_put(at, _ERROR), counts[row] - lowers[row])
            at = _put_whole(_put(at, _LOWER), lowers[row])
            at = _put(at, _SURE) if sure[row] else _put(at, _UNSURE)
        store8(at, _CLOSE)
        at += 1
        ends[run + 1] = at - address_of(text)
    return text, ends
