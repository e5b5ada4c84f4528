"""All code that speaks to Kafka: admin requests, consumer groups, transactions, and the two readers."""
