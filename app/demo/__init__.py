"""The demo: made-up traffic, and the whole product in one process."""
