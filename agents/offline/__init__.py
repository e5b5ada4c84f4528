"""This runs one ranking over a source that ends, with no broker and no stored state, as `topstream top` does."""
