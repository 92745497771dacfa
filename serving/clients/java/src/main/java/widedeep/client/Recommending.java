package widedeep.client;

import io.grpc.Status;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import widedeep.client.Schema.Field;
import widedeep.client.Schema.Kind;

/** The request to the {@code recommend} signature, and its reply. */
record Recommending(
    Map<String, ?> context, int k, Collection<?> exclude, boolean allowSimilarKeys) {
  static final String SIGNATURE = "recommend";
  private static final String K_KEY = "widedeep/k";
  private static final String EXCLUDE_KEY = "widedeep/exclude";
  private static final int MAX_K = 1000;
  private static final int MAX_EXCLUDED = 100_000;

  Recommending {
    if (k < 1 || k > MAX_K) {
      throw new IllegalArgumentException("k must be from 1 to " + MAX_K + ". Received " + k);
    }
    if (exclude.size() > MAX_EXCLUDED) {
      throw new IllegalArgumentException(
          "exclude may hold " + MAX_EXCLUDED + " items. Received " + exclude.size());
    }
  }

  /** The Example of the context's features, k and the ids to exclude. */
  byte[] encode(Schema schema) {
    if (schema == null || schema.recommender() == null) {
      throw Status.FAILED_PRECONDITION
          .withDescription(
              "The model has no catalogue to recommend from. Train it with --events, or score your"
                  + " own candidates with rank.")
          .asRuntimeException();
    }
    List<Field> inContext = new ArrayList<>();
    List<Field> optionFields = new ArrayList<>(List.of(listField(K_KEY, Kind.INT64, null)));
    for (Field field : schema.features()) {
      if (schema.context().contains(field.name())) {
        inContext.add(field);
      } else if (field.name().equals(schema.recommender().item())) {
        optionFields.add(listField(EXCLUDE_KEY, field.kind(), field.notMissing()));
      }
    }
    RowReader reader = new RowReader(schema, inContext);
    var features = reader.read(context, RowException.CONTEXT, false);
    if (!allowSimilarKeys) {
      reader.refuseNearMisses(context, RowException.CONTEXT, features::containsKey);
    }
    String history = schema.recommender().history();
    // The model does not look users up, so without a history all would get the popular items.
    if (!features.containsKey(history)) {
      String reason =
          "has no \"%s\". Send the ids of the user's items under that key, oldest first, or an"
              + " empty list for a new user.";
      throw new RowException(RowException.CONTEXT, null, reason.formatted(history));
    }
    Map<String, ?> options = Map.of(K_KEY, k, EXCLUDE_KEY, exclude);
    features.putAll(new RowReader(schema, optionFields).read(options, RowException.CONTEXT, false));
    return RowReader.serialize(features);
  }

  /** Drops the padding. A server that batches may have padded to another caller's k. */
  static Recommendation readReply(Result reply) {
    int[] sizes = output(reply, "sizes", Tensor.of(new int[0])).ints();
    List<String> items = output(reply, "items", Tensor.of(new String[0])).strings();
    float[] scores = output(reply, "scores", Tensor.of(new float[0])).floats();
    if (sizes.length != 1 || sizes[0] < 0 || sizes[0] > Math.min(items.size(), scores.length)) {
      throw Status.INTERNAL
          .withDescription("The reply does not hold one list of items and their scores")
          .asRuntimeException();
    }
    return new Recommendation(
        reply.version(),
        List.copyOf(items.subList(0, sizes[0])),
        IntStream.range(0, sizes[0]).mapToObj(at -> scores[at]).toList());
  }

  /** Returns {@code empty} unless the reply has an output of that name and type. */
  private static Tensor output(Result reply, String name, Tensor empty) {
    Tensor found = reply.outputs().getOrDefault(name, empty);
    return found.type() == empty.type() ? found : empty;
  }

  private static Field listField(String name, Kind kind, List<String> notMissing) {
    return new Field(name, kind, true, null, null, false, false, null, false, false, notMissing);
  }
}
