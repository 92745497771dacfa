#ifndef WIDEDEEP_VALUE_H_
#define WIDEDEEP_VALUE_H_

#include <chrono>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace widedeep {

// A raw value: a number, a bool, a string of any bytes, a time, or a list of those.
// It may also be a Row, whose key "age" under "user" is the feature "user.age".
// Value(), nullptr, std::nullopt and NaN are missing.
class Value {
 public:
  using Time = std::chrono::time_point<std::chrono::system_clock, std::chrono::seconds>;
  using List = std::vector<Value>;
  // uint64_t holds only what int64_t cannot.
  using Data =
      std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Time, List>;

  Value() = default;
  Value(std::nullptr_t) {}
  Value(std::nullopt_t) {}
  Value(std::string text) : data_(std::move(text)) {}
  Value(std::string_view text) : data_(std::string(text)) {}
  Value(const char* text) : data_(text ? Data(std::string(text)) : Data()) {}
  Value(char) = delete;  // write "a", or cast to int
  Value(std::initializer_list<Value> items) : data_(List(items)) {}

  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Value(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      data_ = number;
    } else if constexpr (std::is_floating_point_v<T>) {
      if (!std::isnan(number)) data_ = static_cast<double>(number);
    } else if (number > 0 && static_cast<uint64_t>(number) > INT64_MAX) {
      data_ = static_cast<uint64_t>(number);
    } else {
      data_ = static_cast<int64_t>(number);
    }
  }

  template <typename Duration>
  Value(std::chrono::time_point<std::chrono::system_clock, Duration> time)
      : data_(std::chrono::floor<std::chrono::seconds>(time)) {}

  template <typename T>
  Value(const std::vector<T>& items) : data_(List(items.begin(), items.end())) {}

  template <typename T>
  Value(const std::optional<T>& value) {
    if (value) *this = Value(*value);
  }

  // A template, so that a list in braces is never taken for a Row.
  template <typename T, std::enable_if_t<std::is_same_v<T, Value>, int> = 0>
  Value(std::map<std::string, T> row)
      : row_(std::make_shared<const std::map<std::string, T>>(std::move(row))) {}

  const Data& data() const { return data_; }
  // Null unless this is a Row.
  const std::map<std::string, Value>* row() const { return row_.get(); }

 private:
  Data data_;
  std::shared_ptr<const std::map<std::string, Value>> row_;
};

// Raw values by feature name. An absent key is missing.
using Row = std::map<std::string, Value>;

}  // namespace widedeep

#endif  // WIDEDEEP_VALUE_H_
