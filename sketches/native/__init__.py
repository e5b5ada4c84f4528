"""What compiled code is built from: the compiler and its cache, raw memory, columns of bytes, and scanners."""
