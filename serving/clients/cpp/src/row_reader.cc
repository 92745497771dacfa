#include "row_reader.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "cells.h"
#include "widedeep/error.h"

namespace widedeep::internal {
namespace {

// Leaves the whole part of each double in `values`. The result has no kind if all were whole.
wire::Feature TakeFractions(std::vector<WireValue>& values) {
  wire::Feature fractions;
  bool has_any = false;
  for (WireValue& value : values) {
    float fraction = 0;
    if (auto* number = std::get_if<double>(&value)) {
      double whole = std::trunc(*number), rest = *number - whole;
      fraction = static_cast<float>(rest);
      // Rounded twice, 1.7 could miss the float of 1.7, and fall into another bin than that does.
      if (static_cast<float>(whole + fraction) != static_cast<float>(*number)) {
        fraction = std::nextafter(fraction, rest > fraction ? 2.0f : -2.0f);
      }
      value = static_cast<int64_t>(whole);
    }
    fractions.mutable_float_list()->add_value(fraction);
    has_any |= fraction != 0;
  }
  return has_any ? fractions : wire::Feature();
}

bool Has(const wire::Example& example, const std::string& name) {
  return example.features().feature().count(name) > 0;
}

template <typename Names>
std::string Listed(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return '[' + text + ']';
}

std::shared_ptr<const NameMatcher> MatcherOf(const std::vector<Field>& fields) {
  std::vector<std::string> names;
  for (const Field& field : fields) names.push_back(field.name);
  return NameMatcher::Of(names);
}

// With no `field`, the cell's own type counts.
void AddFeature(std::size_t row, const std::string& name, const Value& cell, const Field* field,
                const std::optional<Schema>& schema, wire::Example& example) {
  std::vector<WireValue> values;
  try {
    values = field ? ConvertByField(cell, *field, *schema) : ConvertByType(cell);
  } catch (const BadValue& fault) {
    throw RowError(row, name, fault.what());
  }
  auto& features = *example.mutable_features()->mutable_feature();
  // Also if there are none, so that a candidate's value takes none from its context.
  if (field && field->fractions) features[kFractionPrefix + name] = TakeFractions(values);
  wire::Feature& feature = features[name];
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
  fields.insert(fields.end(), schema.training_only.begin(), schema.training_only.end());
  for (const std::optional<Field>& field : {schema.label, schema.weight, schema.group}) {
    if (field) fields.push_back(*field);
  }
  for (const Label& label : schema.labels) {
    if (schema.label && label.name == schema.label->name) continue;
    Field& field = fields.emplace_back();
    field.name = label.name;
    field.kind = label.kind;
    field.fractions = label.fractions;
  }
}

}  // namespace

RowReader::RowReader(const std::optional<Schema>& schema, bool for_training) : schema_(schema) {
  if (schema) fields_ = schema->features;
  if (schema && for_training) AddTrainingFields(*schema, fields_);
  matcher_ = MatcherOf(fields_);
}

RowReader::RowReader(const std::optional<Schema>& schema, std::vector<Field> fields)
    : schema_(schema), fields_(std::move(fields)), matcher_(MatcherOf(fields_)) {}

wire::Example RowReader::Read(const Row& row, std::size_t index, bool needs_feature) const {
  wire::Example example;
  if (!schema_) {
    for (const auto& [name, cell] : row) AddFeature(index, name, cell, nullptr, schema_, example);
    return example;
  }
  Cells cells = matcher_->Match(row, index);
  auto is_given = [&](const Field& field) { return cells.count(field.name) > 0; };
  if (needs_feature && std::none_of(schema_->features.begin(), schema_->features.end(), is_given)) {
    // It would be scored as if every value were missing.
    std::vector<std::string> names;
    for (const auto& entry : cells) names.push_back(entry.first);
    throw RowError(index, "", "has none of the model's features; it has " + Listed(names));
  }
  for (const Field& field : fields_) {
    auto entry = cells.find(field.name);
    if (entry == cells.end()) continue;
    AddFeature(index, field.name, *entry->second, &field, schema_, example);
  }
  return example;
}

std::vector<std::string> RowReader::Encode(const std::vector<Row>& rows,
                                           bool allow_similar_keys) const {
  std::vector<std::string> examples;
  for (const Row& row : rows) {
    wire::Example example = Read(row, examples.size(), true);
    if (!allow_similar_keys) RefuseNearMisses(row, examples.size(), example, example);
    examples.push_back(Serialize(std::move(example)));
  }
  return examples;
}

void RowReader::RefuseNearMisses(const Row& row, std::size_t index, const wire::Example& own,
                                 const wire::Example& shared) const {
  for (const auto& [key, cell] : row) {
    for (const std::string& name : matcher_->misspellings().NamesNear(key)) {
      if (Has(own, name) || Has(shared, name)) continue;
      std::vector<Field> known = schema_->features;
      bool is_feature = MatcherOf(known)->Reads(name);
      AddTrainingFields(*schema_, known);
      if (is_feature && !MatcherOf(known)->Reads(key)) {
        throw RowError(index, "",
                       "has the unknown key \"" + key + "\", and lacks the feature \"" + name +
                           "\". Correct the key. If it means something else, leave it out, or set "
                           "Options::allow_similar_keys.");
      }
    }
  }
}

void RowReader::RequireCandidateFeature(const std::vector<Row>& given,
                                        const std::vector<wire::Example>& rows,
                                        const wire::Example& shared) const {
  if (!schema_ || rows.empty()) return;
  const std::vector<std::string>& context = schema_->context;
  std::vector<std::string> wanted;
  for (const Field& field : fields_) {
    if (!std::count(context.begin(), context.end(), field.name)) wanted.push_back(field.name);
  }
  if (wanted.empty()) wanted = context;
  auto has_wanted = [&](const wire::Example& row) {
    return std::any_of(wanted.begin(), wanted.end(), [&](auto& name) { return Has(row, name); });
  };
  auto has_any = [](const wire::Example& row) { return !row.features().feature().empty(); };
  bool gives_any = std::any_of(rows.begin(), rows.end(), has_any);
  if (gives_any && (has_wanted(shared) || std::any_of(rows.begin(), rows.end(), has_wanted)))
    return;
  std::set<std::string> keys;
  for (const Row& row : given) {
    for (const auto& entry : row) keys.insert(entry.first);
  }
  auto is_read = [&](const std::string& key) { return matcher_->Reads(key); };
  if (gives_any && std::all_of(keys.begin(), keys.end(), is_read)) return;
  throw RowError(0, "",
                 "has no feature of a candidate, nor has any other. They have " + Listed(keys) +
                     ", and the model wants " + Listed(wanted) + ".");
}

std::string Serialize(wire::Example example) {
  auto& features = *example.mutable_features()->mutable_feature();
  for (auto at = features.begin(); at != features.end();) {
    at = at->second.kind_case() == wire::Feature::KIND_NOT_SET ? features.erase(at) : std::next(at);
  }
  return example.SerializeAsString();
}

}  // namespace widedeep::internal
