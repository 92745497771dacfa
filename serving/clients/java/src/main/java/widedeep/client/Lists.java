package widedeep.client;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.protobuf.ByteString;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds the items of a list that is given as text. */
final class Lists {
  // An item between brackets is quoted, or runs to the next comma.
  private static final Pattern ITEM =
      Pattern.compile("(?s)\"(?:[^\"\\\\]++|\\\\.)*+\"|'(?:[^'\\\\]++|\\\\.)*+'|[^,\\s][^,]*+");
  // NumPy puts only spaces between numbers.
  private static final Pattern SPACED_NUMBERS = Pattern.compile("(?:[-+.\\d\\seE]++|nan|inf)*+");
  private static final Pattern WORD = Pattern.compile("\\S+");
  private static final Pattern TRAILING_SPACE = Pattern.compile("(?<!\\s)\\s++\\z");
  // Python's escapes and bare double quotes, as JSON spells them.
  private static final Pattern ESCAPE = Pattern.compile("\\\\.|\"");
  private static final Map<String, String> JSON_ESCAPES =
      Map.of("\\'", "'", "\\x", "\\u00", "\"", "\\\"");

  private Lists() {}

  /** The items between the separators, or if that is null, in brackets, as in [1, 2]. */
  static List<ByteString> split(ByteString cell, String separator) {
    // Latin-1 has one character for each byte, so bytes that are not UTF-8 survive.
    String text = cell.toString(ISO_8859_1);
    if (separator != null) {
      String pattern = Pattern.quote(ByteString.copyFromUtf8(separator).toString(ISO_8859_1));
      return Arrays.stream(text.split(pattern, -1)).map(Lists::bytesOf).toList();
    } else if (!text.startsWith("[") || !text.endsWith("]")) {
      return List.of(cell);
    }
    String inner = text.substring(1, text.length() - 1);
    Pattern item = SPACED_NUMBERS.matcher(inner).matches() ? WORD : ITEM;
    return item.matcher(inner).results().map(found -> unquoted(found.group(), cell)).toList();
  }

  private static ByteString unquoted(String item, ByteString cell) {
    int last = item.length() - 1;
    if (last == 0 || "\"'".indexOf(item.charAt(0)) < 0 || item.charAt(last) != item.charAt(0)) {
      return bytesOf(TRAILING_SPACE.matcher(item).replaceFirst(""));
    }
    ByteString inner = bytesOf(item.substring(1, last));
    if (!item.contains("\\")) {
      return inner;
    }
    String json = '"' + ESCAPE.matcher(inner.toStringUtf8()).replaceAll(Lists::asJson) + '"';
    try {
      return ByteString.copyFromUtf8(JsonParser.parseString(json).getAsString());
    } catch (JsonParseException | NumberFormatException unknown) {
      throw new Cells.BadValue(cell, "holds an item with an unknown escape");
    }
  }

  private static String asJson(MatchResult escape) {
    return Matcher.quoteReplacement(JSON_ESCAPES.getOrDefault(escape.group(), escape.group()));
  }

  private static ByteString bytesOf(String latin1) {
    return ByteString.copyFrom(latin1, ISO_8859_1);
  }
}
