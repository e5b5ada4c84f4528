import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;

/**
 * At each flush it sends what its partition has brought, then its progress. The key is Merge's partition.
 *
 * <p>Without groups that is one sketch. With groups, each sketch would hold a few events, so it packs the bare URLs.
 */
class Count extends ContextualProcessor<byte[], byte[], Integer, byte[]> {
  private final Event event = new Event();
  private final ByteBuffer[] packs = new ByteBuffer[Mode.GROUPED ? Merge.PARTITIONS : 0];
  private ItemsSketch<String> sketch;
  private long startMs, newestMs;
  private boolean hasNews;

  @Override
  public void init(ProcessorContext<Integer, byte[]> context) {
    super.init(context);
    Arrays.setAll(packs, unused -> ByteBuffer.allocate(1 << 19).position(Deltas.HEADER_BYTES));
    // Anchored, so that all tasks flush before the commit that they share.
    context.schedule(Instant.EPOCH, Duration.ofMillis(Mode.FLUSH_MS), PunctuationType.WALL_CLOCK_TIME, this::flush);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    event.read(record.value());
    if (event.minuteMs() != startMs) {
      sendDeltas();
      startMs = event.minuteMs();
    }
    newestMs = Math.max(newestMs, event.timeMs);
    hasNews = true;
    if (Mode.GROUPED) {
      int partition = Math.floorMod(event.tenant.hashCode(), Merge.PARTITIONS);
      pack(partition, event.tenant.getBytes(UTF_8), event.url.getBytes(UTF_8));
    } else {
      if (sketch == null) sketch = new ItemsSketch<>(Group.MAP_SIZE);
      sketch.update(event.url);
    }
  }

  private void pack(int partition, byte[] tenant, byte[] url) {
    if (packs[partition].remaining() < 2 * Short.BYTES + tenant.length + url.length) sendPack(partition);
    Deltas.writeText(Deltas.writeText(packs[partition], tenant), url);
  }

  private void flush(long nowMs) {
    if (!hasNews) return;
    hasNews = false;
    sendDeltas();
    for (int partition = 0; partition < Merge.PARTITIONS; partition++) {
      send(partition, Deltas.progress(newestMs, context().taskId().partition()));
    }
    context().commit();
  }

  private void sendDeltas() {
    if (sketch != null) send(0, Deltas.sketch(startMs, "", sketch));
    sketch = null;
    for (int partition = 0; partition < packs.length; partition++) sendPack(partition);
  }

  private void sendPack(int partition) {
    ByteBuffer pack = packs[partition].put(0, Deltas.URLS).putLong(1, startMs);
    if (pack.position() > Deltas.HEADER_BYTES) send(partition, Arrays.copyOf(pack.array(), pack.position()));
    pack.position(Deltas.HEADER_BYTES);
  }

  private void send(int partition, byte[] delta) {
    context().forward(new Record<>(partition, delta, context().currentSystemTimeMs()));
  }
}
