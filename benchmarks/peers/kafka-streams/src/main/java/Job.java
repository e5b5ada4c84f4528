import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams with Apache DataSketches: each partition is counted by itself, and merged downstream. */
public class Job {
  public static void main(String[] arguments) {
    String broker = arguments[0], events = arguments[1], id = arguments[2];
    int partitions = Integer.parseInt(arguments[3]);

    var builder = new StreamsBuilder();
    for (String name : new String[] {Merge.LOG, Merge.PROGRESS}) {
      builder.addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(name), Serdes.Long(), Serdes.ByteArray()));
    }
    builder.stream(events, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .process(Count::new)
        .repartition(Repartitioned.with(Serdes.Integer(), Serdes.ByteArray())
            .withNumberOfPartitions(Merge.PARTITIONS)
            .withStreamPartitioner((topic, key, value, count) -> Optional.of(Set.of(key))))
        .process(() -> new Merge(partitions), Merge.LOG, Merge.PROGRESS)
        .to(id + ".results", Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));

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
        "buffered.records.per.partition", 20_000));
    Mode.CONSUMER.forEach((name, value) -> settings.put("main.consumer." + name, value));
    new KafkaStreams(builder.build(), settings).start();
  }
}
