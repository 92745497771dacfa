#ifndef WIDEDEEP_SRC_ROW_READER_H_
#define WIDEDEEP_SRC_ROW_READER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "names.h"
#include "widedeep/schema.h"
#include "widedeep/value.h"
#include "widedeep_serving.pb.h"

namespace widedeep::internal {

// With a field's name, the key of its fractions.
inline constexpr char kFractionPrefix[] = "widedeep.fraction/";

// Converts the rows of one call. With no schema, every key is read by its value's type.
class RowReader {
 public:
  // `for_training` adds the labels, the weight and the group. `schema` must outlive the reader.
  RowReader(const std::optional<Schema>& schema, bool for_training);
  // Reads only `fields`.
  RowReader(const std::optional<Schema>& schema, std::vector<Field> fields);

  // Holds the fields that the row gives. Those that it gives as missing have no kind.
  // Throws RowError.
  wire::Example Read(const Row& row, std::size_t index, bool needs_feature) const;

  // Reads, checks and serializes.
  std::vector<std::string> Encode(const std::vector<Row>& rows, bool allow_similar_keys) const;

  // Refuses an unknown key that is nearly the name of a feature which both Examples lack.
  void RefuseNearMisses(const Row& row, std::size_t index, const wire::Example& own,
                        const wire::Example& shared) const;

  // Candidates that give no feature of a candidate would all get one score, so they are refused.
  // Candidates may differ only in the context's features, if none of their keys is unknown.
  void RequireCandidateFeature(const std::vector<Row>& given,
                               const std::vector<wire::Example>& rows,
                               const wire::Example& shared) const;

 private:
  const std::optional<Schema>& schema_;
  std::vector<Field> fields_;  // the features come first
  std::shared_ptr<const NameMatcher> matcher_;
};

// Leaves out the features that are missing.
std::string Serialize(wire::Example example);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_ROW_READER_H_
