#ifndef WIDEDEEP_SRC_NAMES_H_
#define WIDEDEEP_SRC_NAMES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "widedeep/value.h"

namespace widedeep::internal {

// A row's cells by name. They point into the row.
using Cells = std::map<std::string, const Value*>;

// Reads {"User": {"age": 3}} as {"user.age": 3}, as the table readers do.
class NameMatcher {
 public:
  void Add(const std::string& name);

  // Has each field under its own name. A key that is spelled exactly wins. Throws RowError.
  Cells Match(const Row& row, std::size_t index) const;

 private:
  void Flatten(const Row& object, const std::string& prefix, Cells& flat) const;

  std::set<std::string> exact_;
  // By folded name: the fields so named, and the fields inside an object so named.
  std::multimap<std::string, std::string> alike_, below_;
};

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_NAMES_H_
