"""Count, merge and serve, with what they read from and write to."""
