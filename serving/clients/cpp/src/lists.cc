#include "lists.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <optional>

#include "cells.h"
#include "scanner.h"

namespace widedeep::internal {
namespace {

bool Has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool StartsWith(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

// What is between the brackets of [1, 2] or of array([1, 2], dtype=int32).
std::optional<std::string_view> InBrackets(std::string_view text) {
  std::size_t end = text.rfind(']');
  if (end == text.npos) return {};
  std::string_view tail = text.substr(end + 1);
  if (text[0] == '[' && tail.empty()) return text.substr(1, end - 1);
  bool closes = tail == ")" || (StartsWith(tail, ",") && tail.back() == ')');
  if (StartsWith(text, "array([") && closes) return text.substr(7, end - 7);
  return {};
}

// The size of the opening quote with which `text` starts, with any b or u before it, or 0.
std::size_t OpeningSize(std::string_view text) {
  std::size_t at = StartsWith(text, "b") || StartsWith(text, "u");
  return at < text.size() && (text[at] == '"' || text[at] == '\'') ? at + 1 : 0;
}

// The size of the quoted item with which `text` starts, or 0.
std::size_t QuotedSize(std::string_view text) {
  std::size_t start = OpeningSize(text);
  for (std::size_t at = start; start && at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == text[start - 1]) return at + 1;
  }
  return 0;
}

// The size of the np.int64( or the like with which `text` starts, or 0.
std::size_t NumpyOpeningSize(std::string_view text) {
  if (!StartsWith(text, "np.")) return 0;
  std::size_t end =
      text.find_first_not_of("0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", 3);
  return end > 3 && end != text.npos && text[end] == '(' ? end + 1 : 0;
}

// NumPy puts only spaces between items.
bool IsSpaced(std::string_view text) {
  while (!text.empty()) {
    std::size_t size = Has("0123456789+-.eE \t\n\v\f\r", text.substr(0, 1)) ? 1 : QuotedSize(text);
    for (std::string_view word : {"...,", "nan", "inf", "True", "False", "None"}) {
      if (StartsWith(text, word)) size = word.size();
    }
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

// Reads JSON's escapes and Python's.
std::string Unescaped(std::string_view inner, bool is_bytes, std::string_view cell) {
  if (inner.find('\\') == inner.npos) return std::string(inner);
  std::string json = "\"";
  bool known = !(is_bytes && Has(inner, "\\x"));  // which is a byte, and no character
  while (!inner.empty()) {
    std::string_view next = inner.substr(0, inner[0] == '\\' ? 2 : 1);
    known &= next.size() == 1 || std::string_view("\"'\\/bfnrtux").find(next[1]) != next.npos;
    json += next == "\\'" ? "'" : next == "\\x" ? "\\u00" : next == "\"" ? "\\\"" : next;
    inner.remove_prefix(next.size());
  }
  google::protobuf::Value value;
  if (!known || !google::protobuf::util::JsonStringToMessage(json + '"', &value).ok()) {
    throw BadValue(cell, "holds an item with an unknown escape");
  }
  return value.string_value();
}

std::string Unquoted(std::string_view item, std::string_view cell) {
  if (item == "np.True_" || item == "np.False_") item = item.substr(3, item.size() - 4);
  if (std::size_t start = NumpyOpeningSize(item); start && item.back() == ')') {
    item = item.substr(start, item.size() - start - 1);
  }
  std::size_t start = OpeningSize(item);
  if (!start || item.size() == start || item.back() != item[start - 1]) return std::string(item);
  return Unescaped(item.substr(start, item.size() - start - 1), item[0] == 'b', cell);
}

// An item is quoted, or runs to the next of `ends`.
Value::List SplitPrinted(std::string_view inner, std::string_view ends, bool unwrap,
                         std::string_view cell) {
  Value::List items;
  bool cut_short = false;
  for (Scanner in{inner}; in.TakeRun(", \t\n\v\f\r"), !in.rest.empty();) {
    std::size_t start = NumpyOpeningSize(in.rest), size = QuotedSize(in.rest.substr(start));
    if (start && size) size = StartsWith(in.rest.substr(start + size), ")") ? start + size + 1 : 0;
    std::string_view item = in.rest.substr(0, size ? size : in.rest.find_first_of(ends));
    in.rest.remove_prefix(item.size());
    item = item.substr(0, item.find_last_not_of(kWhiteSpace) + 1);
    cut_short |= item == "..." || item == "...,";
    items.emplace_back(unwrap || OpeningSize(item) == 1 ? Unquoted(item, cell) : std::string(item));
  }
  if (cut_short && items.size() > 1) {
    throw BadValue(cell, "is a list that NumPy cut short with '...'");
  }
  return items;
}

Value::List Between(std::string_view text, std::string_view separator) {
  Value::List items;
  for (std::size_t end; !separator.empty() && (end = text.find(separator)) != text.npos;) {
    items.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  items.emplace_back(text);
  return items;
}

}  // namespace

Value::List SplitList(std::string_view text, const Field& field) {
  std::string_view separator = field.separator;
  // Without unwrap_items, np.str_('a') stays as it is, as the model may have learned it so.
  bool unwrap = field.unwrap_items || field.kind != Kind::kBytes;
  std::optional<std::string_view> inner = InBrackets(text);
  bool separated = inner && !separator.empty() && Has(*inner, separator);
  if (!inner || (separated && Has(*inner, "]"))) return Between(text, separator);  // as [a]|[b]
  bool word = !inner->empty() && inner->find_first_of("'\",") == std::string_view::npos;
  if (word && !unwrap && !separator.empty()) return Between(text, separator);  // as [deleted]
  if (IsSpaced(*inner)) return SplitPrinted(*inner, kWhiteSpace, unwrap, text);
  bool as_python_prints = Has(*inner, "'") || Has(*inner, "\"") || Has(*inner, ", ");
  if (separated && !as_python_prints) return Between(*inner, separator);
  return SplitPrinted(*inner, ",", unwrap, text);
}

}  // namespace widedeep::internal
