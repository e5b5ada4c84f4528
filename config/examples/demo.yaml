# What `topstream demo` runs. With a broker of your own, `topstream traffic` sends the same events.
id: demo
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS}
topics: {partitions: 4}
sources:
  requests:
    topics: [http.requests]
    time: ts
    idle: 2s
rankings:
  top-clients:
    source: requests
    item: client
    k: 8
    capacity: 200
    window: 10s
    grace: 1s
    history: 1h
    metrics: {item_labels: true}
    alert: {share: 0.2, at_least: 1000}
  top-urls:
    source: requests
    item: url
    group_by: country
    k: 5
    capacity: 100
    window: 10s
    grace: 1s
    history: 1h
    metrics: {item_labels: true}
