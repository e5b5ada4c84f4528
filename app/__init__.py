"""The command line, the Faust app that wires the agents, HTTP and the demo."""
