"""This reads items as IP addresses, with or without a port, and finds the networks that they are in.

An IP address is a row of 17 bytes, its kind and then its bits, so that rows sort as addresses do.
"""

import ipaddress
from functools import lru_cache
from typing import Any

import numpy as np

from ...sketches.items.format import NULL, OBJECT
from ...sketches.native import ascii
from ...sketches.native.ascii import COLON, DOT, ZERO, digits, hex_digit, hex_digits, is_blank, peek, trimmed
from ...sketches.native.column import Bytes, Column, Ints, Mask
from ...sketches.native.compiler import BYTES, INT, INTS, compiled, inlined, kernel
from ...sketches.native.memory import address_of, load8, load32, load64, move, store8, store32, store64

_INVALID, _MISSING, _IPV4, _IPV6 = 0, 1, 4, 6
_WIDTH = 17
_LONGEST_NETWORK = len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128")


def read_addresses(items: Column) -> Bytes:
    """One row for each item. An IPv4 address that is mapped into IPv6 is read as IPv4."""
    return _read(items.data, items.offsets)


def networks_of(addresses: Bytes, ipv4_bits: int, ipv6_bits: int) -> Column:
    """Items such as 10.1.2.0/24 and 2001:db8::/64; null for null, empty and `-`; an OBJECT for what is no address."""
    return Column(*_spell_networks(addresses, ipv4_bits, ipv6_bits))


def within(addresses: Bytes, networks: tuple[str, ...]) -> Mask:
    (firsts, lasts), rows = _ranges(networks), addresses.view(f"S{_WIDTH}")
    # Networks are nested or apart, so an address is in one if more of them start than end before it.
    return firsts.searchsorted(rows, "right") > lasts.searchsorted(rows, "left")


@lru_cache(maxsize=1024)
def _ranges(networks: tuple[str, ...]) -> Any:
    """The sorted first addresses of the networks, and their sorted last addresses."""
    ends = [[bytes([it.version]) + it[end].packed for it in map(ipaddress.ip_network, networks)] for end in (0, -1)]
    return np.sort(np.array(ends, f"S{_WIDTH}"))


@inlined
def _read_ipv4(at: int, end: int, target: int) -> int:
    """Writes 4 bytes, and returns where the text ends, or 0. It refuses a leading zero, which some read as octal."""
    for part in range(4):
        value, after = digits(at, end, 3)
        if after == at or value > 255 or (after > at + 1 and load8(at) == ZERO):
            return 0
        if part < 3 and peek(after, end) != DOT:
            return 0
        store8(target + part, value)
        at = after + 1
    return at - 1


@compiled
def _read_ipv6(at: int, end: int, target: int) -> int:
    """Writes 16 bytes, and returns where the text ends, or 0."""
    size, gap = 0, -1  # the bytes written, and how many of them come before the `::`
    while size < 16:
        if gap < 0 and peek(at, end) == peek(at + 1, end) == COLON:
            gap, at = size, at + 2
            if hex_digits(at, end, 4)[1] == at:
                break
        elif size:
            if peek(at, end) != COLON:
                break
            at += 1
        value, after = hex_digits(at, end, 4)
        if peek(after, end) == DOT and size <= 12:
            at, size = _read_ipv4(at, end, target + size), size + 4
            break
        if after == at:
            return 0
        store8(target + size, value >> 8)
        store8(target + size + 1, value)
        at, size = after, size + 2
    if (gap < 0) != (size == 16):
        return 0
    if gap >= 0:
        move(target + gap + 16 - size, target + gap, size - gap)
        for index in range(gap, gap + 16 - size):
            store8(target + index, 0)
    return at


@inlined
def _is_port_or_end(at: int, end: int) -> bool:
    return at == end or (load8(at) == COLON and at + 1 < end and digits(at + 1, end, 5)[1] == end)


