package widedeep.client;

import java.util.LinkedHashMap;

/**
 * A map that is built by chaining: {@code new Row().with("age", 39).with("city", null)}.
 *
 * <p>The values of any row are strings, {@code byte[]}, booleans, numbers, enums, UUIDs, dates and
 * times, or collections, arrays or Optionals of those. An absent key, null and NaN are missing. The
 * feature {@code user.age} may also be the key {@code age} of a map under {@code user}.
 */
public final class Row extends LinkedHashMap<String, Object> {
  private static final long serialVersionUID = 1;

  /** Sets a feature and returns this row. */
  public Row with(String feature, Object value) {
    put(feature, value);
    return this;
  }
}
