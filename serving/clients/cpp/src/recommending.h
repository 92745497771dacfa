#ifndef WIDEDEEP_SRC_RECOMMENDING_H_
#define WIDEDEEP_SRC_RECOMMENDING_H_

#include <optional>
#include <string>

#include "widedeep/client.h"

// The request to the "recommend" signature, and its reply.
namespace widedeep::internal {

inline constexpr char kRecommend[] = "recommend";

// `k` and `exclude` under their keys in an Example. Throws std::invalid_argument.
Row RecommendOptions(int k, const Value& exclude);

// The Example of the context's features and the options. Throws RowError or ServingError.
std::string EncodeUser(const Row& context, const Row& options, const std::optional<Schema>& schema,
                       bool allow_similar_keys);

// Drops the padding. A server that batches may have padded to another caller's k.
Recommendation ReadRecommendation(Result reply);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_RECOMMENDING_H_
