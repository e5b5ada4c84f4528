"""Failures that the operator has to hear about, as opposed to bugs."""


class FatalError(Exception):
    """Going on is impossible or would be wrong. The message names the cause and, where there is one, the way out."""


class UnavailableError(Exception):
    """A service that we need does not answer for now. The same call may be repeated, and nothing has been lost."""


class AbortedError(Exception):
    """A transaction did not commit, or may not have. Only the broker knows what stands."""
