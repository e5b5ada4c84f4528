"""The shapes of what is read from Kafka and written to it, with no Kafka client."""
