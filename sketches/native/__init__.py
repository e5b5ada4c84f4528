"""This package holds what compiled code is built from: the compiler, raw memory, columns, checksums and scanners."""
