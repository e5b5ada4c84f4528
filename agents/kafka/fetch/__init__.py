"""The block reader: a small Kafka client that turns raw record batches into blocks."""
