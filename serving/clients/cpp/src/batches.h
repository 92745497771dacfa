#ifndef WIDEDEEP_SRC_BATCHES_H_
#define WIDEDEEP_SRC_BATCHES_H_

#include <optional>
#include <string>
#include <vector>

#include "widedeep/client.h"
#include "widedeep_serving.pb.h"

namespace widedeep::internal {

// The Examples of one request. It points into those of the call.
struct Batch {
  const std::string* begin;
  const std::string* end;
};

// A row above the size limit is sent alone. Each request also holds `context_bytes`.
std::vector<Batch> Split(const std::vector<std::string>& examples, std::size_t most_rows,
                         std::size_t context_bytes);

// Gives nothing unless each output has an entry of one shape for each row.
std::optional<Result> Join(std::vector<Result> parts, const std::vector<Batch>& batches);

// The answer to no rows. They are never sent, since TensorFlow Serving's batching holds such a
// request until another joins it.
Result NoRows(int64_t version, const wire::SignatureDef& signature);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_BATCHES_H_
