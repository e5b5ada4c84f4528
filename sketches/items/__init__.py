"""An item is what a sketch counts. This package turns values into the bytes of items, and back."""
