"""This is the sketch: Filtered Space-Saving (Homem and Carvalho, 2010), with eviction in batches.

A *counter* holds an item, a count and an error, and promises `count - error <= truth <= count`. A *table* is a sketch
in memory. When it is full, a *cut* evicts all but `capacity` counters. Its *filter* is an array of numbers, called
*cells*: an item that has no counter weighs at most the cell that its hash picks. Between batches a table is *at rest*,
with fewer than `size_limit` counters, and only then is it stored.

Python enters through `bulk.py` and `ranked.py`. The functions of the other modules are for compiled code.
"""
