"""This is the decoder for JSON, built on the yyjson parser."""
