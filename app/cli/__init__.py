"""The `topstream` command: its options, logs and exit statuses."""
