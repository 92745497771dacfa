#ifndef WIDEDEEP_SRC_LISTS_H_
#define WIDEDEEP_SRC_LISTS_H_

#include <string_view>

#include "widedeep/value.h"

namespace widedeep::internal {

// The items between a text's separators, or if that is empty, in its brackets, as in [1, 2].
// Throws BadValue.
Value::List SplitList(std::string_view text, std::string_view separator);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_LISTS_H_
