import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Adds deltas to sketches that stay on the heap, and publishes their snapshots.
 *
 * <p>Its durable state is the deltas as they came, which a new owner replays. A minute's sketches are serialized only
 * if its deltas have outgrown them.
 */
class Merge extends ContextualProcessor<Integer, byte[], byte[], byte[]> {
  static final String LOG = "log", PROGRESS = "progress";
  // A fetch takes as much from each partition, so in a backlog a single one would fall behind the source's eight.
  static final int PARTITIONS = Mode.GROUPED && !Mode.LIVE ? 4 : 1;
  private static final long LEAST_LOG_BYTES = 4 << 20, LOG_BYTES_PER_GROUP = 256 << 10;

  private final int sourcePartitions;
  private final Minutes minutes = new Minutes(this::publish);
  private final Map<Long, Long> loggedBytes = new HashMap<>(); // by minute, since its sketches were last logged
  private KeyValueStore<Long, byte[]> log, progress;
  private long nextNumber;

  Merge(int sourcePartitions) {
    this.sourcePartitions = sourcePartitions;
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    super.init(context);
    log = context.getStateStore(LOG);
    progress = context.getStateStore(PROGRESS);
    try (var restored = log.all()) {
      restored.forEachRemaining(entry -> {
        add(entry.value);
        nextNumber = Math.max(nextNumber, (entry.key & 0xFFFF_FFFFL) + 1);
      });
    }
    context.schedule(Instant.EPOCH, Duration.ofMillis(Mode.FLUSH_MS), PunctuationType.WALL_CLOCK_TIME, this::flush);
  }

  @Override
  public void process(Record<Integer, byte[]> record) {
    var delta = ByteBuffer.wrap(record.value());
    if (delta.get() == Deltas.PROGRESS) {
      progress.put((long) delta.getInt(Deltas.HEADER_BYTES), record.value());
      return;
    }
    long startMs = delta.getLong();
    add(record.value());
    log.put(keyOf(startMs, nextNumber++), record.value());
    var groups = minutes.groupsOf(startMs);
    if (loggedBytes.get(startMs) > Math.max(LEAST_LOG_BYTES, groups.size() * LOG_BYTES_PER_GROUP)) {
      dropLog(startMs);
      groups.forEach((tenant, group) ->
          log.put(keyOf(startMs, nextNumber++), Deltas.sketch(startMs, tenant, group.sketch())));
    }
  }

  private void add(byte[] bytes) {
    var delta = ByteBuffer.wrap(bytes);
    byte kind = delta.get();
    long startMs = delta.getLong();
    var groups = minutes.groupsOf(startMs);
    loggedBytes.merge(startMs, (long) bytes.length, Long::sum);
    if (kind == Deltas.SKETCH) {
      Minutes.groupOf(groups, Deltas.readText(delta)).merge(Deltas.readSketch(delta));
      return;
    }
    while (delta.hasRemaining()) {
      Group group = Minutes.groupOf(groups, Deltas.readText(delta));
      int length = delta.getShort();
      group.countLater(bytes, delta.position(), length);
      delta.position(delta.position() + length);
    }
  }

  private void flush(long nowMs) {
    long watermarkMs = Long.MAX_VALUE;
    for (long partition = 0; partition < sourcePartitions; partition++) {
      byte[] newest = progress.get(partition);
      watermarkMs = Math.min(watermarkMs, newest == null ? 0 : ByteBuffer.wrap(newest).getLong(1));
    }
    minutes.close(watermarkMs).forEach(this::dropLog);
    if (Mode.PUBLISHES_OPEN) minutes.publishOpen(nowMs);
    context().commit();
  }

  private void dropLog(long startMs) {
    try (var entries = log.range(keyOf(startMs, 0), keyOf(startMs, nextNumber))) {
      entries.forEachRemaining(entry -> log.delete(entry.key));
    }
    loggedBytes.remove(startMs);
  }

  private void publish(byte[] snapshot) {
    context().forward(new Record<byte[], byte[]>(null, snapshot, context().currentSystemTimeMs()));
  }

  private static long keyOf(long startMs, long number) {
    return startMs / Minutes.SIZE_MS << 32 | number;
  }
}
