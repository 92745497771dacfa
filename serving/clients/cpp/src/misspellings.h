#ifndef WIDEDEEP_SRC_MISSPELLINGS_H_
#define WIDEDEEP_SRC_MISSPELLINGS_H_

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace widedeep::internal {

// Tells a misspelled feature from a key that means something else.
class Misspellings {
 public:
  void Add(const std::string& name);

  // The fields of which an unknown key may be a misspelling. It can be called from several threads.
  std::vector<std::string> NamesNear(const std::string& key) const;

 private:
  std::map<std::string, std::vector<std::u32string>> words_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<std::string>> near_;
};

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_MISSPELLINGS_H_
