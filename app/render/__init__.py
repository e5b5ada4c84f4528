"""Results as tables in a terminal, and the subscription that keeps them up to date."""
