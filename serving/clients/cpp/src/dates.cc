#include "dates.h"

#include <charconv>
#include <string>

#include "scanner.h"

namespace widedeep::internal {
namespace {

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};

struct Moment {
  int year = 1900, month = 1, day = 1, hour = 0, minute = 0, second = 0;
  int offset = 0;  // seconds east of UTC
};

std::optional<int64_t> UtcSeconds(const Moment& at) {
  bool leap = at.year % 4 == 0 && (at.year % 100 != 0 || at.year % 400 == 0);
  const int lengths[] = {31, leap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  if (at.year < 1 || at.month < 1 || at.day < 1 || at.day > lengths[at.month - 1]) return {};
  constexpr int kDaysFromYearOneTo1970 = 719'162;
  int years = at.year - 1;
  int64_t days = years * 365 + years / 4 - years / 100 + years / 400 - kDaysFromYearOneTo1970;
  for (int month = 1; month < at.month; ++month) days += lengths[month - 1];
  return (days + at.day - 1) * 86'400 + at.hour * 3600 + at.minute * 60 + at.second - at.offset;
}

// Takes the most digits that make a number no greater than `largest`.
bool TakeNumber(Scanner& in, std::size_t fewest, std::size_t most, int largest, int& number) {
  std::string_view digits = Scanner{in.rest.substr(0, most)}.TakeRun(kDigits);
  for (; digits.size() >= fewest; digits.remove_suffix(1)) {
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (number <= largest) return in.Take(digits);
  }
  return false;
}

// Takes Z, +02, +0200 or +02:00.
bool TakeZone(Scanner& in, int& offset) {
  int sign = in.Take("+") ? 1 : in.Take("-") ? -1 : 0, hours = 0, minutes = 0;
  if (!sign) return in.Take("Z");
  if (!TakeNumber(in, 2, 2, 23, hours)) return false;
  Scanner rest = in;
  rest.Take(":");
  bool has_minutes = TakeNumber(rest, 2, 2, 59, minutes);
  if (has_minutes) in = rest;
  offset = sign * (hours * 3600 + (has_minutes ? minutes * 60 : 0));
  return true;
}

bool TakeDirective(Scanner& in, char directive, Moment& at, int& clock_hour, bool& afternoon) {
  switch (directive) {
    case 'Y':
      return TakeNumber(in, 4, 4, 9999, at.year);
    case 'y':
      if (!TakeNumber(in, 2, 2, 99, at.year)) return false;
      at.year += at.year < 69 ? 2000 : 1900;
      return true;
    case 'm':
      return TakeNumber(in, 1, 2, 12, at.month);
    case 'd':
      return TakeNumber(in, 1, in.Take(" ") ? 1 : 2, 31, at.day);
    case 'H':
      return TakeNumber(in, 1, 2, 23, at.hour);
    case 'I':
      return TakeNumber(in, 1, 2, 12, clock_hour) && clock_hour > 0;
    case 'M':
      return TakeNumber(in, 1, 2, 59, at.minute);
    case 'S':
      return TakeNumber(in, 1, 2, 59, at.second);
    case 'f': {
      int fraction = 0;
      return TakeNumber(in, 1, 6, 999'999, fraction);
    }
    case 'z':
      return TakeZone(in, at.offset);
    case 'p':
      afternoon = in.Take("pm");
      return afternoon || in.Take("am");
    case 'a':
    case 'A':
      for (std::string_view name :
           {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}) {
        if (in.Take(directive == 'a' ? name.substr(0, 3) : name)) return true;
      }
      return false;
    case 'b':
    case 'B':
      for (at.month = 1; at.month <= 12; ++at.month) {
        std::string_view name = kMonths[at.month - 1];
        if (in.Take(directive == 'b' ? name.substr(0, 3) : name)) return true;
      }
      return false;
    default:
      return directive == '%' && in.Take("%");
  }
}

std::optional<int64_t> ParseByFormat(Scanner in, Scanner format) {
  Moment at;
  int clock_hour = 0;
  bool afternoon = false;
  while (!format.rest.empty()) {
    if (!format.TakeRun(kWhiteSpace).empty()) {
      if (in.TakeRun(kWhiteSpace).empty()) return {};
      continue;
    }
    bool is_directive = format.rest.size() > 1 && format.Take("%");
    if (is_directive ? !TakeDirective(in, format.rest[0], at, clock_hour, afternoon)
                     : !in.Take(format.rest.substr(0, 1))) {
      return {};
    }
    format.rest.remove_prefix(1);
  }
  if (clock_hour) at.hour = clock_hour % 12 + (afternoon ? 12 : 0);
  return in.rest.empty() ? UtcSeconds(at) : std::nullopt;
}

std::optional<int64_t> ParseIso(Scanner in) {
  if (in.rest.find_first_of("tz") != in.rest.npos) return {};  // the scanner would take them
  Moment at;
  auto two = [&](int largest, int& number) { return TakeNumber(in, 2, 2, largest, number); };
  bool valid = TakeNumber(in, 4, 4, 9999, at.year) && in.Take("-") && two(12, at.month) &&
               in.Take("-") && two(31, at.day);
  if (valid && (in.Take("T") || in.Take(" "))) {
    valid = two(23, at.hour) && in.Take(":") && two(59, at.minute);
    if (valid && in.Take(":")) {
      valid = two(59, at.second) && (!in.Take(".") || !in.TakeRun(kDigits).empty());
    }
  }
  valid = valid && (in.rest.empty() || TakeZone(in, at.offset));
  return valid && in.rest.empty() ? UtcSeconds(at) : std::nullopt;
}

std::optional<int64_t> ParseEpochCount(std::string_view text) {
  Scanner in{text};
  bool negative = in.Take("-");
  std::size_t digits = in.TakeRun(kDigits).size();
  std::string_view fraction = in.Take(".") ? in.TakeRun(kDigits) : "";
  int64_t count = 0;
  auto read = std::from_chars(text.data(), text.data() + text.size(), count);
  if (digits > 19 || !in.rest.empty() || read.ec != std::errc() || count == INT64_MIN) return {};
  return count - (negative && fraction.find_first_not_of('0') != fraction.npos);
}

// A program that took 01022024 for a number has dropped its zero, or added .0.
std::optional<int64_t> ParsePadded(Scanner in, std::string_view format) {
  std::size_t width = 0;
  for (Scanner rest{format}; !rest.rest.empty();) {
    std::string_view directive = rest.Take("%") ? rest.TakeRun("YymdHMS") : "";
    if (directive.size() != 1) return {};
    width += directive == "Y" ? 4 : 2;
  }
  std::string digits(in.TakeRun(kDigits));
  if (in.Take(".")) in.TakeRun("0");
  if (digits.empty() || !in.rest.empty()) return {};
  digits.insert(0, width - std::min(width, digits.size()), '0');
  return ParseByFormat({digits}, {format});
}

}  // namespace

std::optional<int64_t> ParseDate(std::string_view text, std::string_view format) {
  auto seconds = format == kEpochFormat ? ParseEpochCount(text) : ParsePadded({text}, format);
  if (!seconds) seconds = ParseByFormat({text}, {format});
  return seconds ? seconds : ParseIso({text});
}

}  // namespace widedeep::internal
