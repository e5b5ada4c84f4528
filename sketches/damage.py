"""Damage means that stored bytes are not what was written."""


class DamagedError(ValueError):
    """Stored bytes failed their checksum, or the validation of their format.

    It has a type of its own because reading the data again mends damage, and no other error.
    """
