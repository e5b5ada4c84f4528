import com.alibaba.fastjson2.JSON;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Map;
import org.apache.datasketches.common.ArrayOfStringsSerDe;
import org.apache.datasketches.frequencies.ErrorType;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.datasketches.memory.Memory;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Merges each minute's sketches, and sends its top 100 once every partition has passed it. */
class Merge extends ContextualProcessor<Long, byte[], Long, byte[]> {
  static final String SKETCHES = "sketches", PROGRESS = "progress";
  static final int MAP_SIZE = 4096;
  static final ArrayOfStringsSerDe STRINGS = new ArrayOfStringsSerDe();

  private final int partitions;
  private KeyValueStore<Long, byte[]> sketches, progress;

  Merge(int partitions) {
    this.partitions = partitions;
  }

  @Override
  public void init(ProcessorContext<Long, byte[]> context) {
    super.init(context);
    sketches = context.getStateStore(SKETCHES);
    progress = context.getStateStore(PROGRESS);
    context.schedule(Instant.EPOCH, Duration.ofSeconds(1), PunctuationType.WALL_CLOCK_TIME, this::closeWindows);
  }

  @Override
  public void process(Record<Long, byte[]> record) {
    if (record.key() < 0) {
      progress.put(record.key(), record.value());
      return;
    }
    byte[] before = sketches.get(record.key());
    sketches.put(record.key(), before == null ? record.value() : load(before).merge(load(record.value())).toByteArray(STRINGS));
  }

  private void closeWindows(long nowMs) {
    long watermarkMs = Long.MAX_VALUE;
    for (long key = -partitions; key < 0; key++) {
      byte[] newest = progress.get(key);
      if (newest == null) return;
      watermarkMs = Math.min(watermarkMs, ByteBuffer.wrap(newest).getLong());
    }
    try (var closed = sketches.range(0L, watermarkMs - 1)) {
      closed.forEachRemaining(window -> {
        publish(window.key, load(window.value), nowMs);
        sketches.delete(window.key);
      });
    }
    context().commit();
  }

  private void publish(long startMs, ItemsSketch<String> sketch, long nowMs) {
    Arrays.stream(sketch.getFrequentItems(ErrorType.NO_FALSE_NEGATIVES)).limit(100).forEach(row -> {
      var result = Map.of("start_ms", startMs, "total", sketch.getStreamLength(),
          "item", row.getItem(), "lower", row.getLowerBound(), "count", row.getUpperBound());
      context().forward(new Record<>(startMs, JSON.toJSONBytes(result), nowMs));
    });
  }

  private static ItemsSketch<String> load(byte[] bytes) {
    return ItemsSketch.getInstance(Memory.wrap(bytes), STRINGS);
  }
}
