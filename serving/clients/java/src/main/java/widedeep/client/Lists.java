package widedeep.client;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.protobuf.ByteString;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds the items of a list that is given as text. */
final class Lists {
  private static final Pattern PRINTED_LIST =
      Pattern.compile("(?s)\\[(.*)\\]|array\\(\\[(.*)\\](?:,[^\\]]*)?\\)");
  private static final String QUOTED =
      "[bu]?(?:\"(?:[^\"\\\\]++|\\\\.)*+\"|'(?:[^'\\\\]++|\\\\.)*+')";
  // An item between brackets is quoted, or runs to the next comma.
  private static final Pattern ITEM =
      Pattern.compile("(?s)np\\.\\w+\\(" + QUOTED + "\\)|" + QUOTED + "|[^,\\s][^,]*+");
  // NumPy puts only spaces between items.
  private static final Pattern SPACED =
      Pattern.compile("(?s)(?:" + QUOTED + "|\\.\\.\\.,|[-+.\\d\\seE]|nan|inf|True|False|None)*+");
  private static final Pattern WORD = Pattern.compile("(?s)" + QUOTED + "|\\S+");
  private static final Pattern AS_PYTHON_PRINTS = Pattern.compile("['\"]|, ");
  private static final Pattern NUMPY_SCALAR =
      Pattern.compile("(?s)np\\.(?:\\w+\\((.*)\\)|(True|False)_)");
  private static final Pattern IN_QUOTES = Pattern.compile("(?s)[bu]?(?:\"(.*)\"|'(.*)')");
  private static final Pattern TRAILING_SPACE = Pattern.compile("(?<!\\s)\\s++\\z");
  // Python's escapes and bare double quotes, as JSON spells them.
  private static final Pattern ESCAPE = Pattern.compile("\\\\.|\"");
  private static final Map<String, String> JSON_ESCAPES =
      Map.of("\\'", "'", "\\x", "\\u00", "\"", "\\\"");
  private static final String UNKNOWN_ESCAPE = "holds an item with an unknown escape";

  private Lists() {}

  /** The items in brackets, as in [1, 2], or else between the separators. */
  static List<ByteString> split(ByteString cell, Schema.Field field) {
    String separator = field.separator();
    // Latin-1 has one character for each byte, so bytes that are not UTF-8 survive.
    String text = cell.toString(ISO_8859_1);
    String mark =
        separator == null ? null : ByteString.copyFromUtf8(separator).toString(ISO_8859_1);
    String inner = inside(PRINTED_LIST, text);
    boolean separated = inner != null && mark != null && inner.contains(mark);
    // Without unwrap_items, np.str_('a') stays as it is, as the model may have learned it so.
    boolean unwrap = field.unwrapItems() || field.kind() != Schema.Kind.BYTES;
    boolean word = inner != null && mark != null && !unwrap && inner.matches("[^'\",]+");
    if (inner == null || word || separated && inner.contains("]")) { // such as [a]|[b]
      return mark == null ? List.of(cell) : between(text, mark);
    }
    boolean spaced = SPACED.matcher(inner).matches();
    if (!spaced && separated && !AS_PYTHON_PRINTS.matcher(inner).find()) {
      return between(inner, mark);
    }
    List<String> items =
        (spaced ? WORD : ITEM)
            .matcher(inner)
            .results()
            .map(found -> TRAILING_SPACE.matcher(found.group()).replaceFirst(""))
            .toList();
    if (items.size() > 1 && (items.contains("...") || items.contains("...,"))) {
      throw new Cells.BadValue(cell, "is a list that NumPy cut short with '...'");
    }
    return items.stream()
        .map(
            item ->
                unwrap || "\"'".indexOf(item.charAt(0)) >= 0 ? unquoted(item, cell) : bytesOf(item))
        .toList();
  }

  private static List<ByteString> between(String text, String separator) {
    return Arrays.stream(text.split(Pattern.quote(separator), -1)).map(Lists::bytesOf).toList();
  }

  /** The one of the pattern's two groups that matches, or else null. */
  private static String inside(Pattern pattern, String text) {
    Matcher found = pattern.matcher(text);
    return found.matches() ? Objects.requireNonNullElse(found.group(1), found.group(2)) : null;
  }

  private static ByteString unquoted(String given, ByteString cell) {
    String item = Objects.requireNonNullElse(inside(NUMPY_SCALAR, given), given);
    String text = inside(IN_QUOTES, item);
    ByteString inner = bytesOf(text == null ? item : text);
    if (text == null || !text.contains("\\")) {
      return inner;
    } else if (item.startsWith("b") && text.contains("\\x")) { // a byte, and no character
      throw new Cells.BadValue(cell, UNKNOWN_ESCAPE);
    }
    String json = '"' + ESCAPE.matcher(inner.toStringUtf8()).replaceAll(Lists::asJson) + '"';
    try {
      return ByteString.copyFromUtf8(JsonParser.parseString(json).getAsString());
    } catch (JsonParseException | NumberFormatException unknown) {
      throw new Cells.BadValue(cell, UNKNOWN_ESCAPE);
    }
  }

  private static String asJson(MatchResult escape) {
    return Matcher.quoteReplacement(JSON_ESCAPES.getOrDefault(escape.group(), escape.group()));
  }

  private static ByteString bytesOf(String latin1) {
    return ByteString.copyFrom(latin1, ISO_8859_1);
  }
}
