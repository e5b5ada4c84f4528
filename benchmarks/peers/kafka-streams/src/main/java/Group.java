import static org.apache.datasketches.frequencies.ErrorType.NO_FALSE_NEGATIVES;

import com.alibaba.fastjson2.JSON;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.datasketches.frequencies.ItemsSketch;

/** One tenant's sketch of one minute. */
public class Group {
  static final int MAP_SIZE = 4096;
  private static final int K = 100;

  public record Entry(String item, long count, long error, long lower) {}

  /** It has the fields of topstream's snapshot that a subscriber needs. */
  public record Snapshot(
      String ranking, Map<String, String> group, String start, String status, long total, List<Entry> items) {}

  private final ItemsSketch<String> sketch = new ItemsSketch<>(MAP_SIZE);
  // A thousand sketches don't fit in the CPU's cache, so their URLs wait here, and are counted many at a time.
  private final ByteBuffer waiting = ByteBuffer.allocate(Mode.GROUPED ? 1 << 16 : 0);
  private long lastPlaceCount;
  boolean changed;
  long dueMs;

  void count(String url) {
    sketch.update(url);
    changed = true;
  }

  void countLater(byte[] bytes, int offset, int length) {
    if (waiting.remaining() < Short.BYTES + length) countWaiting();
    waiting.putShort((short) length).put(bytes, offset, length);
    changed = true;
  }

  void merge(ItemsSketch<String> other) {
    sketch.merge(other);
    changed = true;
  }

  ItemsSketch<String> sketch() {
    countWaiting();
    return sketch;
  }

  byte[] snapshot(long startMs, String tenant, String status) {
    // Counts only rise, so nothing below the last snapshot's last place needs to be sorted.
    var rows = sketch().getFrequentItems(lastPlaceCount, NO_FALSE_NEGATIVES);
    if (rows.length < K) rows = sketch.getFrequentItems(NO_FALSE_NEGATIVES);
    lastPlaceCount = rows.length < K ? 0 : rows[K - 1].getUpperBound();
    changed = false;
    List<Entry> items = Arrays.stream(rows).limit(K).map(Group::entry).toList();
    Map<String, String> group = Mode.GROUPED ? Map.of("tenant", tenant) : Map.of();
    String start = Instant.ofEpochMilli(startMs).toString();
    return JSON.toJSONBytes(new Snapshot("top-0", group, start, status, sketch.getStreamLength(), items));
  }

  private static Entry entry(ItemsSketch.Row<String> row) {
    return new Entry(row.getItem(), row.getUpperBound(), row.getUpperBound() - row.getLowerBound(), row.getLowerBound());
  }

  private void countWaiting() {
    for (waiting.flip(); waiting.hasRemaining(); ) sketch.update(Deltas.readText(waiting));
    waiting.clear();
  }
}
