import java.util.Map;

/** What the system properties `grouped` and `live` make of the job. */
class Mode {
  static final boolean GROUPED = Boolean.getBoolean("grouped"), LIVE = Boolean.getBoolean("live");
  static final boolean PUBLISHES_OPEN = GROUPED || LIVE;
  static final long FLUSH_MS = LIVE ? 500 : 1_000;

  /** Live, a fetch waits until it is worth its cost. */
  static final Map<String, Object> CONSUMER = Map.of(
      "max.poll.records", 10_000,
      "receive.buffer.bytes", 1 << 20,
      "fetch.min.bytes", LIVE ? 1 << 20 : 1,
      "fetch.max.wait.ms", LIVE ? 100 : 500);
}
