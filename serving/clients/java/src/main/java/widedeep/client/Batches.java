package widedeep.client;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import widedeep.client.internal.Wire;

/** Splits a call into requests, and joins their answers. */
final class Batches {
  // Well under the 4 MiB at which gRPC servers and proxies stop by default.
  private static final long REQUEST_BYTES = 2 << 20;

  private Batches() {}

  /** A row above the size limit is sent alone. Each request also holds {@code contextBytes}. */
  static List<List<byte[]>> split(List<byte[]> examples, int mostRows, int contextBytes) {
    List<List<byte[]>> batches = new ArrayList<>();
    List<byte[]> batch = null;
    long size = 0;
    for (byte[] example : examples) {
      if (batch == null || batch.size() == mostRows || size + example.length > REQUEST_BYTES) {
        batch = new ArrayList<>();
        batches.add(batch);
        size = contextBytes;
      }
      batch.add(example);
      size += example.length;
    }
    return batches;
  }

  /** Returns null unless each output has an entry of one shape for each row. */
  static Map<String, Tensor> join(List<Result> parts, List<List<byte[]>> batches) {
    if (parts.size() == 1) {
      return parts.get(0).outputs();
    }
    Map<String, Tensor> outputs = new TreeMap<>();
    for (var first : parts.get(0).outputs().entrySet()) {
      List<Tensor> tensors = new ArrayList<>();
      for (int index = 0; index < parts.size(); index++) {
        Tensor tensor = parts.get(index).outputs().get(first.getKey());
        if (tensor == null || !tensor.hasRowsLike(first.getValue(), batches.get(index).size())) {
          return null;
        }
        tensors.add(tensor);
      }
      outputs.put(first.getKey(), Tensor.concatenate(tensors));
    }
    return Collections.unmodifiableMap(outputs);
  }

  /**
   * The answer to no rows. They are never sent, since TensorFlow Serving's batching holds such a
   * request until another joins it.
   */
  static Result noRows(long version, Wire.SignatureDef signature) {
    Map<String, Tensor> outputs = new TreeMap<>();
    for (var output : signature.getOutputsMap().entrySet()) {
      var message = Wire.TensorProto.newBuilder().setDtypeValue(output.getValue().getDtypeValue());
      var shape = message.getTensorShapeBuilder();
      shape.addDimBuilder().setSize(0);
      output.getValue().getTensorShape().getDimList().stream()
          .skip(1)
          .forEach(dim -> shape.addDimBuilder().setSize(Math.max(dim.getSize(), 0)));
      outputs.put(output.getKey(), new Tensor(message.build()));
    }
    return new Result(version, Collections.unmodifiableMap(outputs), List.of());
  }
}
