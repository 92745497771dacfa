package widedeep.client;

import java.text.Normalizer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import widedeep.client.Schema.Field;

/** Reads {"User": {"age": 3}} as {"user.age": 3}, as the table readers do. */
final class NameMatcher {
  private static final int MOST_MATCHERS = 256;
  private static final Map<List<String>, NameMatcher> BY_NAMES = new ConcurrentHashMap<>();

  private final Set<String> exact = new LinkedHashSet<>();
  private final Misspellings misspellings = new Misspellings(exact);
  // By folded name: the fields so named, and the fields inside an object so named.
  private final Map<String, List<String>> alike = new HashMap<>();
  private final Map<String, List<String>> below = new HashMap<>();

  private NameMatcher(List<String> names) {
    for (String name : names) {
      String folded = fold(name);
      exact.add(name);
      alike.computeIfAbsent(folded, key -> new ArrayList<>()).add(name);
      for (int at = folded.indexOf('.'); at >= 0; at = folded.indexOf('.', at + 1)) {
        below.computeIfAbsent(folded.substring(0, at), key -> new ArrayList<>()).add(name);
      }
    }
  }

  static NameMatcher of(List<Field> fields) {
    if (BY_NAMES.size() >= MOST_MATCHERS) {
      BY_NAMES.clear();
    }
    return BY_NAMES.computeIfAbsent(fields.stream().map(Field::name).toList(), NameMatcher::new);
  }

  List<String> namesNear(String key) {
    return misspellings.namesNear(key);
  }

  /** Whether a key names a field, or an object that holds one. */
  boolean reads(String key) {
    return alike.containsKey(fold(key)) || below.containsKey(fold(key));
  }

  /** The row with each field under its own name. A key that is spelled exactly wins. */
  Map<String, Object> cells(Map<String, ?> row, int index) {
    Map<String, Object> flat = new LinkedHashMap<>(row);
    flatten(row, "", flat);
    Map<String, Object> found = new HashMap<>();
    flat.forEach(
        (key, cell) -> {
          List<String> names = exact.contains(key) ? null : alike.get(fold(key));
          for (String name : names == null ? List.<String>of() : names) {
            if (found.containsKey(name)) {
              throw new RowException(
                  index, null, "has several keys that spell the feature \"" + name + '"');
            } else if (!flat.containsKey(name)) {
              found.put(name, cell);
            }
          }
        });
    flat.putAll(found);
    return flat;
  }

  /** A key of the object itself wins over the same path inside one of its cells, even if null. */
  private void flatten(Map<?, ?> object, String prefix, Map<String, Object> flat) {
    object.forEach((key, cell) -> putIfNew(flat, prefix + key, cell));
    if (below.isEmpty()) {
      return;
    }
    object.forEach(
        (key, cell) -> {
          List<String> inside = below.get(fold(prefix + key));
          if (inside != null && Cells.plain(cell) instanceof Map<?, ?> inner) {
            flatten(inner, prefix + key + ".", flat);
          } else if (inside != null && Cells.plain(cell) == null) {
            // Everything in an absent object is missing, and the row is still one of features.
            inside.forEach(name -> putIfNew(flat, name, null));
          }
        });
  }

  private static void putIfNew(Map<String, Object> flat, String key, Object cell) {
    if (!flat.containsKey(key)) {
      flat.put(key, cell);
    }
  }

  /** Java has no case folding. The way through upper case joins the sharp s with ss. */
  static String fold(String name) {
    String text = Normalizer.normalize(String.valueOf(name), Normalizer.Form.NFKC).strip();
    // The final sigma is written as any other.
    return text.toUpperCase(Locale.ROOT).toLowerCase(Locale.ROOT).replace('\u03c2', '\u03c3');
  }
}
