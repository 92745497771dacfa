#ifndef WIDEDEEP_SRC_NAMES_H_
#define WIDEDEEP_SRC_NAMES_H_

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "misspellings.h"
#include "widedeep/value.h"

namespace widedeep::internal {

// A row's cells by name. They point into the row.
using Cells = std::map<std::string, const Value*>;

// Reads {"User": {"age": 3}} as {"user.age": 3}, as the table readers do.
class NameMatcher {
 public:
  // Makes one for each list of names, and keeps it for later calls.
  static std::shared_ptr<const NameMatcher> Of(const std::vector<std::string>& names);

  // Has each field under its own name. A key that is spelled exactly wins. Throws RowError.
  Cells Match(const Row& row, std::size_t index) const;

  // Whether a key names a field, or an object that holds one.
  bool Reads(const std::string& key) const;

  const Misspellings& misspellings() const { return misspellings_; }

 private:
  void Add(const std::string& name);
  void Flatten(const Row& object, const std::string& prefix, Cells& flat) const;

  std::set<std::string> exact_;
  // By folded name: the fields so named, and the fields inside an object so named.
  std::multimap<std::string, std::string> alike_, below_;
  Misspellings misspellings_;
};

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_NAMES_H_
