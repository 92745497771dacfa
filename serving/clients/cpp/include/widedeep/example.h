#ifndef WIDEDEEP_EXAMPLE_H_
#define WIDEDEEP_EXAMPLE_H_

#include <optional>
#include <string>
#include <vector>

#include "widedeep/error.h"
#include "widedeep/schema.h"
#include "widedeep/value.h"

namespace widedeep {

// Serializes rows as tf.Examples, by declared type. A row's labels, weight and group are kept, so
// that the Examples can be training data. With no schema every key is encoded, with the kind of its
// value. Throws RowError.
std::vector<std::string> Encode(const std::vector<Row>& rows,
                                const std::optional<Schema>& schema = std::nullopt);

}  // namespace widedeep

#endif  // WIDEDEEP_EXAMPLE_H_
