#ifndef WIDEDEEP_TENSOR_H_
#define WIDEDEEP_TENSOR_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace widedeep {

// An array of any rank. A scalar has no shape and one value. A string may hold any bytes.
struct Tensor {
  // A tensor of rank 0.
  template <typename T>
  static Tensor Scalar(T value) {
    return {{}, std::vector<T>{std::move(value)}};
  }
  static Tensor Scalar(const char* text) { return Scalar(std::string(text)); }

  // A tensor of rank 1.
  template <typename T>
  static Tensor Vector(std::vector<T> values) {
    return {{static_cast<int64_t>(values.size())}, std::move(values)};
  }

  // The values, row after row. Throws std::invalid_argument if they have another type.
  template <typename T>
  const std::vector<T>& Flat() const {
    if (const auto* typed = std::get_if<std::vector<T>>(&values)) return *typed;
    throw std::invalid_argument("The tensor holds values of another type");
  }

  // One vector for each row, as in result.outputs.at("probabilities").Rows<float>().
  template <typename T>
  std::vector<std::vector<T>> Rows() const {
    const std::vector<T>& flat = Flat<T>();
    std::vector<std::vector<T>> rows(shape.empty() ? 1 : shape[0]);
    auto next = flat.begin();
    for (std::vector<T>& row : rows) {
      row.assign(next, next + flat.size() / rows.size());
      next += row.size();
    }
    return rows;
  }

  std::vector<int64_t> shape;
  std::variant<std::vector<float>, std::vector<double>, std::vector<int32_t>, std::vector<int64_t>,
               std::vector<bool>, std::vector<std::string>>
      values;
};

}  // namespace widedeep

#endif  // WIDEDEEP_TENSOR_H_
