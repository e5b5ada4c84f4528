import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The ceiling: a plain consumer with Job's parser, sketches and snapshots. A crash loses its open minutes. */
public class Loop {
  private final Event event = new Event();
  private final Minutes minutes;
  private final long[] newestMs; // by partition
  private Map<String, Group> groups;
  private long startMs;

  public static void main(String[] arguments) {
    String broker = arguments[0], events = arguments[1], id = arguments[2];
    var settings = new HashMap<>(Mode.CONSUMER);
    settings.putAll(Map.of(
        "bootstrap.servers", broker,
        "group.id", id,
        "auto.offset.reset", "earliest",
        "isolation.level", "read_committed",
        "auto.commit.interval.ms", (int) Mode.FLUSH_MS));
    var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    var producer = new KafkaProducer<>(
        Map.of("bootstrap.servers", broker), new ByteArraySerializer(), new ByteArraySerializer());
    consumer.subscribe(List.of(events));
    var minutes = new Minutes(snapshot -> producer.send(new ProducerRecord<>(id + ".results", snapshot)));
    new Loop(minutes, Integer.parseInt(arguments[3])).run(consumer);
  }

  private Loop(Minutes minutes, int partitions) {
    this.minutes = minutes;
    newestMs = new long[partitions];
  }

  private void run(KafkaConsumer<byte[], byte[]> consumer) {
    for (long flushMs = 0; ; ) {
      for (var record : consumer.poll(Duration.ofMillis(100))) count(record.partition(), record.value());
      long nowMs = System.currentTimeMillis();
      if (nowMs < flushMs) continue;
      flushMs = nowMs - nowMs % Mode.FLUSH_MS + Mode.FLUSH_MS;
      minutes.close(Arrays.stream(newestMs).min().getAsLong());
      if (Mode.PUBLISHES_OPEN) minutes.publishOpen(nowMs);
    }
  }

  private void count(int partition, byte[] value) {
    event.read(value);
    newestMs[partition] = Math.max(newestMs[partition], event.timeMs);
    if (event.minuteMs() != startMs) groups = minutes.groupsOf(startMs = event.minuteMs());
    Group group = Minutes.groupOf(groups, event.tenant);
    if (Mode.GROUPED) {
      byte[] url = event.url.getBytes(UTF_8);
      group.countLater(url, 0, url.length);
    } else {
      group.count(event.url);
    }
  }
}
