"""One ranking over a source that ends, with no broker and no stored state. `topstream top` runs it."""
