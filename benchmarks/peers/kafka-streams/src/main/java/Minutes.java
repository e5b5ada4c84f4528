import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;

/** The groups of each open minute, on the heap. It publishes their snapshots about as often as topstream does. */
class Minutes {
  static final long SIZE_MS = 60_000;
  private static final long GRACE_MS = 5_000, TURN_MS = 20_000;
  private static final int FEW_GROUPS = 100;

  private final TreeMap<Long, Map<String, Group>> open = new TreeMap<>();
  private final Consumer<byte[]> output;

  static {
    // The first snapshot makes fastjson2 generate its writers, which belongs to the start-up.
    Group group = new Group();
    group.count("/");
    group.snapshot(0, "", "open");
  }

  Minutes(Consumer<byte[]> output) {
    this.output = output;
  }

  Map<String, Group> groupsOf(long startMs) {
    return open.computeIfAbsent(startMs, unused -> new HashMap<>());
  }

  static Group groupOf(Map<String, Group> groups, String tenant) {
    Group group = groups.get(tenant);
    if (group == null) {
      groups.put(tenant, group = new Group());
      group.dueMs = System.currentTimeMillis() + ThreadLocalRandom.current().nextLong(TURN_MS);
    }
    return group;
  }

  /** Publishes and forgets the minutes that the watermark has closed, and returns their starts. */
  List<Long> close(long watermarkMs) {
    var closed = open.headMap(watermarkMs - GRACE_MS - SIZE_MS, true);
    closed.forEach((startMs, groups) ->
        groups.forEach((tenant, group) -> output.accept(group.snapshot(startMs, tenant, "closed"))));
    List<Long> starts = List.copyOf(closed.keySet());
    closed.clear();
    return starts;
  }

  /** A few changed groups are published at once. Many take turns. */
  void publishOpen(long nowMs) {
    open.forEach((startMs, groups) -> groups.forEach((tenant, group) -> {
      if (group.changed && (groups.size() <= FEW_GROUPS || group.dueMs <= nowMs)) {
        output.accept(group.snapshot(startMs, tenant, "open"));
        group.dueMs = nowMs + TURN_MS;
      }
    }));
  }
}
