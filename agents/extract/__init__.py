"""Extraction turns decoded events into the rows that each ranking counts: it reads times, filters and derives."""
