#include "recommending.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "row_reader.h"

namespace widedeep::internal {
namespace {

constexpr char kKKey[] = "widedeep/k";
constexpr char kExcludeKey[] = "widedeep/exclude";
constexpr int kMaxK = 1000;
constexpr std::size_t kMaxExcluded = 100'000;

Field ListField(const std::string& name, Kind kind, const std::vector<std::string>& not_missing) {
  Field field;
  field.name = name;
  field.kind = kind;
  field.list = true;
  field.not_missing = not_missing;
  return field;
}

}  // namespace

Row RecommendOptions(int k, const Value& exclude) {
  if (k < 1 || k > kMaxK) {
    throw std::invalid_argument("k must be from 1 to " + std::to_string(kMaxK) + ". Received " +
                                std::to_string(k));
  }
  const auto* ids = std::get_if<Value::List>(&exclude.data());
  if (ids && ids->size() > kMaxExcluded) {
    throw std::invalid_argument("exclude may hold " + std::to_string(kMaxExcluded) +
                                " items. Received " + std::to_string(ids->size()));
  }
  // A lone id goes in a list, so that its text is never split.
  return {{kKKey, k}, {kExcludeKey, ids ? *ids : Value::List(1, exclude)}};
}

std::string EncodeUser(const Row& context, const Row& options, const std::optional<Schema>& schema,
                       bool allow_similar_keys) {
  if (!schema || !schema->recommender) {
    throw ServingError("FAILED_PRECONDITION",
                       "The model has no catalogue to recommend from. Train it with --events, or "
                       "score your own candidates with Rank.");
  }
  std::vector<Field> in_context, option_fields = {ListField(kKKey, Kind::kInt64, {})};
  for (const Field& field : schema->features) {
    if (std::count(schema->context.begin(), schema->context.end(), field.name)) {
      in_context.push_back(field);
    } else if (field.name == schema->recommender->item) {
      option_fields.push_back(ListField(kExcludeKey, field.kind, field.not_missing));
    }
  }
  RowReader reader(schema, std::move(in_context));
  wire::Example example = reader.Read(context, RowError::kContext, false);
  if (!allow_similar_keys) reader.RefuseNearMisses(context, RowError::kContext, example, example);
  const std::string& history = schema->recommender->history;
  // The model does not look users up, so without a history all would get the popular items.
  if (!example.features().feature().count(history)) {
    throw RowError(RowError::kContext, "",
                   "has no \"" + history +
                       "\". Send the ids of the user's items under that key, oldest first, or an "
                       "empty list for a new user.");
  }
  example.MergeFrom(
      RowReader(schema, std::move(option_fields)).Read(options, RowError::kContext, false));
  return Serialize(std::move(example));
}

Recommendation ReadRecommendation(Result reply) {
  auto* sizes = std::get_if<std::vector<int32_t>>(&reply.outputs["sizes"].values);
  auto* items = std::get_if<std::vector<std::string>>(&reply.outputs["items"].values);
  auto* scores = std::get_if<std::vector<float>>(&reply.outputs["scores"].values);
  if (!sizes || !items || !scores || sizes->size() != 1 ||
      static_cast<std::size_t>(sizes->front()) > std::min(items->size(), scores->size())) {
    throw ServingError("INTERNAL", "The reply does not hold one list of items and their scores");
  }
  items->resize(sizes->front());
  scores->resize(sizes->front());
  return {reply.version, std::move(*items), std::move(*scores)};
}

}  // namespace widedeep::internal
