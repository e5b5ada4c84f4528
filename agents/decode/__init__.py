"""Decoding turns the bytes of records into the fields that a source's rankings use."""
