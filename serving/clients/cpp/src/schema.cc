#include "widedeep/schema.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <stdexcept>

namespace widedeep {
namespace {

// Protobuf reads JSON, which saves a dependency.
using Json = google::protobuf::Value;

// An absent key reads as "", 0, false or an empty list, as null does.
const Json& Member(const Json& object, const std::string& key) {
  const auto& members = object.struct_value().fields();
  auto found = members.find(key);
  return found == members.end() ? Json::default_instance() : found->second;
}

std::vector<std::string> Strings(const Json& list) {
  std::vector<std::string> strings;
  for (const Json& item : list.list_value().values()) strings.push_back(item.string_value());
  return strings;
}

Field ParseField(const Json& json) {
  Field field;
  field.name = Member(json, "name").string_value();
  const std::string& kind = Member(json, "kind").string_value();
  if (kind != "int64" && kind != "float" && kind != "bytes") {
    throw std::invalid_argument("The feature \"" + field.name + "\" has the unknown kind \"" +
                                kind + "\". Upgrade this client.");
  }
  field.kind = kind == "int64" ? Kind::kInt64 : kind == "float" ? Kind::kFloat : Kind::kBytes;
  field.list = Member(json, "list").bool_value();
  field.separator = Member(json, "separator").string_value();
  field.length = static_cast<std::size_t>(Member(json, "length").number_value());
  field.keep_gaps = Member(json, "keep_gaps").bool_value();
  field.date = Member(json, "date").bool_value();
  field.date_format = Member(json, "date_format").string_value();
  field.fractions = Member(json, "fractions").bool_value();
  field.unwrap_items = Member(json, "unwrap_items").bool_value();
  field.not_missing = Strings(Member(json, "not_missing"));
  return field;
}

}  // namespace

Schema Schema::Parse(const std::string& text) {
  Json json;
  if (auto status = google::protobuf::util::JsonStringToMessage(text, &json); !status.ok()) {
    throw std::invalid_argument("The schema is not JSON: " + status.ToString());
  }
  if (int version = static_cast<int>(Member(json, "version").number_value()); version > 1) {
    throw std::invalid_argument("The schema has format version " + std::to_string(version) +
                                ", and this client reads version 1. Upgrade it.");
  }
  Schema schema;
  schema.task = Member(json, "task").string_value();
  schema.classes = Strings(Member(json, "classes"));
  for (const Json& feature : Member(json, "features").list_value().values()) {
    schema.features.push_back(ParseField(feature));
  }
  if (Member(json, "label").has_struct_value()) schema.label = ParseField(Member(json, "label"));
  if (Member(json, "weight").has_struct_value()) schema.weight = ParseField(Member(json, "weight"));
  if (Member(json, "trim").has_bool_value()) schema.trim = Member(json, "trim").bool_value();
  schema.missing = Strings(Member(json, "missing"));
  if (Member(json, "decimal").string_value() == ",") schema.decimal = ',';
  for (const Json& label : Member(json, "labels").list_value().values()) {
    Field field = ParseField(label);
    schema.labels.push_back({field.name, field.kind, Member(label, "task").string_value(),
                             Strings(Member(label, "classes")), field.fractions});
  }
  schema.context = Strings(Member(json, "context"));
  if (Member(json, "group").has_struct_value()) schema.group = ParseField(Member(json, "group"));
  for (const Json& field : Member(json, "training_only").list_value().values()) {
    schema.training_only.push_back(ParseField(field));
  }
  if (const Json& found = Member(json, "recommender"); found.has_struct_value()) {
    schema.recommender = {
        Member(found, "item").string_value(), Member(found, "history").string_value(),
        Strings(Member(found, "item_features")), Member(found, "repeats").bool_value()};
  }
  return schema;
}

}  // namespace widedeep
