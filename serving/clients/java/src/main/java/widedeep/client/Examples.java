package widedeep.client;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Serializes rows as tf.Examples. See {@link Row} for the values that a row may hold. */
public final class Examples {
  private Examples() {}

  /**
   * Encodes by declared type. A row's labels, weight and group are kept, so that the Examples can
   * be training data. With a null schema every key is encoded, with the kind of its Java value.
   *
   * @throws RowException if a row does not fit
   */
  public static List<byte[]> encode(List<? extends Map<String, ?>> rows, Schema schema) {
    return encode(rows, schema, true, false);
  }

  static List<byte[]> encode(
      List<? extends Map<String, ?>> rows,
      Schema schema,
      boolean forTraining,
      boolean allowSimilarKeys) {
    RowReader reader = new RowReader(schema, forTraining);
    List<byte[]> examples = new ArrayList<>();
    for (Map<String, ?> row : rows) {
      var features = reader.read(row, examples.size(), true);
      if (!allowSimilarKeys) {
        reader.refuseNearMisses(row, examples.size(), features::containsKey);
      }
      examples.add(RowReader.serialize(features));
    }
    return examples;
  }
}
