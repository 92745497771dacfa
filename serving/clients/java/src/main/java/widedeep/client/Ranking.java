package widedeep.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;

/** The request to the {@code rank} signature, and its reply as {@code predict} would give it. */
final class Ranking {
  static final String SIGNATURE = "rank";

  private Ranking() {}

  /** Writes TensorFlow Serving's ExampleListWithContext. */
  static byte[] serializeList(byte[] context, List<byte[]> candidates) {
    return UnknownFieldSet.newBuilder()
        .addField(1, field(candidates))
        .addField(2, field(List.of(context)))
        .build()
        .toByteArray();
  }

  /** One row a candidate. A server that batches may have padded them to another caller's list. */
  static Result unpad(Result reply, int candidates) {
    Map<String, Tensor> outputs = new TreeMap<>(reply.outputs());
    if (!holdsOnly(outputs.remove("sizes"), candidates)) {
      throw lacks("a list of " + candidates + " scores");
    }
    for (var output : outputs.entrySet()) {
      Tensor padded = output.getValue();
      long[] shape = padded.shape();
      boolean exact = padded.type() == Tensor.Type.DOUBLE; // for a label with an offset
      if (!exact && padded.type() != Tensor.Type.FLOAT
          || shape.length < 2
          || shape[0] != 1
          || shape[1] < candidates) {
        throw lacks("a list of " + candidates + " scores");
      }
      shape[1] = candidates;
      int size = (int) Arrays.stream(shape).reduce(1, (a, b) -> a * b);
      Tensor kept =
          exact
              ? Tensor.of(Arrays.copyOf(padded.doubles(), size))
              : Tensor.of(Arrays.copyOf(padded.floats(), size));
      output.setValue(kept.reshape(Arrays.copyOfRange(shape, 1, shape.length)));
    }
    return new Result(reply.version(), outputs, List.of());
  }

  /**
   * Adds the outputs of {@code predict} that are not floats, by the rules of the export's heads.
   */
  static Map<String, Tensor> withClassOutputs(Map<String, Tensor> scores, Schema schema) {
    Map<String, Tensor> outputs = new TreeMap<>(scores);
    addClassOutputs(outputs, "", schema.classes());
    for (Schema.Label label : schema.labels()) {
      addClassOutputs(outputs, label.name() + "/", label.classes());
    }
    return Collections.unmodifiableMap(outputs);
  }

  private static void addClassOutputs(
      Map<String, Tensor> outputs, String prefix, List<String> classes) {
    if (classes.isEmpty()) {
      return;
    }
    Tensor logits = outputs.get(prefix + "logits");
    long[] shape = logits == null ? new long[0] : logits.shape();
    if (shape.length != 2 || shape[1] > classes.size()) {
      throw lacks(prefix + "logits for " + classes.size() + " classes");
    }
    int[] best = Arrays.stream(logits.floatRows()).mapToInt(Ranking::bestClass).toArray();
    int rows = best.length;
    int width = classes.size();
    int[] all = IntStream.range(0, rows * width).map(at -> at % width).toArray();
    long[] ids = Arrays.stream(best).asLongStream().toArray();
    outputs.put(prefix + "class_ids", Tensor.of(ids).reshape(rows, 1));
    outputs.put(prefix + "classes", names(best, classes).reshape(rows, 1));
    outputs.put(prefix + "all_class_ids", Tensor.of(all).reshape(rows, width));
    outputs.put(prefix + "all_classes", names(all, classes).reshape(rows, width));
  }

  private static int bestClass(float[] logits) {
    if (logits.length == 1) {
      return logits[0] > 0 ? 1 : 0;
    }
    int best = 0;
    for (int id = 1; id < logits.length; id++) {
      best = logits[id] > logits[best] ? id : best;
    }
    return best;
  }

  private static Tensor names(int[] ids, List<String> classes) {
    return Tensor.of(Arrays.stream(ids).mapToObj(classes::get).toArray(String[]::new));
  }

  private static boolean holdsOnly(Tensor sizes, int size) {
    return sizes != null
        && switch (sizes.type()) {
          case INT32 -> Arrays.equals(sizes.ints(), new int[] {size});
          case INT64 -> Arrays.equals(sizes.longs(), new long[] {size});
          default -> false;
        };
  }

  private static UnknownFieldSet.Field field(List<byte[]> messages) {
    UnknownFieldSet.Field.Builder field = UnknownFieldSet.Field.newBuilder();
    messages.forEach(message -> field.addLengthDelimited(ByteString.copyFrom(message)));
    return field.build();
  }

  private static StatusRuntimeException lacks(String what) {
    return Status.INTERNAL.withDescription("The reply does not hold " + what).asRuntimeException();
  }
}
