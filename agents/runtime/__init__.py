"""What every agent runs on: the order of reading and committing, the ports to Kafka, and signs of life."""