@inlined
def _read_address(at: int, end: int, target: int) -> int:
    """Writes the bits of the IP address that a text spells, and returns its kind."""
    after = _read_ipv4(at, end, target)
    if after:
        return _IPV4 if _is_port_or_end(after, end) else _INVALID
    bracketed = load8(at) == ascii.OPEN_BRACKET
    at = _read_ipv6(at + bracketed, end, target)
    if at and peek(at, end) == ascii.PERCENT:  # an interface's name
        while at < end and load8(at) != ascii.CLOSE_BRACKET:
            at += 1
    is_closed = at > 0 and peek(at, end) == ascii.CLOSE_BRACKET and _is_port_or_end(at + 1, end)
    if not (is_closed if bracketed else at == end):
        return _INVALID
    if load64(target) or load32(target + 8) != 0xFFFF0000:  # it is not in ::ffff:0:0/96
        return _IPV6
    store32(target, load32(target + 12))
    store64(target + 8, 0)
    return _IPV4


@kernel(BYTES, INTS)
def _read(data: Bytes, offsets: Ints) -> Bytes:
    addresses = np.zeros(_WIDTH * (len(offsets) - 1), np.uint8)
    for row in range(len(offsets) - 1):
        at, end = trimmed(address_of(data) + offsets[row], address_of(data) + offsets[row + 1])
        target = address_of(addresses) + _WIDTH * row
        store8(target, _MISSING if is_blank(at, end) or load8(at) == NULL else _read_address(at, end, target + 1))
    return addresses


@inlined
def _put_decimal(at: int, value: int) -> int:
    """Writes up to three digits with no branch, which the processor could not predict."""
    store8(at, ZERO + value // 100)
    at += value >= 100
    store8(at, ZERO + value // 10 % 10)
    at += value >= 10
    store8(at, ZERO + value % 10)
    return at + 1


@inlined
def _masked(source: int, index: int, bits: int) -> int:
    """One byte of an address, without the bits past the prefix."""
    return load8(source + index) & 0xFF00 >> min(max(bits - 8 * index, 0), 8)


@inlined
def _group(source: int, index: int, bits: int) -> int:
    return _masked(source, 2 * index, bits) << 8 | _masked(source, 2 * index + 1, bits)


@compiled
def _put_ipv6(at: int, source: int, bits: int) -> int:
    """Spells an IPv6 network as RFC 5952 says: the first longest stretch of two or more zero groups becomes `::`."""
    gap_start = gap_stop = zeros = 0
    for index in range(8):
        zeros = 0 if _group(source, index, bits) else zeros + 1
        if zeros > max(1, gap_stop - gap_start):
            gap_start, gap_stop = index + 1 - zeros, index + 1
    for index in range(8):
        if gap_start <= index < gap_stop:
            store8(at, COLON)
            at += index < gap_start + 2
            continue
        store8(at, COLON)
        at += index not in (0, gap_stop)
        group = _group(source, index, bits)
        for shift in (12, 8, 4, 0):
            store8(at, hex_digit(group >> shift & 15))
            at += group >> shift > 0 or shift == 0
    return at


@kernel(BYTES, INT, INT)
def _spell_networks(addresses: Bytes, ipv4_bits: int, ipv6_bits: int) -> tuple[Bytes, Ints]:
    count = len(addresses) // _WIDTH
    data, offsets = np.empty(_LONGEST_NETWORK * count, np.uint8), np.zeros(count + 1, np.int64)
    at = address_of(data)
    for row in range(count):
        kind, source = addresses[_WIDTH * row], address_of(addresses) + _WIDTH * row + 1
        if kind == _IPV4:
            for index in range(4):
                at = _put_decimal(at, _masked(source, index, ipv4_bits)) + 1
                store8(at - 1, DOT if index < 3 else ascii.SLASH)
            at = _put_decimal(at, ipv4_bits)
        elif kind == _IPV6:
            at = _put_ipv6(at, source, ipv6_bits)
            store8(at, ascii.SLASH)
            at = _put_decimal(at + 1, ipv6_bits)
        else:
            store8(at, NULL if kind == _MISSING else OBJECT)
            at += 1
        offsets[row + 1] = at - address_of(data)
    return data[: offsets[-1]], offsets
