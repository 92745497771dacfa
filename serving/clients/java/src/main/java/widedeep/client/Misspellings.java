package widedeep.client;

import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** Tells a misspelled feature from a key that means something else. */
final class Misspellings {
  // Rows may bring ever new keys, so these bound what is remembered of them.
  private static final int MOST_NAMES = 4096;
  private static final int LONGEST_NAME = 1000;
  private static final Pattern HUMP = Pattern.compile("([a-z])([A-Z])");
  private static final Pattern WORD = Pattern.compile("[0-9]+|[^0-9 _.-]+");

  private final Collection<String> fields;
  private final Map<String, List<String>> nearByKey = new ConcurrentHashMap<>();

  Misspellings(Collection<String> fields) {
    this.fields = fields;
  }

  /** The fields of which an unknown key may be a misspelling. */
  List<String> namesNear(String key) {
    if (key == null || fields.contains(key) || key.length() > LONGEST_NAME) {
      return List.of();
    }
    if (nearByKey.size() >= MOST_NAMES) {
      nearByKey.clear();
    }
    return nearByKey.computeIfAbsent(
        key, given -> fields.stream().filter(name -> isNearMiss(given, name)).toList());
  }

  /** Whether two names differ only in how their words are joined, or by a slip within words. */
  private static boolean isNearMiss(String key, String name) {
    List<String> given = words(key);
    List<String> wanted = words(name);
    if (String.join("", given).equals(String.join("", wanted))) {
      return !given.isEmpty();
    }
    return given.size() == wanted.size()
        && IntStream.range(0, given.size())
            .allMatch(i -> isSlip(given.get(i), wanted.get(i), given.size() > 1));
  }

  private static List<String> words(String name) {
    String folded = NameMatcher.fold(HUMP.matcher(name).replaceAll("$1_$2"));
    return WORD.matcher(folded).results().map(MatchResult::group).toList();
  }

  /** Numbers, short words and first letters tell names apart: price2, src_ip, height. */
  private static boolean isSlip(String given, String wanted, boolean amongWords) {
    int[] a = given.codePoints().toArray();
    int[] b = wanted.codePoints().toArray();
    int at = Arrays.mismatch(a, b);
    if (at < 0 || '0' <= a[0] && a[0] <= '9') {
      return at < 0;
    } else if (a.length > b.length) {
      return isSlip(wanted, given, amongWords);
    } else if (a.length < b.length) {
      return at > 0 && b.length >= 4 && endAlike(a, at, b, at + 1);
    } else if (endAlike(a, at + 1, b, at + 1)) {
      return at > 0 && b.length >= (amongWords ? 4 : 5);
    }
    boolean isSwap = a[at] == b[at + 1] && a[at + 1] == b[at] && endAlike(a, at + 2, b, at + 2);
    return isSwap && b.length >= (at > 0 ? 3 : 4);
  }

  private static boolean endAlike(int[] a, int fromA, int[] b, int fromB) {
    return Arrays.equals(a, fromA, a.length, b, fromB, b.length);
  }
}
