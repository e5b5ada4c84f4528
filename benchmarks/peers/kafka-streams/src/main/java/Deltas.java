import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import org.apache.datasketches.common.ArrayOfStringsSerDe;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.datasketches.memory.Memory;

/** The records that Count sends and Merge logs. Each has a kind, a time, and what its kind says. */
class Deltas {
  static final byte SKETCH = 0; // a minute's start, a tenant and a sketch
  static final byte URLS = 1; // a minute's start, and any number of pairs of a tenant and a URL
  static final byte PROGRESS = 2; // the newest event time of a source partition, and its number
  static final int HEADER_BYTES = Byte.BYTES + Long.BYTES;
  private static final ArrayOfStringsSerDe STRINGS = new ArrayOfStringsSerDe();

  static byte[] sketch(long startMs, String tenant, ItemsSketch<String> sketch) {
    byte[] name = tenant.getBytes(UTF_8), bytes = sketch.toByteArray(STRINGS);
    var delta = ByteBuffer.allocate(HEADER_BYTES + Short.BYTES + name.length + bytes.length);
    return writeText(delta.put(SKETCH).putLong(startMs), name).put(bytes).array();
  }

  static byte[] progress(long newestMs, int partition) {
    return ByteBuffer.allocate(HEADER_BYTES + Integer.BYTES).put(PROGRESS).putLong(newestMs).putInt(partition).array();
  }

  static ItemsSketch<String> readSketch(ByteBuffer delta) {
    return ItemsSketch.getInstance(Memory.wrap(delta.array()).region(delta.position(), delta.remaining()), STRINGS);
  }

  static ByteBuffer writeText(ByteBuffer buffer, byte[] text) {
    return buffer.putShort((short) text.length).put(text);
  }

  static String readText(ByteBuffer buffer) {
    int length = buffer.getShort(), offset = buffer.position();
    buffer.position(offset + length);
    return new String(buffer.array(), offset, length, UTF_8);
  }
}
