#include "cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "dates.h"
#include "lists.h"
#include "scanner.h"

namespace widedeep::internal {
namespace {

// Above this, a double no longer tells neighbouring integers apart.
constexpr double kExactFloatLimit = 0x1p53;
constexpr char kTooWide[] = "does not fit in 64 bits";
constexpr char kRowAsItem[] = "is a Row, which cannot be sent as an item";
constexpr char kNotWhole[] =
    "is not a whole number. If it is a quantity, export the model again: older exports take no "
    "fractions.";

template <typename T>
const T* As(const Value& value) {
  return std::get_if<T>(&value.data());
}

template <typename T>
std::string Print(T number) {
  char text[32];
  return std::string(text, std::to_chars(text, text + sizeof text, number).ptr);
}

std::string Show(const Value& value) {
  if (auto* text = As<std::string>(value)) {
    std::size_t size = std::min<std::size_t>(text->size(), 80);
    while (size > 0 && ContinuesCharacter((*text)[size])) --size;
    return '"' + text->substr(0, size) + '"';
  }
  if (auto* number = As<int64_t>(value)) return Print(*number);
  if (auto* number = As<uint64_t>(value)) return Print(*number);
  if (auto* number = As<double>(value)) return Print(*number);
  return As<Value::List>(value) ? "the list" : "the value";
}

// Returns "" for text that means missing.
std::string_view Clean(std::string_view text, const Field& field, const Schema& schema) {
  if (schema.trim) {
    text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
    text = text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
  }
  if (std::count(field.not_missing.begin(), field.not_missing.end(), text)) return text;
  return std::count(schema.missing.begin(), schema.missing.end(), text) ? "" : text;
}

Value::List ItemsOf(const Value& cell) {
  if (cell.row()) throw BadValue(cell, "is a Row, which cannot be sent as a feature");
  if (auto* items = As<Value::List>(cell)) return *items;
  return Value::List(As<std::monostate>(cell) ? 0 : 1, cell);
}

template <typename Integer>
WireValue FromInteger(Integer number, Kind kind) {
  if (kind == Kind::kFloat) return static_cast<double>(number);
  if (kind == Kind::kBytes) return Print(number);
  if (number > INT64_MAX) throw BadValue(number, kTooWide);
  return static_cast<int64_t>(number);
}

WireValue FromNumber(const Value& value, Kind kind) {
  if (auto* flag = As<bool>(value)) {
    if (kind == Kind::kBytes) return std::string(*flag ? "true" : "false");
    return FromInteger<int64_t>(*flag, kind);
  }
  if (auto* number = As<int64_t>(value)) return FromInteger(*number, kind);
  if (auto* number = As<uint64_t>(value)) return FromInteger(*number, kind);
  auto* number = As<double>(value);
  if (!number) {
    const char* name = kind == Kind::kInt64 ? "int64" : kind == Kind::kFloat ? "float" : "bytes";
    throw BadValue(value,
                   std::string("is a time or a list in a list, which cannot be sent as ") + name);
  }
  if (kind == Kind::kFloat) return *number;
  if (std::abs(*number) > kExactFloatLimit) {
    throw BadValue(value,
                   "is a float too large to be an exact integer; give it as integer or text");
  }
  if (*number != std::trunc(*number)) throw BadValue(value, kNotWhole);
  return FromInteger(static_cast<int64_t>(*number), kind);
}

// Exactly `digits` times ten to the `power`, with no zero at either end of the digits.
struct Decimal {
  std::string digits;
  int64_t power = 0;
};

std::optional<Decimal> ReadDecimal(Scanner in, char mark) {
  Decimal number{std::string(in.TakeRun(kDigits))};
  number.power = number.digits.size();
  if (in.Take({&mark, 1})) number.digits += in.TakeRun(kDigits);
  if (number.digits.empty()) return {};
  if (in.Take("e")) {
    bool negative = !in.Take("+") && in.Take("-");
    std::string_view digits = in.TakeRun(kDigits);
    if (digits.empty()) return {};
    int64_t exponent = 0;
    for (char digit : digits) exponent = std::min<int64_t>(exponent * 10 + digit - '0', INT32_MAX);
    number.power += negative ? -exponent : exponent;
  }
  number.digits.erase(number.digits.find_last_not_of('0') + 1);
  number.power =
      number.digits.empty() ? 0 : number.power - static_cast<int64_t>(number.digits.size());
  number.digits.erase(0, number.digits.find_first_not_of('0'));
  return in.rest.empty() ? std::optional(number) : std::nullopt;
}

std::optional<WireValue> FromText(std::string_view text, const Field& field, char mark) {
  Kind kind = field.kind;
  Scanner in{text};
  if (in.Is("true") || in.Is("false")) return FromNumber(in.Is("true"), kind);
  bool negative = !in.Take("+") && in.Take("-");
  if (in.Is("nan")) return {};
  double infinity = negative ? -INFINITY : INFINITY;
  if (in.Is("inf") || in.Is("infinity")) {
    if (kind == Kind::kInt64) throw BadValue(text, kTooWide);
    return infinity;
  }
  std::optional<Decimal> number = ReadDecimal(in, mark);
  if (!number) {
    bool has_point = mark == ',' && text.find('.') != text.npos;
    throw BadValue(text, has_point ? "is not a number with a decimal comma" : "is not a number");
  }
  std::string exact = (negative ? "-0" : "0") + number->digits;
  if (kind == Kind::kFloat || (field.fractions && number->power < 0)) {
    std::string scaled = exact + 'e' + Print(number->power);
    bool large = number->power + static_cast<int64_t>(number->digits.size()) > 0;
    double real = large ? infinity : 0;  // stays if the number is out of range
    std::from_chars(scaled.data(), scaled.data() + scaled.size(), real);
    if (kind == Kind::kFloat || std::abs(real) < kExactFloatLimit) return real;
  }
  if (number->power < 0) throw BadValue(text, kNotWhole);
  exact.append(std::min<int64_t>(number->power, 19), '0');
  int64_t whole = 0;
  if (std::from_chars(exact.data(), exact.data() + exact.size(), whole).ec != std::errc()) {
    throw BadValue(text, kTooWide);
  }
  return whole;
}

std::optional<WireValue> Convert(const Value& item, const Field& field, const Schema& schema) {
  if (item.row()) throw BadValue(item, kRowAsItem);
  if (As<std::monostate>(item)) return {};
  if (auto* count = As<double>(item); count && field.date_format == kEpochFormat) {
    return FromNumber(std::floor(*count), field.kind);
  }
  if (auto* number = As<double>(item); number && field.fractions && std::abs(*number) < 0x1p63) {
    return *number;
  }
  if (auto* time = As<Value::Time>(item); time && field.date) {
    return static_cast<int64_t>(time->time_since_epoch().count());
  }
  if (!As<std::string>(item)) return FromNumber(item, field.kind);
  std::string_view text = Clean(*As<std::string>(item), field, schema);
  if (text.empty() || (field.date && text == "NaT")) return {};
  if (field.kind == Kind::kBytes) return std::string(text);
  if (!field.date) return FromText(text, field, schema.decimal);
  if (std::optional<int64_t> seconds = ParseDate(text, field.date_format)) return *seconds;
  throw BadValue(item, "is not a date like " + (field.date_format.empty()
                                                    ? "2024-01-31 or 2024-01-31T23:59:59Z"
                                                    : field.date_format));
}

// What stands for a missing item whose position matters.
WireValue Gap(Kind kind) {
  if (kind == Kind::kInt64) return INT64_MIN;
  if (kind == Kind::kFloat) return std::nan("");
  return std::string();
}

}  // namespace

BadValue::BadValue(const Value& value, const std::string& reason)
    : std::invalid_argument(Show(value) + " " + reason) {}

std::vector<WireValue> ConvertByField(const Value& cell, const Field& field, const Schema& schema) {
  auto* text = As<std::string>(cell);
  if (text && Clean(*text, field, schema).empty()) return {};
  Value::List items =
      text && field.list ? SplitList(Clean(*text, field, schema), field) : ItemsOf(cell);
  std::size_t length = field.list ? field.length : 1;
  if (length && !items.empty() && items.size() != length) {
    throw BadValue(
        cell, "has " + Print(items.size()) + " values, but the feature takes " + Print(length));
  }
  std::vector<WireValue> values;
  for (const Value& item : items) {
    if (std::optional<WireValue> value = Convert(item, field, schema)) {
      values.push_back(std::move(*value));
    } else if (field.list && field.keep_gaps) {
      values.push_back(Gap(field.kind));
    }
  }
  return values;
}

std::vector<WireValue> ConvertByType(const Value& cell) {
  Value::List items = ItemsOf(cell);
  Kind kind = std::any_of(items.begin(), items.end(), As<double>) ? Kind::kFloat : Kind::kInt64;
  std::vector<WireValue> values;
  for (const Value& item : items) {
    if (item.row()) throw BadValue(item, kRowAsItem);
    if (As<std::monostate>(item)) continue;
    values.push_back(As<std::string>(item) ? *As<std::string>(item) : FromNumber(item, kind));
    if (values.back().index() != values[0].index()) throw BadValue(cell, "mixes text and numbers");
  }
  return values;
}

}  // namespace widedeep::internal
