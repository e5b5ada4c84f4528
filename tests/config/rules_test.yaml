# For `promtool test rules`. In each test the job `bad` must fire, and the job `good` must stay quiet.
rule_files: [../../config/monitoring/rules.yaml]
tests:
  - name: a worker that was seen, or whose job says what it is, can't be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="bad", instance="a"}', values: 1x4 0x10}
      - {series: 'topstream_kafka_up{job="bad", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="my-topstream", instance="never-up"}', values: 0x15}
      - {series: 'up{job="good", instance="restarts"}', values: 1x12 0 1}
      - {series: 'topstream_kafka_up{job="good", instance="restarts"}', values: 1x15}
      - {series: 'up{job="postgres", instance="not-ours"}', values: 0x15}
    promql_expr_test:
      - expr: count by (alertname, job, instance) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="TopstreamWorkerDown", job="bad", instance="a"}', value: 1}
          - {labels: '{alertname="TopstreamWorkerDown", job="my-topstream", instance="never-up"}', value: 1}

  - name: an agent's last worker goes, as against one that hands over
    interval: 1m
    input_series:
      - {series: 'topstream_owned_partitions{job="bad", instance="a", agent="serve"}', values: 8x4 stale}
      - {series: 'topstream_owned_partitions{job="good", instance="a", agent="serve"}', values: 8x4 stale}
      - {series: 'topstream_owned_partitions{job="good", instance="b", agent="serve"}', values: 0x5 8x20}
    promql_expr_test:
      - &firing
        expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TopstreamAgentGone", job="bad"}', value: 1}]

  - name: Kafka stays away, as against a blip
    interval: 1m
    input_series:
      - {series: 'topstream_kafka_up{job="bad"}', values: 1x10 0x10}
      - {series: 'topstream_kafka_up{job="good"}', values: 1x18 0 0}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamKafkaDown", job="bad"}', value: 1}]}

  - name: an agent stops committing or never began, as against a busy and a spare one
    interval: 1m
    input_series:
      - {series: 'topstream_owned_partitions{job="bad", agent="merge"}', values: 4x20}
      - {series: 'topstream_flush_seconds_count{job="bad", agent="merge"}', values: 0+60x10 600x10}
      - {series: 'topstream_owned_partitions{job="bad", agent="count.requests"}', values: 4x20}
      - {series: 'topstream_owned_partitions{job="good", instance="a", agent="merge"}', values: 4x20}
      - {series: 'topstream_flush_seconds_count{job="good", instance="a", agent="merge"}', values: 0+60x20}
      - {series: 'topstream_owned_partitions{job="good", instance="spare", agent="merge"}', values: 0x20}
      - {series: 'topstream_owned_partitions{job="good", instance="a", agent="serve"}', values: 4x20}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamStalled", job="bad"}', value: 2}]}

  - name: fetches keep failing, as against the election of a leader
    interval: 1m
    input_series:
      - {series: 'topstream_read_failure_seconds{job="bad", agent="count.requests"}', values: 0x18 20 80}
      - {series: 'topstream_read_failure_seconds{job="good", agent="count.requests"}', values: 0x19 9}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamNotReading", job="bad"}', value: 1}]}

  - name: merge stays 26 s behind with few records, as against the takeover from a killed worker
    interval: 1m
    input_series:
      - {series: 'topstream_lag_seconds{job="bad", agent="merge"}', values: 2x15 26x4}
      - {series: 'topstream_lag_records{job="bad", topic="shop.partials", partition="0"}', values: 50x20}
      - {series: 'topstream_lag_seconds{job="good", agent="merge"}', values: 2x19 26}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamBehind", job="bad"}', value: 1}]}

  - name: lag adds up over workers but not over sources, and a burst that is worked off doesn't count
    interval: 1m
    input_series:
      - {series: 'topstream_lag_records{job="bad", instance="a", topic="requests", partition="0"}', values: 600000x20}
      - {series: 'topstream_lag_records{job="bad", instance="b", topic="requests", partition="1"}', values: 600000x20}
      - {series: 'topstream_lag_records{job="bad", topic="shop.partials", partition="0"}', values: 20000x20}
      - {series: 'topstream_lag_records{job="good", topic="requests", partition="0"}', values: 20000x15 5000000x4}
      - {series: 'topstream_lag_records{job="good", agent="count.a", topic="shared", partition="0"}', values: 600000x20}
      - {series: 'topstream_lag_records{job="good", agent="count.b", topic="shared", partition="0"}', values: 600000x20}
      - {series: 'topstream_lag_records{job="good", topic="shop.partials", partition="0"}', values: 9x20}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamLagging", job="bad"}', value: 2}]}

  - name: a watermark stands or is missing while events come, as against a quiet source and a backfill
    interval: 1m
    input_series:
      - {series: 'topstream_watermark_timestamp_seconds{job="bad", ranking="stands"}', values: 1000x20}
      - {series: 'topstream_watermark_delay_seconds{job="bad", ranking="stands"}', values: 0+60x20}
      - {series: 'topstream_snapshots_total{job="bad", ranking="missing", status="open"}', values: 0+60x20}
      - {series: 'topstream_watermark_timestamp_seconds{job="good", ranking="quiet"}', values: 1000x20}
      - {series: 'topstream_watermark_delay_seconds{job="good", ranking="quiet"}', values: 0x20}
      - {series: 'topstream_watermark_timestamp_seconds{job="good", ranking="backfill"}', values: 1000+9000x20}
      - {series: 'topstream_watermark_delay_seconds{job="good", ranking="backfill"}', values: 7000x20}
      - {series: 'topstream_snapshots_total{job="good", ranking="backfill", status="open"}', values: 0+60x20}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamWatermarkStuck", job="bad"}', value: 2}]}

  - name: 2% are rejected by one ranking, as against 0.5% by all
    interval: 1m
    input_series:
      - {series: 'topstream_events_total{job="bad", source="s", outcome="counted"}', values: 0+1000x20}
      - {series: 'topstream_rejects_total{job="bad", source="s", ranking="r"}', values: 0+20x20}
      - {series: 'topstream_events_total{job="good", source="s", outcome="counted"}', values: 0+995x20}
      - {series: 'topstream_events_total{job="good", source="s", outcome="rejected"}', values: 0+5x20}
      - {series: 'topstream_rejects_total{job="good", source="s"}', values: 0+5x20}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamRejects", job="bad"}', value: 1}]}

  - name: a loss, also before the first scrape, as against one long ago
    interval: 1m
    input_series:
      - {series: 'topstream_missed_offsets_total{job="bad", source="rises"}', values: 0x15 7x4}
      - {series: 'topstream_missed_offsets_total{job="bad", source="starts-high"}', values: _x15 7x5}
      - {series: 'topstream_missed_offsets_total{job="good", source="long-ago"}', values: 0 7x20}
      - {series: 'topstream_missed_offsets_total{job="good", source="starts"}', values: _x15 0x5}
      - {series: 'topstream_expired_events_total{job="bad", ranking="rises"}', values: 0x15 7x4}
      - {series: 'topstream_expired_events_total{job="bad", ranking="starts-high"}', values: _x15 7x5}
      - {series: 'topstream_expired_events_total{job="good", ranking="long-ago"}', values: 0 7x20}
      - {series: 'topstream_overflow_events_total{job="bad", ranking="rises"}', values: 0x15 7x4}
      - {series: 'topstream_overflow_events_total{job="bad", ranking="starts-high"}', values: _x15 7x5}
      - {series: 'topstream_overflow_events_total{job="good", ranking="long-ago"}', values: 0 7x20}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="TopstreamMissedOffsets", job="bad"}', value: 2}
          - {labels: '{alertname="TopstreamExpiredEvents", job="bad"}', value: 2}
          - {labels: '{alertname="TopstreamGroupOverflow", job="bad"}', value: 2}

  - name: aborts go on, as against a rebalance
    interval: 1m
    input_series:
      - {series: 'topstream_aborts_total{job="bad", agent="merge"}', values: 0+1x20}
      - {series: 'topstream_aborts_total{job="good", agent="merge"}', values: 0x12 2x8}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TopstreamAborts", job="bad"}', value: 1}]}

  - name: items over the threshold add up over workers
    interval: 1m
    input_series:
      - {series: 'topstream_alerts_firing{job="bad", instance="a", ranking="top-clients"}', values: 0x19 1}
      - {series: 'topstream_alerts_firing{job="bad", instance="b", ranking="top-clients"}', values: 0x19 2}
      - {series: 'topstream_alerts_firing{job="good", ranking="top-clients"}', values: 1x18 0 0}
    alert_rule_test:
      - alertname: TopstreamItemOverThreshold
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, ranking: top-clients, severity: warning}
            exp_annotations:
              summary: "Items of top-clients over its alert threshold: 3"
              description: The alerts topic names the items, and the page shows them.
