#include "candidates.h"

#include "row_reader.h"
#include "widedeep/error.h"

namespace widedeep::internal {
namespace {

const wire::Feature& FeatureOr(const wire::Example& example, const std::string& name,
                               const wire::Feature& otherwise) {
  auto found = example.features().feature().find(name);
  return found == example.features().feature().end() ? otherwise : found->second;
}

// The value that all rows have for each of `names`, or nothing if they differ.
std::optional<wire::Example> Lift(const std::vector<std::string>& names,
                                  const wire::Example& shared,
                                  const std::vector<wire::Example>& rows) {
  wire::Example lifted;
  for (const std::string& name : names) {
    const wire::Feature& otherwise = FeatureOr(shared, name, wire::Feature::default_instance());
    const wire::Feature& first = FeatureOr(rows[0], name, otherwise);
    std::string bytes = first.SerializeAsString();
    for (const wire::Example& row : rows) {
      const wire::Feature& feature = FeatureOr(row, name, otherwise);
      if (&feature != &first && feature.SerializeAsString() != bytes) return {};
    }
    (*lifted.mutable_features()->mutable_feature())[name] = first;
  }
  return lifted;
}

void RemoveFeatures(const std::vector<std::string>& names, wire::Example& example) {
  for (const std::string& name : names) example.mutable_features()->mutable_feature()->erase(name);
}

}  // namespace

Encoded EncodeCandidates(const Row& context, const std::vector<Row>& candidates,
                         const std::optional<Schema>& schema, bool can_rank,
                         bool allow_similar_keys) {
  RowReader reader(schema, false);
  wire::Example shared = reader.Read(context, RowError::kContext, false);
  std::vector<wire::Example> rows;
  try {
    for (const Row& candidate : candidates) {
      rows.push_back(reader.Read(candidate, rows.size(), shared.features().feature().empty()));
      if (allow_similar_keys) continue;
      reader.RefuseNearMisses(context, RowError::kContext, rows.back(), shared);
      reader.RefuseNearMisses(candidate, rows.size() - 1, rows.back(), shared);
    }
    reader.RequireCandidateFeature(candidates, rows, shared);
  } catch (const RowError& fault) {
    throw fault.InCandidate();
  }
  Encoded encoded;
  if (rows.empty()) return encoded;
  std::vector<std::string> names;
  for (const std::string& name : can_rank ? schema->context : std::vector<std::string>()) {
    names.insert(names.end(), {name, kFractionPrefix + name});
  }
  if (auto lifted = can_rank ? Lift(names, shared, rows) : std::nullopt) {
    encoded.context = Serialize(*std::move(lifted));
    RemoveFeatures(names, shared);
    for (wire::Example& row : rows) RemoveFeatures(names, row);
  }
  for (wire::Example& row : rows) {
    // This keeps the row's own values.
    const auto& copied = shared.features().feature();
    row.mutable_features()->mutable_feature()->insert(copied.begin(), copied.end());
    encoded.examples.push_back(Serialize(std::move(row)));
  }
  return encoded;
}

}  // namespace widedeep::internal
