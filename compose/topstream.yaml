# After an edit: docker compose restart topstream
id: web
kafka:
  bootstrap.servers: kafka:19092
sources:
  requests: {topics: [http.requests], time: ts}
rankings:
  top-clients:
    source: requests
    item: client
    window: 30s
    metrics: {item_labels: true}
    alert: {share: 0.2, at_least: 1000}
  bytes-by-url:
    source: requests
    item: url
    weight: bytes
    group_by: country
    window: 1m
    metrics: {item_labels: true}
# compose.yaml publishes this port on loopback only.
http: {listen: "0.0.0.0:6066", allow_no_token: true}
