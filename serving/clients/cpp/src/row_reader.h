#ifndef WIDEDEEP_SRC_ROW_READER_H_
#define WIDEDEEP_SRC_ROW_READER_H_

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "names.h"
#include "widedeep/schema.h"
#include "widedeep/value.h"
#include "widedeep_serving.pb.h"

namespace widedeep::internal {

// Converts the rows of one call. With no schema, every key is read by its value's type.
class RowReader {
 public:
  // `for_training` adds the labels, the weight and the group. `schema` must outlive the reader.
  RowReader(const std::optional<Schema>& schema, bool for_training);

  // Holds the fields that the row gives. Those that it gives as missing have no kind.
  // Throws RowError.
  wire::Example Read(const Row& row, std::size_t index, bool needs_feature);

  // Reads, serializes and warns.
  std::vector<std::string> Encode(const std::vector<Row>& rows);

  // Follows the call's last row.
  void WarnOfMisspellings(const std::vector<Row>& rows) const;

 private:
  const std::optional<Schema>& schema_;
  std::vector<Field> fields_;  // the features come first
  std::shared_ptr<const NameMatcher> matcher_;
  std::set<std::string> absent_;  // the features that no row has given
};

// Leaves out the features that are missing.
std::string Serialize(wire::Example example);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_ROW_READER_H_
