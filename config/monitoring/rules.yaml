# Prometheus alert rules. One deployment is one `job` in one `namespace`, however many workers it has.
#
# `x > 0 unless x offset 10m` catches what `increase` can't: a counter that rose before its first scrape, as when a
# worker finds at its start that input has gone.
groups:
  - name: topstream
    rules:
      - alert: TopstreamWorkerDown
        expr: >-
          up == 0
          and on (namespace, job) (up{job=~".*topstream.*"} or last_over_time(topstream_kafka_up[1d]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped"
          description: The worker is down, or refuses the scrape's token. Other workers take over its partitions.

      - alert: TopstreamAgentGone
        expr: >-
          max by (namespace, job, agent) (max_over_time(topstream_owned_partitions[6h])) > 0
          unless sum by (namespace, job, agent) (topstream_owned_partitions) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker runs {{ $labels.agent }}"
          description: Start a worker with this role. After a source or role was removed on purpose, this ends in 6 hours.

      - alert: TopstreamKafkaDown
        expr: topstream_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't reach Kafka"
          description: The worker waits, and its log names the cause.

      - alert: TopstreamStalled
        expr: >-
          topstream_owned_partitions{agent=~"count.*|merge"} > 0
          unless increase(topstream_flush_seconds_count[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.instance }} commits nothing"
          description: Agents commit even when no events come. Merge also stops while no count worker reports to it.

      - alert: TopstreamNotReading
        expr: topstream_read_failure_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.instance }} can't fetch its input"
          description: Its log has the partition and the broker's answer.

      - alert: TopstreamBehind
        # It rises between flushes, so raise the threshold with a `flush` of many seconds.
        expr: max by (namespace, job, agent) (topstream_lag_seconds) > 20
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "topstream's {{ $labels.agent }} is more than 20 s behind its input"
          description: Rankings and alerts are late by as much. Look for a quota in the log, or add workers.

      - alert: TopstreamLagging
        # One partial stands for many events.
        expr: >-
          sum by (namespace, job, agent, topic) (topstream_lag_records) > 1e6
          or sum by (namespace, job, agent, topic) (topstream_lag_records{topic=~".+[.]partials"}) > 1e4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "topstream's {{ $labels.agent }} is behind on {{ $labels.topic }}"
          description: Rankings are late, but nothing is lost until retention passes the lag. Add workers.

      - alert: TopstreamWatermarkStuck
        expr: >-
          max by (namespace, job, ranking) (
            topstream_watermark_delay_seconds > 60 and changes(topstream_watermark_timestamp_seconds[5m]) == 0
          )
          or (
            sum by (namespace, job, ranking) (increase(topstream_snapshots_total[5m])) > 0
            unless on (namespace, job, ranking) topstream_watermark_timestamp_seconds
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The windows of {{ $labels.ranking }} don't close"
          description: A source partition has no owner, is far behind, or carries only old timestamps.

      - alert: TopstreamRejects
        expr: >-
          sum by (namespace, job, source) (rate(topstream_rejects_total[5m]))
          / sum by (namespace, job, source) (rate(topstream_events_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of {{ $labels.source }} are rejected"
          description: The rejects topic holds each record with its reason.

      - alert: TopstreamMissedOffsets
        expr: >-
          sum by (namespace, job, source) (
            increase(topstream_missed_offsets_total[10m]) > 0
            or (topstream_missed_offsets_total > 0 unless topstream_missed_offsets_total offset 10m)
          )
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.source }} could not be read"
          description: Retention deleted them first, or the rejects topic names their unreadable batch. They are not counted.

      - alert: TopstreamExpiredEvents
        expr: >-
          sum by (namespace, job, ranking) (
            increase(topstream_expired_events_total[10m]) > 0
            or (topstream_expired_events_total > 0 unless topstream_expired_events_total offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.ranking }} are older than its history"
          description: They are not counted. Check the producers' timestamps, or raise `history`.

      - alert: TopstreamGroupOverflow
        expr: >-
          sum by (namespace, job, ranking) (
            increase(topstream_overflow_events_total[10m]) > 0
            or (topstream_overflow_events_total > 0 unless topstream_overflow_events_total offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.ranking }} has more groups than max_groups"
          description: The events of further groups are counted in the overflow group.

      - alert: TopstreamAborts
        # A rebalance may abort a flush or two.
        expr: increase(topstream_aborts_total[10m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Transactions of {{ $labels.agent }} on {{ $labels.instance }} keep failing"
          description: Each is done again, so counts stay exact. Look for rebalances, pauses and broker errors.

      - alert: TopstreamItemOverThreshold
        expr: sum by (namespace, job, ranking) (topstream_alerts_firing) > 0
        labels: {severity: warning}
        annotations:
          summary: "Items of {{ $labels.ranking }} over its alert threshold: {{ $value }}"
          description: The alerts topic names the items, and the page shows them.
