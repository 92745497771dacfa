#include "dates.h"

#include <charconv>

#include "scanner.h"

namespace widedeep::internal {
namespace {

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};

struct Moment {
  int year = 1900, month = 1, day = 1, hour = 0, minute = 0, second = 0;
};

std::optional<int64_t> UtcSeconds(const Moment& at) {
  bool leap = at.year % 4 == 0 && (at.year % 100 != 0 || at.year % 400 == 0);
  const int lengths[] = {31, leap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  if (at.year < 1 || at.month < 1 || at.day < 1 || at.day > lengths[at.month - 1]) return {};
  constexpr int kDaysFromYearOneTo1970 = 719'162;
  int years = at.year - 1;
  int64_t days = years * 365 + years / 4 - years / 100 + years / 400 - kDaysFromYearOneTo1970;
  for (int month = 1; month < at.month; ++month) days += lengths[month - 1];
  return (days + at.day - 1) * 86'400 + at.hour * 3600 + at.minute * 60 + at.second;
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
      return TakeNumber(in, 1, 2, 31, at.day);
    case 'H':
      return TakeNumber(in, 1, 2, 23, at.hour);
    case 'I':
      return TakeNumber(in, 1, 2, 12, clock_hour) && clock_hour > 0;
    case 'M':
      return TakeNumber(in, 1, 2, 59, at.minute);
    case 'S':
      return TakeNumber(in, 1, 2, 59, at.second);
    case 'p':
      afternoon = in.Take("pm");
      return afternoon || in.Take("am");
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
  int hours = 0, minutes = 0;
  int sign = in.Take("+") ? 1 : in.Take("-") ? -1 : 0;
  if (sign) {
    valid = valid && two(23, hours);
    if (in.Take(":") || !in.rest.empty()) valid = valid && two(59, minutes);
  } else {
    in.Take("Z");
  }
  std::optional<int64_t> seconds = valid && in.rest.empty() ? UtcSeconds(at) : std::nullopt;
  if (seconds) *seconds -= sign * (hours * 3600 + minutes * 60);
  return seconds;
}

}  // namespace

std::optional<int64_t> ParseDate(std::string_view text, std::string_view format) {
  std::optional<int64_t> seconds = ParseByFormat({text}, {format});
  return seconds ? seconds : ParseIso({text});
}

}  // namespace widedeep::internal
