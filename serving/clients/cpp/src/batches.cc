#include "batches.h"

#include <algorithm>

#include "tensor_wire.h"

namespace widedeep::internal {
namespace {

// Well under the 4 MiB at which gRPC servers and proxies stop by default.
constexpr std::size_t kRequestBytes = 2 << 20;

bool HasRowsLike(const Tensor& tensor, const Tensor& other, const Batch& batch) {
  std::vector<int64_t> wanted = other.shape;
  if (wanted.empty()) return false;
  wanted[0] = batch.end - batch.begin;
  return tensor.shape == wanted && tensor.values.index() == other.values.index();
}

}  // namespace

std::vector<Batch> Split(const std::vector<std::string>& examples, std::size_t most_rows,
                         std::size_t context_bytes) {
  std::vector<Batch> batches;
  std::size_t rows = 0, size = 0;
  for (const std::string& example : examples) {
    if (batches.empty() || rows == most_rows || size + example.size() > kRequestBytes) {
      batches.push_back({&example, &example});
      rows = 0;
      size = context_bytes;
    }
    ++batches.back().end;
    ++rows;
    size += example.size();
  }
  return batches;
}

std::optional<Result> Join(std::vector<Result> parts, const std::vector<Batch>& batches) {
  Result joined = std::move(parts[0]);
  if (parts.size() == 1) return joined;
  for (auto& [name, tensor] : joined.outputs) {
    if (!HasRowsLike(tensor, tensor, batches[0])) return {};
    for (std::size_t index = 1; index < parts.size(); ++index) {
      const Tensor& next = parts[index].outputs[name];
      if (!HasRowsLike(next, tensor, batches[index])) return {};
      tensor.shape[0] += next.shape[0];
      auto append = [&next](auto& values) {
        const auto& more = std::get<std::decay_t<decltype(values)>>(next.values);
        values.insert(values.end(), more.begin(), more.end());
      };
      std::visit(append, tensor.values);
    }
  }
  return joined;
}

Result NoRows(int64_t version, const wire::SignatureDef& signature) {
  Result result;
  result.version = version;
  for (const auto& [name, info] : signature.outputs()) {
    wire::TensorProto message;
    message.set_dtype(info.dtype());
    wire::TensorShapeProto& shape = *message.mutable_tensor_shape();
    shape.add_dim()->set_size(0);
    for (int at = 1; at < info.tensor_shape().dim_size(); ++at) {
      shape.add_dim()->set_size(std::max<int64_t>(info.tensor_shape().dim(at).size(), 0));
    }
    result.outputs[name] = FromWire(name, message);
  }
  return result;
}

}  // namespace widedeep::internal
