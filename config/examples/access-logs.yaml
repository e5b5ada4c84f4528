# Who is flooding us? The top client addresses and networks in nginx and Envoy JSON access logs.
# `topstream check` on this file prints the topics and ACLs that the Kafka user needs.
id: edge

kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP_SERVERS}
  security.protocol: SASL_SSL
  sasl.mechanism: SCRAM-SHA-512
  sasl.username: ${KAFKA_USERNAME}
  sasl.password: ${KAFKA_PASSWORD}
  ssl.ca.location: ${KAFKA_CA_FILE} # PEM; leave it out to trust the system's authorities

sources:
  # log_format kafka escape=json '{"time":"$time_iso8601","remote_addr":"$remote_addr","status":"$status",'
  #                              '"request_uri":"$request_uri","body_bytes_sent":"$body_bytes_sent"}';
  nginx:
    topics: [nginx.access]
    time: time
  # json_format: {start_time: "%START_TIME%", downstream_remote_address: "%DOWNSTREAM_REMOTE_ADDRESS%"}
  envoy:
    topics: [envoy.access]
    time: start_time

rankings:
  top-ips:
    source: nginx
    item: remote_addr
    k: 20

  top-networks:
    source: nginx
    item: {field: remote_addr, ip_prefix: [24, 64]}
    where:
      remote_addr: {not: {cidr: [10.0.0.0/8, 127.0.0.0/8]}}
    alert: {share: 0.2, at_least: 1000}

  failing-paths:
    source: nginx
    item: {field: request_uri, extract: '^[^?]*'} # without the query
    where:
      status: {ge: 500}
    window: {size: 5m, step: 1m}

  envoy-ips:
    source: envoy
    item: {field: downstream_remote_address, ip_prefix: [32, 128]} # whole addresses, without their ports
    k: 20

  envoy-networks:
    source: envoy
    item: {field: downstream_remote_address, ip_prefix: [24, 64]}
    alert: {share: 0.2, at_least: 1000}
