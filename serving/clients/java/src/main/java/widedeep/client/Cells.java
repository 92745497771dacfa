package widedeep.client;

import com.google.protobuf.ByteString;
import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import widedeep.client.Schema.Field;
import widedeep.client.Schema.Kind;

/** Converts a row's cell to a list of Long, of Double or of ByteString. */
final class Cells {
  // Above this, a double no longer tells neighbouring integers apart.
  private static final double EXACT_FLOAT_LIMIT = 0x1p53;
  private static final String WHITE_SPACE = " \t\n\u000b\f\r";
  private static final Pattern DECIMAL =
      Pattern.compile("[+-]?(?:\\d++\\.?\\d*+|\\.\\d++)(?:[eE][+-]?\\d++)?");
  private static final Pattern SPECIAL = Pattern.compile("[+-]?(?:inf|infinity|nan)");
  private static final String NOT_WHOLE =
      "is not a whole number. If it is a quantity, export the model again: older exports take no"
          + " fractions.";
  // What stands for a missing item whose position matters.
  private static final Map<Kind, Object> GAPS =
      Map.of(Kind.INT64, Long.MIN_VALUE, Kind.FLOAT, Double.NaN, Kind.BYTES, ByteString.EMPTY);

  static final class BadValue extends RuntimeException {
    private static final long serialVersionUID = 1;

    BadValue(Object value, String reason) {
      super(
          value instanceof ByteString text
              ? "\"%.80s\" %s".formatted(text.toStringUtf8(), reason)
              : "%.80s %s".formatted(value, reason));
    }
  }

  private Cells() {}

  static List<Object> byField(Object cell, Field field, Schema schema) {
    Object value = plain(cell);
    List<?> items;
    if (value instanceof ByteString text) {
      value = text = clean(text, field, schema);
      items = text != null && field.list() ? Lists.split(text, field) : itemsOf(text);
    } else {
      items = itemsOf(value);
    }
    int length = field.list() ? Objects.requireNonNullElse(field.length(), items.size()) : 1;
    if (!items.isEmpty() && items.size() != length) {
      throw new BadValue(value, "has " + items.size() + " values, but the feature takes " + length);
    }
    List<Object> values = new ArrayList<>();
    for (Object item : items) {
      Object converted = convert(plain(item), field, schema);
      if (converted != null || field.list() && field.keepGaps()) {
        values.add(converted == null ? GAPS.get(field.kind()) : converted);
      }
    }
    return values;
  }

  /** For a model with no schema. One float makes a whole list float. */
  static List<Object> byType(Object cell) {
    List<Object> values =
        itemsOf(plain(cell)).stream().map(Cells::plain).filter(Objects::nonNull).toList();
    if (values.stream().allMatch(ByteString.class::isInstance)) {
      return values;
    } else if (values.stream().anyMatch(ByteString.class::isInstance)) {
      throw new BadValue(plain(cell), "mixes text and numbers");
    }
    boolean floats = values.stream().anyMatch(v -> v instanceof Double || v instanceof BigDecimal);
    return values.stream().map(v -> fromNumber(v, floats ? Kind.FLOAT : Kind.INT64)).toList();
  }

  /** Leaves one type for each sort of value: null, ByteString, Long, Double, List and so on. */
  static Object plain(Object value) {
    if (value instanceof Optional<?> optional) {
      return plain(optional.orElse(null));
    } else if (value instanceof CharSequence
        || value instanceof Character
        || value instanceof UUID) {
      return ByteString.copyFromUtf8(value.toString());
    } else if (value instanceof Enum<?> constant) {
      return ByteString.copyFromUtf8(constant.name());
    } else if (value instanceof byte[] bytes) {
      return ByteString.copyFrom(bytes);
    } else if (value instanceof Integer || value instanceof Short || value instanceof Byte) {
      return ((Number) value).longValue();
    } else if (value instanceof Float || value instanceof Double) {
      double number = ((Number) value).doubleValue();
      return Double.isNaN(number) ? null : number;
    } else if (value instanceof Collection<?> items) {
      return new ArrayList<>(items);
    } else if (value != null && value.getClass().isArray()) {
      return IntStream.range(0, Array.getLength(value)).mapToObj(i -> Array.get(value, i)).toList();
    }
    return value;
  }

  private static List<?> itemsOf(Object value) {
    return value == null ? List.of() : value instanceof List<?> items ? items : List.of(value);
  }

