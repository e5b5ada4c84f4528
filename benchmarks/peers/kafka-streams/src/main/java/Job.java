import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams with Apache DataSketches: a sketch per partition and minute, flushed each second, merged downstream. */
public class Job {
  public static void main(String[] arguments) {
    String broker = arguments[0], events = arguments[1], id = arguments[2];
    int partitions = Integer.parseInt(arguments[3]);

    var builder = new StreamsBuilder();
    for (String name : new String[] {Merge.SKETCHES, Merge.PROGRESS}) {
      builder.addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(name), Serdes.Long(), Serdes.ByteArray()));
    }
    builder.stream(events, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .process(Count::new)
        .repartition(Repartitioned.with(Serdes.Long(), Serdes.ByteArray()).withNumberOfPartitions(1))
        .process(() -> new Merge(partitions), Merge.SKETCHES, Merge.PROGRESS)
        .to(id + ".results", Produced.with(Serdes.Long(), Serdes.ByteArray()));

    var settings = new Properties();
    settings.putAll(Map.of(
        "application.id", id,
        "bootstrap.servers", broker,
        "state.dir", Path.of("state").toAbsolutePath().toString(),
        "processing.guarantee", "exactly_once_v2",
        // Count asks for each commit, right after its flush. One by the clock would cover events still in a sketch.
        "commit.interval.ms", 900_000,
        "producer.transaction.timeout.ms", 900_000,
        "max.task.idle.ms", -1,
        "consumer.max.poll.records", 10_000,
        "buffered.records.per.partition", 20_000,
        "consumer.receive.buffer.bytes", 1 << 20));
    new KafkaStreams(builder.build(), settings).start();
  }
}
