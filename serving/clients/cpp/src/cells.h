#ifndef WIDEDEEP_SRC_CELLS_H_
#define WIDEDEEP_SRC_CELLS_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "widedeep/schema.h"
#include "widedeep/value.h"

namespace widedeep::internal {

// One value as it travels. All those of a cell have the same type, but for a field with
// `fractions`.
using WireValue = std::variant<int64_t, double, std::string>;

struct BadValue : std::invalid_argument {
  BadValue(const Value& value, const std::string& reason);
};

// Both return nothing for a missing cell, and throw BadValue.
std::vector<WireValue> ConvertByField(const Value& cell, const Field& field, const Schema& schema);
std::vector<WireValue> ConvertByType(const Value& cell);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_CELLS_H_
