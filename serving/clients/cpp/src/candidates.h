#ifndef WIDEDEEP_SRC_CANDIDATES_H_
#define WIDEDEEP_SRC_CANDIDATES_H_

#include <optional>
#include <string>
#include <vector>

#include "widedeep/schema.h"
#include "widedeep/value.h"

namespace widedeep::internal {

// A call's Examples for one version.
struct Encoded {
  std::optional<std::string> context;  // if they are candidates, which go to "rank" with it
  std::vector<std::string> examples;
};

// Converts the context once. If `can_rank`, and the candidates agree on the model's context
// features, those are kept apart. Otherwise each Example is whole. Throws RowError.
Encoded EncodeCandidates(const Row& context, const std::vector<Row>& candidates,
                         const std::optional<Schema>& schema, bool can_rank,
                         bool allow_similar_keys);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_CANDIDATES_H_
