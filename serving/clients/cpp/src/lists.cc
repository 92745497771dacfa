#include "lists.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "cells.h"
#include "scanner.h"

namespace widedeep::internal {
namespace {

// NumPy puts only spaces between numbers.
bool IsSpacedNumbers(std::string_view text) {
  for (Scanner in{text}; !in.rest.empty();) {
    if (in.rest.substr(0, 3) == "nan" || in.rest.substr(0, 3) == "inf") {
      in.rest.remove_prefix(3);
    } else if (in.TakeRun("0123456789+-.eE \t\n\v\f\r").empty()) {
      return false;
    }
  }
  return true;
}

// The size of the quoted item with which `text` starts, or 0.
std::size_t QuotedSize(std::string_view text) {
  if (text[0] != '"' && text[0] != '\'') return 0;
  for (std::size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == text[0]) return at + 1;
  }
  return 0;
}

// Reads JSON's escapes and Python's.
std::string Unescaped(std::string_view inner, std::string_view cell) {
  if (inner.find('\\') == inner.npos) return std::string(inner);
  std::string json = "\"";
  bool known = true;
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

Value::List SplitBrackets(std::string_view cell) {
  Value::List items;
  Scanner in{cell.substr(1, cell.size() - 2)};
  std::string_view ends = IsSpacedNumbers(in.rest) ? kWhiteSpace : ",";
  while (in.TakeRun(", \t\n\v\f\r"), !in.rest.empty()) {
    std::size_t quoted = QuotedSize(in.rest);
    std::string_view item = in.rest.substr(0, quoted ? quoted : in.rest.find_first_of(ends));
    in.rest.remove_prefix(item.size());
    if (item.size() > 1 && (item[0] == '"' || item[0] == '\'') && item.back() == item[0]) {
      items.emplace_back(Unescaped(item.substr(1, item.size() - 2), cell));
    } else {
      items.emplace_back(item.substr(0, item.find_last_not_of(kWhiteSpace) + 1));
    }
  }
  return items;
}

}  // namespace

Value::List SplitList(std::string_view text, std::string_view separator) {
  if (separator.empty()) {
    bool in_brackets = text.size() > 1 && text.front() == '[' && text.back() == ']';
    return in_brackets ? SplitBrackets(text) : Value::List(1, text);
  }
  Value::List items;
  for (std::size_t end; (end = text.find(separator)) != text.npos;) {
    items.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  items.emplace_back(text);
  return items;
}

}  // namespace widedeep::internal
