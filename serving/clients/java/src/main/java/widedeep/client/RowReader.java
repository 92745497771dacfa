package widedeep.client;

import com.google.protobuf.ByteString;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.function.Supplier;
import widedeep.client.Schema.Field;
import widedeep.client.internal.Wire;

/** Converts the rows of one call. With a null schema, every key is read by its value's type. */
final class RowReader {
  private final Schema schema;
  private final List<Field> fields;
  private final NameMatcher matcher;

  RowReader(Schema schema, boolean forTraining) {
    this(
        schema,
        schema == null ? List.of() : forTraining ? schema.trainingFields() : schema.features());
  }

  RowReader(Schema schema, List<Field> fields) {
    this.schema = schema;
    this.fields = fields;
    matcher = NameMatcher.of(fields);
  }

  /** Returns the fields that the row gives. Those that it gives as missing have no kind. */
  Map<String, Wire.Feature> read(Map<String, ?> given, int index, boolean needsFeature) {
    if (given == null) {
      throw new RowException(index, null, "is null");
    }
    Map<String, ?> row = matcher.cells(given, index);
    Map<String, Wire.Feature> features = new LinkedHashMap<>();
    if (schema == null) {
      row.forEach(
          (name, cell) ->
              features.put(name, feature(values(index, name, () -> Cells.byType(cell)))));
    } else if (needsFeature
        && schema.features().stream().noneMatch(field -> row.containsKey(field.name()))) {
      // It would be scored as if every value were missing.
      throw new RowException(
          index, null, "has none of the model's features; it has " + row.keySet());
    }
    for (Field field : fields) {
      String name = field.name();
      if (row.containsKey(name)) {
        List<Object> values =
            values(index, name, () -> Cells.byField(row.get(name), field, schema));
        features.put(name, feature(field.fractions() ? Fractions.wholeParts(values) : values));
        if (field.fractions()) { // also if there are none, so that it takes none from a context
          features.put(Fractions.PREFIX + name, feature(Fractions.of(values)));
        }
      }
    }
    return features;
  }

  /** Refuses an unknown key that is nearly the name of a feature which the row lacks. */
  void refuseNearMisses(Map<String, ?> given, int index, Predicate<String> isGiven) {
    for (String key : given.keySet()) {
      for (String name : matcher.namesNear(key)) {
        if (!isGiven.test(name)
            && schema.features().stream().anyMatch(field -> field.name().equals(name))
            && !NameMatcher.of(schema.trainingFields()).reads(key)) {
          String reason =
              "has the unknown key \"%s\", and lacks the feature \"%s\". Correct the key. If it"
                  + " means something else, leave it out, or build the client with"
                  + " allowSimilarKeys(true).";
          throw new RowException(index, null, reason.formatted(key, name));
        }
      }
    }
  }

  /**
   * Candidates that give no feature of a candidate would all get one score, so they are refused.
   * Candidates may differ only in the context's features, if none of their keys is unknown.
   */
  void requireCandidateFeature(
      List<? extends Map<String, ?>> given,
      List<Map<String, Wire.Feature>> rows,
      Set<String> inContext) {
    if (schema == null || rows.isEmpty()) {
      return;
    }
    List<String> features = fields.stream().map(Field::name).toList();
    List<String> own = features.stream().filter(name -> !schema.context().contains(name)).toList();
    List<String> wanted = own.isEmpty() ? features : own;
    boolean givesAny = rows.stream().anyMatch(row -> !row.isEmpty());
    if (givesAny
        && (wanted.stream().anyMatch(inContext::contains)
            || rows.stream().anyMatch(row -> wanted.stream().anyMatch(row::containsKey)))) {
      return;
    }
    Set<String> keys = new TreeSet<>();
    given.forEach(row -> row.keySet().forEach(key -> keys.add(String.valueOf(key))));
    if (!givesAny || !keys.stream().allMatch(matcher::reads)) {
      String reason =
          "has no feature of a candidate, nor has any other. They have %s, and the model wants %s.";
      throw new RowException(0, null, reason.formatted(keys, wanted));
    }
  }

  /** The Example of the features that are not missing. */
  static byte[] serialize(Map<String, Wire.Feature> features) {
    Wire.Features.Builder present = Wire.Features.newBuilder();
    features.forEach(
        (name, feature) -> {
          if (feature.getKindCase() != Wire.Feature.KindCase.KIND_NOT_SET) {
            present.putFeature(name, feature);
          }
        });
    return Wire.Example.newBuilder().setFeatures(present).build().toByteArray();
  }

  private static List<Object> values(int row, String name, Supplier<List<Object>> convert) {
    try {
      return convert.get();
    } catch (Cells.BadValue fault) {
      throw new RowException(row, name, fault.getMessage());
    }
  }

  private static Wire.Feature feature(List<Object> values) {
    Wire.Feature.Builder feature = Wire.Feature.newBuilder();
    for (Object value : values) {
      if (value instanceof Long number) {
        feature.getInt64ListBuilder().addValue(number);
      } else if (value instanceof Double number) {
        feature.getFloatListBuilder().addValue(number.floatValue());
      } else {
        feature.getBytesListBuilder().addValue((ByteString) value);
      }
    }
    return feature.build();
  }
}
