"""A worker process: its roles, how their agents are wired, and the Faust app that runs them."""
