"""Extraction: from decoded fields to the rows that each ranking counts, by times, filters and derivations."""
