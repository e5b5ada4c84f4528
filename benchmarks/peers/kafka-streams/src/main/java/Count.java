import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.util.Fnv;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;

/** Sends a sketch under its minute, then its newest minute under the key -1 - partition. */
class Count extends ContextualProcessor<byte[], byte[], Long, byte[]> {
  private static final long TS = Fnv.hashCode64("ts"), URL = Fnv.hashCode64("url");

  private final Map<Long, ItemsSketch<String>> sketches = new HashMap<>();
  private ItemsSketch<String> current;
  private long currentMs, newestMs;

  @Override
  public void init(ProcessorContext<Long, byte[]> context) {
    super.init(context);
    // Anchored, so that all tasks flush before the commit that they share.
    context.schedule(Instant.EPOCH, Duration.ofSeconds(1), PunctuationType.WALL_CLOCK_TIME, this::flush);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    long timeMs = -1;
    String url = null;
    try (JSONReader json = JSONReader.of(record.value())) {
      json.nextIfObjectStart();
      while ((timeMs < 0 || url == null) && !json.nextIfObjectEnd()) {
        long name = json.readFieldNameHashCode();
        if (name == TS) timeMs = json.readInt64Value();
        else if (name == URL) url = json.readString();
        else json.skipValue();
      }
    }
    long startMs = timeMs - timeMs % 60_000;
    if (current == null || startMs != currentMs) {
      current = sketches.computeIfAbsent(startMs, unused -> new ItemsSketch<>(Merge.MAP_SIZE));
      currentMs = startMs;
      newestMs = Math.max(newestMs, startMs);
    }
    current.update(url);
  }

  private void flush(long nowMs) {
    if (current == null) return;
    sketches.forEach((startMs, sketch) -> context().forward(new Record<>(startMs, sketch.toByteArray(Merge.STRINGS), nowMs)));
    byte[] progress = ByteBuffer.allocate(8).putLong(newestMs).array();
    context().forward(new Record<>(-1L - context().taskId().partition(), progress, nowMs));
    sketches.clear();
    current = null;
    context().commit();
  }
}
