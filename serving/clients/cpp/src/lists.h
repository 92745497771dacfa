#ifndef WIDEDEEP_SRC_LISTS_H_
#define WIDEDEEP_SRC_LISTS_H_

#include <string_view>

#include "widedeep/schema.h"
#include "widedeep/value.h"

namespace widedeep::internal {

// The items in a text's brackets, as in [1, 2], or else between the field's separators.
// Throws BadValue.
Value::List SplitList(std::string_view text, const Field& field);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_LISTS_H_
