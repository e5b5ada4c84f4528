"""These are the sketch's limits. They stand apart so that settings can check them without loading a kernel."""

MAX_CAPACITY = 2**24 - 1
MAX_WEIGHT = 2.0**53  # up to here, a float holds every whole number exactly
