import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Flink SQL's Window Top-N, which counts exactly, on a mini cluster in this process. */
public class Job {
  public static void main(String[] arguments) throws Exception {
    String broker = arguments[0], events = arguments[1], id = arguments[2];

    var tables = TableEnvironment.create(Configuration.fromMap(Map.of(
        "parallelism.default", "1",
        "pipeline.object-reuse", "true",
        "state.backend.type", "hashmap",
        // A checkpoint writes every URL of the open minute, so rare ones are much cheaper.
        "execution.checkpointing.interval", "5s",
        "execution.checkpointing.dir", Path.of("checkpoints").toUri().toString(),
        "table.local-time-zone", "UTC",
        "restart-strategy.type", "none")));
    // Bounded, so that the last checkpoint comes at once rather than at the next interval.
    tables.executeSql("""
        CREATE TABLE events (
          ts BIGINT, url STRING, event_time AS TO_TIMESTAMP_LTZ(ts, 3),
          WATERMARK FOR event_time AS event_time - INTERVAL '5' SECOND
        ) WITH (
          'connector' = 'kafka', 'format' = 'json', 'properties.bootstrap.servers' = '%s', 'topic' = '%s',
          'properties.group.id' = '%s', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
          'properties.isolation.level' = 'read_committed', 'properties.max.poll.records' = '10000',
          'properties.receive.buffer.bytes' = '1048576'
        )""".formatted(broker, events, id));
    tables.executeSql("""
        CREATE TABLE results (start_ms BIGINT, item STRING, `lower` BIGINT, `count` BIGINT) WITH (
          'connector' = 'kafka', 'format' = 'json', 'properties.bootstrap.servers' = '%s', 'topic' = '%s.results',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '%<s',
          'properties.transaction.timeout.ms' = '600000'
        )""".formatted(broker, id));
    tables.executeSql("""
        INSERT INTO results
        SELECT UNIX_TIMESTAMP(CAST(window_start AS STRING)) * 1000, url, hits, hits FROM (
          SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY hits DESC) AS place FROM (
            SELECT window_start, window_end, url, COUNT(*) AS hits
            FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(event_time), INTERVAL '1' MINUTE))
            GROUP BY window_start, window_end, url))
        WHERE place <= 100""").await();
    Thread.currentThread().join(); // the benchmark reads this process's CPU time, then ends it
  }
}