  /** Returns null for text that means missing. */
  private static ByteString clean(ByteString text, Field field, Schema schema) {
    int start = 0;
    int end = text.size();
    while (schema.trim() && start < end && WHITE_SPACE.indexOf(text.byteAt(start)) >= 0) {
      start++;
    }
    while (schema.trim() && start < end && WHITE_SPACE.indexOf(text.byteAt(end - 1)) >= 0) {
      end--;
    }
    ByteString kept = text.substring(start, end);
    boolean marked = kept.isValidUtf8() && schema.missing().contains(kept.toStringUtf8());
    marked = marked && !field.notMissing().contains(kept.toStringUtf8());
    return kept.isEmpty() || marked ? null : kept;
  }

  private static Object convert(Object value, Field field, Schema schema) {
    if (value instanceof ByteString raw) {
      ByteString text = clean(raw, field, schema);
      if (text == null || field.kind() == Kind.BYTES) {
        return text;
      }
      if (field.date()) {
        return Dates.parse(text, field.dateFormat());
      }
      return fromText(text, field, schema);
    }
    if (Dates.EPOCH_FORMAT.equals(field.dateFormat())) {
      value = value instanceof Double count ? (Object) Math.floor(count) : value;
      value = value instanceof BigDecimal count ? count.setScale(0, RoundingMode.FLOOR) : value;
    }
    if (field.fractions() && value instanceof Double number && Math.abs(number) < 0x1p63) {
      return number;
    } else if (field.fractions() && value instanceof BigDecimal number && hasFraction(number)) {
      return number.doubleValue();
    }
    Long seconds = field.date() ? Dates.seconds(value) : null;
    return seconds != null ? seconds : value == null ? null : fromNumber(value, field.kind());
  }

  private static Object fromText(ByteString given, Field field, Schema schema) {
    String text = given.toStringUtf8().toLowerCase(Locale.ROOT);
    if (text.equals("true") || text.equals("false")) {
      return fromNumber(text.equals("true"), field.kind());
    }
    if (",".equals(schema.decimal())) {
      if (text.contains(".")) {
        throw new BadValue(given, "is not a number with a decimal comma");
      }
      text = text.replace(',', '.');
    }
    if (SPECIAL.matcher(text).matches()) {
      if (text.endsWith("nan")) {
        return null;
      } else if (field.kind() == Kind.INT64) {
        throw new BadValue(given, "does not fit in 64 bits");
      }
      return text.startsWith("-") ? Double.NEGATIVE_INFINITY : Double.POSITIVE_INFINITY;
    }
    try {
      if (DECIMAL.matcher(text).matches()) {
        if (field.kind() == Kind.FLOAT) {
          return Double.valueOf(text);
        }
        BigDecimal number = new BigDecimal(text);
        return field.fractions() && hasFraction(number)
            ? (Object) number.doubleValue()
            : (Object) toLong(number, given);
      }
    } catch (NumberFormatException hugeExponent) {
      throw new BadValue(given, "does not fit in 64 bits");
    }
    throw new BadValue(given, "is not a number");
  }

  private static Object fromNumber(Object value, Kind kind) {
    if (value instanceof Boolean flag) {
      return kind == Kind.BYTES ? plain(flag.toString()) : fromNumber(flag ? 1L : 0L, kind);
    }
    if (!(value instanceof Number number)) {
      throw new BadValue(
          value, "is a " + value.getClass().getSimpleName() + ", which cannot be sent as " + kind);
    }
    if (kind == Kind.FLOAT) {
      return number.doubleValue();
    } else if (value instanceof Double && Math.abs(number.doubleValue()) > EXACT_FLOAT_LIMIT) {
      throw new BadValue(
          value, "is a float too large to be an exact integer; give it as integer or text");
    } else if (kind == Kind.BYTES && value instanceof BigInteger) {
      return plain(value.toString());
    }
    long whole = value instanceof Long same ? same : toLong(exact(number), value);
    return kind == Kind.BYTES ? plain(Long.toString(whole)) : whole;
  }

  private static boolean hasFraction(BigDecimal number) {
    return number.stripTrailingZeros().scale() > 0
        && Math.abs(number.doubleValue()) < EXACT_FLOAT_LIMIT;
  }

  private static BigDecimal exact(Number number) {
    return number instanceof Double real ? new BigDecimal(real) : new BigDecimal(number.toString());
  }

  private static long toLong(BigDecimal number, Object given) {
    try {
      return number.longValueExact();
    } catch (ArithmeticException inexact) {
      boolean whole = number.stripTrailingZeros().scale() <= 0;
      throw new BadValue(given, whole ? "does not fit in 64 bits" : NOT_WHOLE);
    }
  }
}
