"""The Filtered Space-Saving sketch: its table, eviction, stored form, and calls on many sketches at once."""
