# What sells? The top products and tags of each local day, from Debezium's change events in Avro.
# A row of the table: {product: "kettle", price: 19.90, quantity: 2, tags: ["kitchen"], ordered_at: ...}
id: sales

kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS}

registry:
  url: ${SCHEMA_REGISTRY_URL}

sources:
  orders:
    topics: [shop.public.orders]
    format: avro
    # When the change was made. To place a snapshot's rows on their own days too, use after.ordered_at;
    # a delete has no `after`, and is then a reject.
    time: source.ts_ms

rankings:
  top-products:
    source: orders
    item: after.product
    weight: [after.price, after.quantity]
    where: &new-orders
      op: [c, r] # created, or read by a snapshot; an update would count its order again
    window: &local-day {size: 1d, timezone: Europe/Berlin}
    history: 400d

  top-tags:
    source: orders
    item: {field: "after.tags[]", lower: true}
    where: *new-orders
    window: *local-day
    history: 400d
