import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.util.Fnv;

/** The fields of the event that was read last. Reading stops as soon as it has them. */
class Event {
  private static final long TS = Fnv.hashCode64("ts"), URL = Fnv.hashCode64("url"), TENANT = Fnv.hashCode64("tenant");

  long timeMs;
  String url, tenant; // the tenant is empty without groups

  void read(byte[] value) {
    long timeMs = -1;
    String url = null, tenant = Mode.GROUPED ? null : "";
    try (JSONReader json = JSONReader.of(value)) {
      json.nextIfObjectStart();
      while ((timeMs < 0 || url == null || tenant == null) && !json.nextIfObjectEnd()) {
        long name = json.readFieldNameHashCode();
        if (name == TS) timeMs = json.readInt64Value();
        else if (name == URL) url = json.readString();
        else if (Mode.GROUPED && name == TENANT) tenant = json.readString();
        else json.skipValue();
      }
    }
    this.timeMs = timeMs;
    this.url = url;
    this.tenant = tenant;
  }

  long minuteMs() {
    return timeMs - timeMs % Minutes.SIZE_MS;
  }
}
