#ifndef WIDEDEEP_SRC_DATES_H_
#define WIDEDEEP_SRC_DATES_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace widedeep::internal {

// The format of a count from 1970, whose unit the model tells by its size.
inline constexpr std::string_view kEpochFormat = "%s";

// Reads text by a strptime format, which may be empty, or else as ISO 8601. Returns UTC seconds.
std::optional<int64_t> ParseDate(std::string_view text, std::string_view format);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_DATES_H_
