"""The decoder for JSON, on the yyjson parser."""
