"""The error for stored bytes that are not what was written."""


class DamagedError(ValueError):
    """Stored bytes failed their checksum, or the validation of their format.

    It is a type of its own because damage is mended by reading the data again, which mends no other error.
    """
