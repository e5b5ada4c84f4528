"""Decoding: from the bytes of records to the fields that a source's rankings use."""
