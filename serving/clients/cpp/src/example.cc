#include "widedeep/example.h"

#include "row_reader.h"

namespace widedeep {

std::vector<std::string> Encode(const std::vector<Row>& rows, const std::optional<Schema>& schema) {
  return internal::RowReader(schema, true).Encode(rows, false);
}

}  // namespace widedeep
