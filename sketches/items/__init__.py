"""Items: what a value must be to get counted, and how it becomes bytes and comes back."""
