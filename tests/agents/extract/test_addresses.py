import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topstream.agents.extract.addresses import networks_of, read_addresses, within
from topstream.sketches.items.codec import encode

NO_ADDRESS = {}
IPV6 = st.lists(st.sampled_from([0, 0, 0, 1, 0xAB, 0x100, 0xFFFF]), min_size=8, max_size=8).map(
    lambda groups: ipaddress.ip_address(":".join(f"{group:x}" for group in groups))
)
ADDRESSES = st.ip_addresses() | IPV6
PIECES = ["::", ":", ":", "1", "0", "ffff", "Ab", "12345", "g", ".", "1.2.3.4", "256", "1:2:3:", "01"]


def plain(address):
    return getattr(address, "ipv4_mapped", None) or address


def network(address, ipv4_bits=32, ipv6_bits=128):
    address = plain(address)
    return str(
        ipaddress.ip_network((int(address), ipv4_bits), False)
        if address.version == 4
        else ipaddress.IPv6Network((int(address), ipv6_bits), False)
    )


def assert_networks(values, expected, bits=(32, 128)):
    assert networks_of(read_addresses(encode(values)), *bits).to_list() == encode(expected).to_list()


@settings(max_examples=300)
@given(ADDRESSES, st.integers(0, 32), st.integers(0, 128), st.integers(0, 65_535))
def test_every_spelling_gives_the_network(address, ipv4_bits, ipv6_bits, port):
    if address.version == 4:
        spellings = [f"{address}:{port}", f"::ffff:{address}", f"[::FFFF:{address}]:{port}", f" {address}\n"]
    else:
        spellings = [address.exploded.upper(), f"[{address}]", f"[{address}%eth0]:{port}", f"{address}%1"]
    bits = (ipv4_bits, ipv6_bits)
    assert_networks([str(address), *spellings], [network(address, *bits)] * 5, bits)


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join), min_size=10))
def test_near_misses_are_judged_as_python_does(texts):
    def expected(text):
        host, _, port = text.partition(":")
        try:
            has_port = port.isdigit() and len(port) <= 5
            return network(ipaddress.IPv4Address(host) if has_port else ipaddress.ip_address(text))
        except ValueError:
            return NO_ADDRESS

    assert_networks(texts, [expected(text) for text in texts])


@pytest.mark.parametrize(
    "value", ["host", "1.2.3.4, 5.6.7.8", "1.2.3.4:", "[::1", "[::1]x", "[1.2.3.4]", "[", "1.2.3.4/8", 5, True, ["::1"]]
)
def test_what_is_no_address(value):
    assert_networks([value, None, "", "-"], [NO_ADDRESS, None, None, None])


@given(
    st.lists(st.tuples(ADDRESSES.map(plain), st.integers(0, 32), st.integers(0, 128)), min_size=1), st.lists(ADDRESSES)
)
def test_within(prefixes, others):
    networks = [ipaddress.ip_network(network(*prefix)) for prefix in prefixes]
    addresses = others + [it[end] for it in networks[::2] for end in (0, -1)]
    found = within(read_addresses(encode([*map(str, addresses), None, "x"])), tuple(map(str, networks)))
    assert found.tolist() == [any(plain(address) in it for it in networks) for address in addresses] + [False] * 2
