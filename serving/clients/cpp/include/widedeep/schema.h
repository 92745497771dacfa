#ifndef WIDEDEEP_SCHEMA_H_
#define WIDEDEEP_SCHEMA_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace widedeep {

// The type of a feature's values in a tf.Example.
enum class Kind { kInt64, kFloat, kBytes };

// One key of a tf.Example.
struct Field {
  std::string name;
  Kind kind = Kind::kBytes;
  bool list = false;
  std::string separator;      // splits text into a list's items; if empty, [a, b] is a list
  std::size_t length = 0;     // if above 0, a list has this many items or none
  bool keep_gaps = false;     // a missing item keeps its position
  bool date = false;          // travels as UTC seconds
  std::string date_format;    // in strptime's notation
  bool fractions = false;     // an int64 quantity, whose fractions travel under a second key
  bool unwrap_items = false;  // the text item np.str_('a') of a list in brackets is a
  // Those of the schema's `missing` that are values here.
  std::vector<std::string> not_missing;
};

// One of a model's several labels.
struct Label {
  std::string name;
  Kind kind = Kind::kBytes;
  std::string task;
  std::vector<std::string> classes;  // in the order of its output "probabilities"
  bool fractions = false;            // as a Field's
};

// Describes a model that has a catalogue, and so answers Client::Recommend.
struct Recommender {
  std::string item;                        // the feature that holds an item's id
  std::string history;                     // the feature that lists a user's earlier items
  std::vector<std::string> item_features;  // the model fills these in from the item's id
  bool repeats = false;                    // whether the history's items may be recommended
};

// Says which features a model reads and how raw values become them.
// `task`, `classes` and `label` describe the first label.
struct Schema {
  // Reads the JSON that a model's "schema" signature returns. Throws std::invalid_argument.
  static Schema Parse(const std::string& json);

  // What a label's output, such as "probabilities", is called in a Result.
  std::string OutputName(const std::string& label_name, const std::string& output) const {
    return labels.empty() ? output : label_name + '/' + output;
  }

  std::string task;
  std::vector<std::string> classes;  // in the order of the output "probabilities"
  std::vector<Field> features;
  std::optional<Field> label;
  std::optional<Field> weight;
  bool trim = true;                  // text loses white space at both ends
  std::vector<std::string> missing;  // text that means missing
  char decimal = '.';                // the decimal mark of numbers in text
  std::vector<Label> labels;         // all labels, if there are several
  std::vector<std::string> context;  // the features that Client::Rank sends once
  std::optional<Field> group;        // the column that names a row's request
  // The columns, such as a position, that only training reads.
  std::vector<Field> training_only;
  // Set if the model has a catalogue.
  std::optional<Recommender> recommender;
};

}  // namespace widedeep

#endif  // WIDEDEEP_SCHEMA_H_
