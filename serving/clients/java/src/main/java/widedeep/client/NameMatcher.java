package widedeep.client;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import widedeep.client.Schema.Field;

/** Reads {"User": {"age": 3}} as {"user.age": 3}, as the table readers do. */
final class NameMatcher {
  private final Set<String> exact = new HashSet<>();
  // By folded name: the fields so named, and the fields inside an object so named.
  private final Map<String, List<String>> alike = new HashMap<>();
  private final Map<String, List<String>> below = new HashMap<>();

  NameMatcher(List<Field> fields) {
    for (Field field : fields) {
      String folded = fold(field.name());
      exact.add(field.name());
      alike.computeIfAbsent(folded, key -> new ArrayList<>()).add(field.name());
      for (int at = folded.indexOf('.'); at >= 0; at = folded.indexOf('.', at + 1)) {
        below.computeIfAbsent(folded.substring(0, at), key -> new ArrayList<>()).add(field.name());
      }
    }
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

  private void flatten(Map<?, ?> object, String prefix, Map<String, Object> flat) {
    object.forEach(
        (key, cell) -> {
          String path = prefix + key;
          flat.putIfAbsent(path, cell);
          List<String> inside = below.isEmpty() ? null : below.get(fold(path));
          if (inside != null && Cells.plain(cell) instanceof Map<?, ?> inner) {
            flatten(inner, path + ".", flat);
          } else if (inside != null && Cells.plain(cell) == null) {
            // Everything in an absent object is missing, and the row is still one of features.
            inside.forEach(name -> flat.putIfAbsent(name, null));
          }
        });
  }

  private static String fold(String name) {
    return String.valueOf(name).strip().toLowerCase(Locale.ROOT);
  }
}
