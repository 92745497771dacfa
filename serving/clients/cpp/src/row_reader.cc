#include "row_reader.h"

#include <algorithm>
#include <iterator>

#include "cells.h"
#include "widedeep/error.h"

namespace widedeep::internal {
namespace {

// With no `field`, the cell's own type counts.
void AddFeature(std::size_t row, const std::string& name, const Value& cell, const Field* field,
                const std::optional<Schema>& schema, wire::Example& example) {
  std::vector<WireValue> values;
  try {
    values = field ? ConvertByField(cell, *field, *schema) : ConvertByType(cell);
  } catch (const BadValue& fault) {
    throw RowError(row, name, fault.what());
  }
  wire::Feature& feature = (*example.mutable_features()->mutable_feature())[name];
  for (WireValue& value : values) {
    if (auto* whole = std::get_if<int64_t>(&value)) {
      feature.mutable_int64_list()->add_value(*whole);
    } else if (auto* real = std::get_if<double>(&value)) {
      feature.mutable_float_list()->add_value(static_cast<float>(*real));
    } else {
      feature.mutable_bytes_list()->add_value(std::get<std::string>(std::move(value)));
    }
  }
}

void AddTrainingFields(const Schema& schema, std::vector<Field>& fields) {
  for (const std::optional<Field>& field : {schema.label, schema.weight, schema.group}) {
    if (field) fields.push_back(*field);
  }
  for (const Label& label : schema.labels) {
    if (schema.label && label.name == schema.label->name) continue;
    Field& field = fields.emplace_back();
    field.name = label.name;
    field.kind = label.kind;
  }
}

}  // namespace

RowReader::RowReader(const std::optional<Schema>& schema, bool for_training) : schema_(schema) {
  if (schema) fields_ = schema->features;
  for (const Field& field : fields_) absent_.insert(field.name);
  if (schema && for_training) AddTrainingFields(*schema, fields_);
  std::vector<std::string> names;
  for (const Field& field : fields_) names.push_back(field.name);
  matcher_ = NameMatcher::Of(names);
}

wire::Example RowReader::Read(const Row& row, std::size_t index, bool needs_feature) {
  wire::Example example;
  if (!schema_) {
    for (const auto& [name, cell] : row) AddFeature(index, name, cell, nullptr, schema_, example);
    return example;
  }
  Cells cells = matcher_->Match(row, index);
  auto is_given = [&](const Field& field) { return cells.count(field.name) > 0; };
  if (needs_feature && std::none_of(schema_->features.begin(), schema_->features.end(), is_given)) {
    // It would be scored as if every value were missing.
    std::string names;
    for (const auto& entry : cells) names += (names.empty() ? "" : ", ") + entry.first;
    throw RowError(index, "", "has none of the model's features; it has [" + names + "]");
  }
  for (const Field& field : fields_) {
    auto entry = cells.find(field.name);
    if (entry == cells.end()) continue;
    AddFeature(index, field.name, *entry->second, &field, schema_, example);
    absent_.erase(field.name);
  }
  return example;
}

std::vector<std::string> RowReader::Encode(const std::vector<Row>& rows) {
  std::vector<std::string> examples;
  for (const Row& row : rows) examples.push_back(Serialize(Read(row, examples.size(), true)));
  WarnOfMisspellings(rows);
  return examples;
}

void RowReader::WarnOfMisspellings(const std::vector<Row>& rows) const {
  if (!absent_.empty()) matcher_->WarnOfMisspellings(rows, absent_);
}

std::string Serialize(wire::Example example) {
  auto& features = *example.mutable_features()->mutable_feature();
  for (auto at = features.begin(); at != features.end();) {
    at = at->second.kind_case() == wire::Feature::KIND_NOT_SET ? features.erase(at) : std::next(at);
  }
  return example.SerializeAsString();
}

}  // namespace widedeep::internal
