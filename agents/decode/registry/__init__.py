"""These are the decoders for records that name their schema in a Schema Registry, such as Avro and Protobuf."""
