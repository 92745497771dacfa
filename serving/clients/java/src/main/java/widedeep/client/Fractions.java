package widedeep.client;

import java.util.ArrayList;
import java.util.List;

/** Splits the numbers of a field with {@code fractions} into their whole parts and the rest. */
final class Fractions {
  /** With a field's name, the key of its fractions. */
  static final String PREFIX = "widedeep.fraction/";

  private Fractions() {}

  static List<Object> wholeParts(List<Object> values) {
    return values.stream().<Object>map(value -> ((Number) value).longValue()).toList();
  }

  /** A Double for each value, or none if all are whole. */
  static List<Object> of(List<Object> values) {
    List<Object> fractions = new ArrayList<>();
    values.forEach(value -> fractions.add(value instanceof Double real ? fraction(real) : 0.0));
    return fractions.stream().allMatch(each -> (Double) each == 0) ? List.of() : fractions;
  }

  private static double fraction(double number) {
    double rest = number % 1;
    float fraction = (float) rest;
    // Rounded twice, 1.7 could miss the float of 1.7, and fall into another bin than that does.
    boolean misses = (float) (number - rest + fraction) != (float) number;
    return misses ? Math.nextAfter(fraction, rest) : fraction;
  }
}
