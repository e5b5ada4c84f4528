"""A worker process: the Faust app that drives the agents of its roles, and its health."""
