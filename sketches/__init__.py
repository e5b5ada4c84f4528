"""The sketch, its binary format, and windows. No I/O and no clock."""
