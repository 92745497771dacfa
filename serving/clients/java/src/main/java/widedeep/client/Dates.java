package widedeep.client;

import com.google.protobuf.ByteString;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.Month;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.Date;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.ToIntBiFunction;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Reads dates and times as UTC seconds. With no zone they are in UTC. */
final class Dates {
  // The format of a count from 1970, whose unit the model tells by its size.
  static final String EPOCH_FORMAT = "%s";
  private static final Pattern EPOCH_COUNT = Pattern.compile("-?\\d{1,19}(?:\\.\\d*)?");
  private static final Pattern DIGIT_FORMAT = Pattern.compile("(?:%[YymdHMS])+");
  private static final Pattern DIGITS = Pattern.compile("(\\d+)(?:\\.0*)?");
  private static final String ZONE =
      "Z|(?<sign>[+-])(?<hours>[01]\\d|2[0-3])(?::?(?<minutes>[0-5]\\d))?";
  private static final Pattern ISO =
      Pattern.compile(
          "(?<Y>\\d{4})-(?<m>\\d\\d)-(?<d>\\d\\d)"
              + "(?:[T ](?<H>\\d\\d):(?<M>\\d\\d)(?::(?<S>\\d\\d)(?:\\.\\d+)?)?)?"
              + "(?:"
              + ZONE
              + ")?");
  private static final Map<Character, String> DIRECTIVES =
      Map.ofEntries(
          Map.entry('Y', "\\d{4}"),
          Map.entry('y', "\\d\\d"),
          Map.entry('m', "1[0-2]|0?[1-9]"),
          Map.entry('d', "3[01]|[12]\\d|[0 ]?[1-9]"),
          Map.entry('H', "2[0-3]|[01]?\\d"),
          Map.entry('I', "1[0-2]|0?[1-9]"),
          Map.entry('M', "[0-5]?\\d"),
          Map.entry('S', "[0-5]?\\d"),
          Map.entry('f', "\\d{1,6}"),
          Map.entry('z', ZONE),
          Map.entry('p', "am|pm"),
          Map.entry('a', "mon|tue|wed|thu|fri|sat|sun"),
          Map.entry('A', "(?:mon|tues|wednes|thurs|fri|satur|sun)day"),
          Map.entry('b', monthNames(3)),
          Map.entry('B', monthNames(9)));
  private static final Map<String, Pattern> FORMATS = new ConcurrentHashMap<>();

  private Dates() {}

  /** Returns null if the value is no date or time. */
  static Long seconds(Object value) {
    if (value instanceof Instant instant) {
      return instant.getEpochSecond();
    } else if (value instanceof OffsetDateTime moment) {
      return moment.toEpochSecond();
    } else if (value instanceof ZonedDateTime moment) {
      return moment.toEpochSecond();
    } else if (value instanceof LocalDateTime moment) {
      return moment.toEpochSecond(ZoneOffset.UTC);
    } else if (value instanceof LocalDate day) {
      return seconds(day.atStartOfDay());
    } else if (value != null && value.getClass() == Date.class) {
      // Not its java.sql subclasses, whose meaning depends on the zone of this machine.
      return seconds(((Date) value).toInstant());
    }
    return null;
  }

  /** Reads text by a strptime format, which may be null, or else as ISO 8601. NaT gives null. */
  static Long parse(ByteString given, String format) {
    String text = given.toStringUtf8();
    if (text.equals("NaT")) {
      return null;
    }
    Long seconds = format == null ? null : byFormat(text, format);
    if (seconds == null && (seconds = match(ISO, text)) == null) {
      String like = Objects.requireNonNullElse(format, "2024-01-31 or 2024-01-31T23:59:59Z");
      throw new Cells.BadValue(given, "is not a date like " + like);
    }
    return seconds;
  }

  private static Long byFormat(String text, String format) {
    if (format.equals(EPOCH_FORMAT)) {
      if (!EPOCH_COUNT.matcher(text).matches()) {
        return null;
      }
      BigInteger count = new BigDecimal(text).setScale(0, RoundingMode.FLOOR).toBigInteger();
      return count.bitLength() < Long.SIZE ? count.longValue() : null;
    }
    Pattern pattern = FORMATS.computeIfAbsent(format, Dates::compile);
    Matcher digits = DIGITS.matcher(text);
    if (digits.matches() && DIGIT_FORMAT.matcher(format).matches()) {
      // A program that took 01022024 for a number has dropped its zero, or added .0.
      int zeros = format.replace("%Y", "YYYY").length() - digits.group(1).length();
      Long seconds = match(pattern, "0".repeat(Math.max(zeros, 0)) + digits.group(1));
      if (seconds != null) {
        return seconds;
      }
    }
    return match(pattern, text);
  }

  private static Pattern compile(String format) {
    StringBuilder pattern = new StringBuilder();
    for (Matcher tokens = Pattern.compile("%.|\\s+|.").matcher(format); tokens.find(); ) {
      String token = tokens.group();
      if (token.isBlank()) {
        pattern.append("\\s+");
      } else if (token.length() == 2 && DIRECTIVES.containsKey(token.charAt(1))) {
        pattern.append("(?<" + token.charAt(1) + ">" + DIRECTIVES.get(token.charAt(1)) + ")");
      } else {
        pattern.append(Pattern.quote(token.replace("%%", "%")));
      }
    }
    return Pattern.compile(pattern.toString(), Pattern.CASE_INSENSITIVE);
  }

  private static Long match(Pattern pattern, String text) {
    Matcher parts = pattern.matcher(text);
    if (!parts.matches()) {
      return null;
    }
    ToIntBiFunction<String, Integer> number =
        (name, absent) ->
            group(parts, name) == null ? absent : Integer.parseInt(parts.group(name).strip());
    int shortYear = number.applyAsInt("y", -1);
    int year = number.applyAsInt("Y", shortYear < 0 ? 1900 : 1969 + (shortYear + 31) % 100);
    int month = number.applyAsInt("m", 1);
    for (Month named : Month.values()) {
      if (named.name().equalsIgnoreCase(group(parts, "B"))
          || named.name().substring(0, 3).equalsIgnoreCase(group(parts, "b"))) {
        month = named.getValue();
      }
    }
    int afternoon = "pm".equalsIgnoreCase(group(parts, "p")) ? 12 : 0;
    int offset = number.applyAsInt("hours", 0) * 3600 + number.applyAsInt("minutes", 0) * 60;
    try {
      LocalDateTime moment =
          LocalDateTime.of(
              year,
              month,
              number.applyAsInt("d", 1),
              number.applyAsInt("H", number.applyAsInt("I", 0) % 12 + afternoon),
              number.applyAsInt("M", 0),
              number.applyAsInt("S", 0));
      return year == 0
          ? null
          : seconds(moment) + ("-".equals(group(parts, "sign")) ? offset : -offset);
    } catch (DateTimeException noSuchDay) {
      return null;
    }
  }

  private static String group(Matcher parts, String name) {
    return parts.pattern().pattern().contains("(?<" + name + ">") ? parts.group(name) : null;
  }

  private static String monthNames(int letters) {
    return Arrays.stream(Month.values())
        .map(month -> ("%." + letters + "s").formatted(month.name()))
        .collect(Collectors.joining("|"));
  }
}
