#include "ranking.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>

namespace widedeep::internal {
namespace {

template <typename T>
bool HoldsOnly(const Tensor& sizes, int64_t size) {
  const auto* values = std::get_if<std::vector<T>>(&sizes.values);
  return values && values->size() == 1 && values->front() == size;
}

void AddHeadOutputs(const std::string& prefix, const std::vector<std::string>& classes,
                    Result& result) {
  if (classes.empty()) return;
  const Tensor& logits = result.outputs[prefix + "logits"];
  int64_t width = classes.size();
  if (logits.shape.size() != 2 || logits.shape[1] < 1 || logits.shape[1] > width) {
    throw ServingError("INTERNAL", "The reply does not hold " + prefix + "logits for " +
                                       std::to_string(width) + " classes");
  }
  std::vector<int64_t> best;
  std::vector<int32_t> all_ids;
  std::vector<std::string> names, all_names;
  for (const std::vector<float>& row : logits.Rows<float>()) {
    int64_t id = std::max_element(row.begin(), row.end()) - row.begin();
    best.push_back(row.size() == 1 && width > 1 ? row[0] > 0 : id);
    names.push_back(classes[best.back()]);
    for (int32_t each = 0; each < width; ++each) all_ids.push_back(each);
    all_names.insert(all_names.end(), classes.begin(), classes.end());
  }
  int64_t rows = best.size();
  result.outputs[prefix + "class_ids"] = {{rows, 1}, std::move(best)};
  result.outputs[prefix + "classes"] = {{rows, 1}, std::move(names)};
  result.outputs[prefix + "all_class_ids"] = {{rows, width}, std::move(all_ids)};
  result.outputs[prefix + "all_classes"] = {{rows, width}, std::move(all_names)};
}

}  // namespace

std::string SerializeList(const std::string& context, Batch candidates) {
  google::protobuf::UnknownFieldSet fields;
  for (auto* at = candidates.begin; at != candidates.end; ++at) fields.AddLengthDelimited(1, *at);
  fields.AddLengthDelimited(2, context);
  std::string list;
  fields.SerializeToString(&list);
  return list;
}

Result Unpad(Result reply, int64_t candidates) {
  auto refuse = [&] {
    throw ServingError(
        "INTERNAL", "The reply does not hold a list of " + std::to_string(candidates) + " scores");
  };
  const Tensor& sizes = reply.outputs["sizes"];
  if (!HoldsOnly<int32_t>(sizes, candidates) && !HoldsOnly<int64_t>(sizes, candidates)) refuse();
  reply.outputs.erase("sizes");
  for (auto& [name, tensor] : reply.outputs) {
    // A label with an offset is predicted as double.
    bool is_real = std::holds_alternative<std::vector<float>>(tensor.values) ||
                   std::holds_alternative<std::vector<double>>(tensor.values);
    std::vector<int64_t>& shape = tensor.shape;
    if (!is_real || shape.size() < 2 || shape[0] != 1 || shape[1] < candidates) refuse();
    std::visit([&](auto& all) { all.resize(all.size() / shape[1] * candidates); }, tensor.values);
    shape.erase(shape.begin());
    shape[0] = candidates;
  }
  return reply;
}

void AddClassOutputs(const Schema& schema, Result& result) {
  AddHeadOutputs("", schema.classes, result);
  for (const Label& label : schema.labels) AddHeadOutputs(label.name + '/', label.classes, result);
}

}  // namespace widedeep::internal
