#ifndef WIDEDEEP_SRC_RANKING_H_
#define WIDEDEEP_SRC_RANKING_H_

#include <string>

#include "batches.h"
#include "widedeep/client.h"

// The request to the "rank" signature, and its reply as "predict" would have given it.
namespace widedeep::internal {

inline constexpr char kRank[] = "rank";

// Writes TensorFlow Serving's ExampleListWithContext.
std::string SerializeList(const std::string& context, Batch candidates);

// One row a candidate. A server that batches may have padded them to another caller's list.
Result Unpad(Result reply, int64_t candidates);

// Adds the outputs of "predict" that are not floats, by the rules of the export's heads.
void AddClassOutputs(const Schema& schema, Result& result);

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_RANKING_H_
