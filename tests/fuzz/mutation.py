"""What the targets share: damaging a valid input, and naming the input that failed."""

from contextlib import contextmanager

TOKENS = [bytes([byte]) for byte in b'{}[]",:\\\n 0-.\x00\x01\x02\x7f\x80\xc3\xed\xff']
TOKENS += [b"null", b"1e999", b"9" * 25, b"\\ud83d", b"\\udca0", b"\xef\xbb\xbf", b"}{"]
TOKENS += [b"\xff" * 8, b"\xfe" * 8 + b"\x7f", b"\0\0\0\0\0\0\xf0\x7f", b"\0\0\0\0\0\0\xf8\xff"]  # extremes


def mutated(generator, seeds, tokens=TOKENS):
    data = bytearray(generator.choice(seeds))
    for _ in range(generator.choice([0, 1, 1, 1, 2, 5])):
        at, token = generator.randrange(len(data) + 1), generator.choice(tokens)
        match generator.randrange(7):
            case 0 if at < len(data):
                data[at] ^= 1 << generator.randrange(8)
            case 1:
                data[at : at + len(token)] = token
            case 2:
                data[at:at] = token
            case 3:
                del data[at : at + generator.choice([1, 2, 8, len(data)])]
            case 4:
                other = generator.choice(seeds)
                data[at:] = other[generator.randrange(len(other) + 1) :]
            case 5:
                data[at:at] = data[generator.randrange(at + 1) : at]
            case _:
                data[at : at + 1] = generator.randbytes(1)
    return bytes(data)


@contextmanager
def noting(case):
    """Adds the input to any failure, also to a MemoryFault, which is no Exception."""
    try:
        yield
    except BaseException as error:
        error.add_note(f"input: {case!r}")
        raise
