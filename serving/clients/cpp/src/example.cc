#include "widedeep/example.h"

#include <algorithm>

#include "cells.h"
#include "names.h"
#include "widedeep_serving.pb.h"

namespace widedeep {
namespace {

// With no `field`, the cell's own type counts.
void AddFeature(std::size_t row, const std::string& name, const Value& cell, const Field* field,
                const std::optional<Schema>& schema, wire::Example& example) {
  std::vector<internal::WireValue> values;
  try {
    values =
        field ? internal::ConvertByField(cell, *field, *schema) : internal::ConvertByType(cell);
  } catch (const internal::BadValue& fault) {
    throw RowError(row, name, fault.what());
  }
  if (values.empty()) return;
  wire::Feature& feature = (*example.mutable_features()->mutable_feature())[name];
  for (internal::WireValue& value : values) {
    if (auto* whole = std::get_if<int64_t>(&value)) {
      feature.mutable_int64_list()->add_value(*whole);
    } else if (auto* real = std::get_if<double>(&value)) {
      feature.mutable_float_list()->add_value(static_cast<float>(*real));
    } else {
      feature.mutable_bytes_list()->add_value(std::get<std::string>(std::move(value)));
    }
  }
}

void AddDeclared(std::size_t index, const internal::Cells& row, const std::optional<Schema>& schema,
                 wire::Example& example) {
  auto add = [&](const Field& field) {
    auto entry = row.find(field.name);
    if (entry != row.end()) AddFeature(index, field.name, *entry->second, &field, schema, example);
    return entry != row.end();
  };
  if (std::count_if(schema->features.begin(), schema->features.end(), add) == 0) {
    // It would be scored as if every value were missing.
    std::string names;
    for (const auto& entry : row) names += (names.empty() ? "" : ", ") + entry.first;
    throw RowError(index, "", "has none of the model's features; it has [" + names + "]");
  }
  if (schema->label) add(*schema->label);
  if (schema->weight) add(*schema->weight);
}

}  // namespace

std::vector<std::string> Encode(const std::vector<Row>& rows, const std::optional<Schema>& schema) {
  internal::NameMatcher matcher;
  if (schema) {
    for (const Field& field : schema->features) matcher.Add(field.name);
    if (schema->label) matcher.Add(schema->label->name);
    if (schema->weight) matcher.Add(schema->weight->name);
  }
  std::vector<std::string> examples;
  for (const Row& row : rows) {
    wire::Example example;
    if (schema) {
      AddDeclared(examples.size(), matcher.Match(row, examples.size()), schema, example);
    } else {
      for (const auto& [name, cell] : row) {
        AddFeature(examples.size(), name, cell, nullptr, schema, example);
      }
    }
    examples.push_back(example.SerializeAsString());
  }
  return examples;
}

}  // namespace widedeep
