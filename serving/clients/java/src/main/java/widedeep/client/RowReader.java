package widedeep.client;

import com.google.protobuf.ByteString;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import widedeep.client.Schema.Field;
import widedeep.client.internal.Wire;

/** Converts the rows of one call. With a null schema, every key is read by its value's type. */
final class RowReader {
  private final Schema schema;
  private final List<Field> fields;
  private final NameMatcher matcher;
  private final Set<String> keys = new HashSet<>();
  private final Set<String> absent = new HashSet<>();

  RowReader(Schema schema, boolean forTraining) {
    this.schema = schema;
    fields = schema == null ? List.of() : forTraining ? schema.trainingFields() : schema.features();
    matcher = NameMatcher.of(fields);
    if (schema != null) {
      schema.features().forEach(field -> absent.add(field.name()));
    }
  }

  /** Returns the fields that the row gives. Those that it gives as missing have no kind. */
  Map<String, Wire.Feature> read(Map<String, ?> given, int index, boolean needsFeature) {
    if (given == null) {
      throw new RowException(index, null, "is null");
    }
    Map<String, ?> row = matcher.cells(given, index);
    absent.removeIf(row::containsKey);
    if (!absent.isEmpty()) {
      keys.addAll(given.keySet());
    }
    Map<String, Wire.Feature> features = new LinkedHashMap<>();
    if (schema == null) {
      row.forEach(
          (name, cell) -> features.put(name, feature(index, name, () -> Cells.byType(cell))));
    } else if (needsFeature
        && schema.features().stream().noneMatch(field -> row.containsKey(field.name()))) {
      // It would be scored as if every value were missing.
      throw new RowException(
          index, null, "has none of the model's features; it has " + row.keySet());
    }
    for (Field field : fields) {
      String name = field.name();
      if (row.containsKey(name)) {
        features.put(name, feature(index, name, () -> Cells.byField(row.get(name), field, schema)));
      }
    }
    return features;
  }

  /** Follows the call's last row. */
  void warnOfMisspellings() {
    if (!absent.isEmpty()) {
      matcher.warnOfMisspellings(keys, absent);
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

  private static Wire.Feature feature(int row, String name, Supplier<List<Object>> convert) {
    Wire.Feature.Builder feature = Wire.Feature.newBuilder();
    try {
      for (Object value : convert.get()) {
        if (value instanceof Long number) {
          feature.getInt64ListBuilder().addValue(number);
        } else if (value instanceof Double number) {
          feature.getFloatListBuilder().addValue(number.floatValue());
        } else {
          feature.getBytesListBuilder().addValue((ByteString) value);
        }
      }
    } catch (Cells.BadValue fault) {
      throw new RowException(row, name, fault.getMessage());
    }
    return feature.build();
  }
}
