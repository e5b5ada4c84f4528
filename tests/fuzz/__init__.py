"""Seeded mutation of valid inputs, checked against an oracle: `python -m tests.fuzz [TARGET...] --seconds N`.

A target is a function that takes a random generator and runs for ever, yielding the number of cases in each round.
"""

from tests.fuzz.mutation import mutated

__all__ = ["mutated"]
