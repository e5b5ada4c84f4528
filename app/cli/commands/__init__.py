"""One module for each command. They import what is slow to load only when they run."""
