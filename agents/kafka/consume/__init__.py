"""The message reader: it makes blocks of what librdkafka's consumer delivers, and so works with any setting."""
