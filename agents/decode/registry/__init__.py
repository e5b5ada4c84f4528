"""The decoders for records that name a schema in a Schema Registry: Avro, Protobuf and JSON."""
