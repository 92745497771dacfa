package widedeep.client;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Stream;
import widedeep.client.internal.Wire;

/**
 * A call's Examples for one version.
 *
 * @param context null, unless the Examples are candidates that go to {@code rank} with it
 */
record Encoded(byte[] context, List<byte[]> examples) {
  /**
   * Converts the context once. If {@code canRank}, and the candidates agree on the model's context
   * features, those are kept apart. Otherwise each Example is whole.
   */
  static Encoded ofCandidates(
      Map<String, ?> context,
      List<? extends Map<String, ?>> candidates,
      Schema schema,
      boolean canRank,
      boolean allowSimilarKeys) {
    RowReader reader = new RowReader(schema, false);
    Map<String, Wire.Feature> shared = reader.read(context, RowException.CONTEXT, false);
    List<Map<String, Wire.Feature>> rows = new ArrayList<>();
    try {
      for (Map<String, ?> candidate : candidates) {
        Map<String, Wire.Feature> own = reader.read(candidate, rows.size(), shared.isEmpty());
        if (!allowSimilarKeys) {
          Predicate<String> isGiven = name -> own.containsKey(name) || shared.containsKey(name);
          reader.refuseNearMisses(context, RowException.CONTEXT, isGiven);
          reader.refuseNearMisses(candidate, rows.size(), isGiven);
        }
        rows.add(own);
      }
      reader.requireCandidateFeature(candidates, rows, shared.keySet());
    } catch (RowException fault) {
      throw fault.inCandidate();
    }
    if (rows.isEmpty()) {
      return new Encoded(null, List.of());
    }
    Map<String, Wire.Feature> lifted = canRank ? lift(schema.context(), shared, rows) : null;
    if (lifted != null) {
      shared.keySet().removeAll(lifted.keySet());
      rows.forEach(row -> row.keySet().removeAll(lifted.keySet()));
    }
    rows.forEach(row -> shared.forEach(row::putIfAbsent));
    return new Encoded(
        lifted == null ? null : RowReader.serialize(lifted),
        rows.stream().map(RowReader::serialize).toList());
  }

  /** The Examples, each with the context. Serialized Examples merge when they are joined. */
  List<byte[]> whole() {
    if (context == null) {
      return examples;
    }
    List<byte[]> joined = new ArrayList<>();
    for (byte[] own : examples) {
      byte[] both = Arrays.copyOf(context, context.length + own.length);
      System.arraycopy(own, 0, both, context.length, own.length);
      joined.add(both);
    }
    return joined;
  }

  /** Returns the value that all rows have for each of the names, or null if they differ. */
  private static Map<String, Wire.Feature> lift(
      List<String> names, Map<String, Wire.Feature> shared, List<Map<String, Wire.Feature>> rows) {
    Map<String, Wire.Feature> lifted = new LinkedHashMap<>();
    for (String name : names.stream().flatMap(n -> Stream.of(n, Fractions.PREFIX + n)).toList()) {
      Wire.Feature otherwise = shared.getOrDefault(name, Wire.Feature.getDefaultInstance());
      Wire.Feature first = rows.get(0).getOrDefault(name, otherwise);
      if (!rows.stream().allMatch(row -> row.getOrDefault(name, otherwise).equals(first))) {
        return null;
      }
      lifted.put(name, first);
    }
    return lifted;
  }
}
