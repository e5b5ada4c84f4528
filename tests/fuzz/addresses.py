"""IP addresses and their networks, judged by Python's `ipaddress`."""

import ipaddress
import re

from tests.fuzz.mutation import mutated, noting
from topstream.agents.extract.addresses import networks_of, read_addresses, within
from topstream.sketches.items.codec import encode

SEEDS = [b"192.0.2.1", b"255.255.255.255:65535", b" 10.0.0.0\n", b"::", b"::1", b"2001:DB8::8:800:200c:417a", b"-"]
SEEDS += [b"ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", b"1:0:0:2:0:0:0:3", b"1:2:3:4:5:6:7::", b"fe80::1%eth0"]
SEEDS += [b"[2001:db8::1%1]:443", b"[::ffff:192.0.2.1]", b"1:2:3:4:5:6:198.51.100.7", b"64:ff9b::10.1.2.3"]
TOKENS = [b":", b"::", b".", b"0", b"1", b"f", b"g", b"256", b"ffff:", b"1.2.3.4", b"[", b"]", b"%", b" ", b"\0"]
NETWORKS = ("10.0.0.0/8", "10.1.0.0/16", "192.0.2.1/32", "2001:db8::/32", "::/127")
NO_ADDRESS = {}
SPACE = bytes(range(33)).decode()
SPELLINGS = [
    (re.compile(r"([0-9.]+)(?::[0-9]{1,5})?"), ipaddress.IPv4Address),
    (re.compile(r"([0-9a-fA-F:.]+)(?:%[^\]]*)?"), ipaddress.IPv6Address),
    (re.compile(r"\[([0-9a-fA-F:.]+)(?:%[^\]]*)?\](?::[0-9]{1,5})?"), ipaddress.IPv6Address),
]


def address_cases(generator):
    while True:
        # A value that is alone fills its array, so that checked mode sees a read past either end.
        texts = [mutated(generator, SEEDS, TOKENS).decode(errors="replace") for _ in range(generator.choice([1, 1, 9]))]
        bits = {
            4: generator.choice([32, generator.randrange(33)]),
            6: generator.choice([128, generator.randrange(129)]),
        }
        with noting((texts, bits)):
            found, expected = read_addresses(encode(texts)), [_address(text) for text in texts]
            networks = [it and str(ipaddress.ip_network((it, bits[it.version]), strict=False)) for it in expected]
            assert networks_of(found, bits[4], bits[6]).to_list() == encode(networks).to_list()
            assert within(found, NETWORKS).tolist() == [bool(it) and _is_listed(it) for it in expected]
        yield len(texts)


def _address(text):
    """The address, or None for a missing value, or NO_ADDRESS."""
    text = text.strip(SPACE)
    if text in ("", "-"):
        return None
    for pattern, parse in SPELLINGS:
        if match := pattern.fullmatch(text):
            try:
                address = parse(match[1])
            except ValueError:
                break
            return getattr(address, "ipv4_mapped", None) or address
    return NO_ADDRESS


def _is_listed(address):
    return any(address in ipaddress.ip_network(network) for network in NETWORKS)
