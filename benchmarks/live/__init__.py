"""Contestants under live traffic: what they cost, what they write, and how fresh their results are."""
