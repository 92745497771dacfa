package widedeep.client;

import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;

/**
 * A model's answer.
 *
 * @param version the version that computed it
 * @param examples the serialized Examples that were scored, if any; they hold no label
 */
public record Result(long version, Map<String, Tensor> outputs, List<byte[]> examples) {
  /** Returns an output, such as {@code probabilities}. */
  public Tensor output(String name) {
    if (!outputs.containsKey(name)) {
      throw new NoSuchElementException("No output " + name + "; choose from " + outputs.keySet());
    }
    return outputs.get(name);
  }
}
