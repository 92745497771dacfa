#include "names.h"

#include <mutex>
#include <string_view>

#include "scanner.h"
#include "widedeep/error.h"

namespace widedeep::internal {
namespace {

constexpr std::size_t kMostMatchers = 256;

// Only ASCII letters are folded, as the standard library knows no others without a locale.
std::string Fold(std::string name) {
  name.erase(name.find_last_not_of(kWhiteSpace) + 1);
  name.erase(0, name.find_first_not_of(kWhiteSpace));
  for (char& c : name) c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
  return name;
}

}  // namespace

std::shared_ptr<const NameMatcher> NameMatcher::Of(const std::vector<std::string>& names) {
  // Never destroyed, since another thread may still encode while the program exits.
  static auto& mutex = *new std::mutex;
  static auto& kept = *new std::map<std::vector<std::string>, std::shared_ptr<const NameMatcher>>;
  std::lock_guard lock(mutex);
  if (auto found = kept.find(names); found != kept.end()) return found->second;
  if (kept.size() >= kMostMatchers) kept.clear();
  auto matcher = std::make_shared<NameMatcher>();
  for (const std::string& name : names) matcher->Add(name);
  return kept[names] = matcher;
}

bool NameMatcher::Reads(const std::string& key) const {
  return alike_.count(Fold(key)) || below_.count(Fold(key));
}

void NameMatcher::Add(const std::string& name) {
  std::string folded = Fold(name);
  exact_.insert(name);
  alike_.emplace(folded, name);
  misspellings_.Add(name);
  for (std::size_t at = 0; at < folded.size(); ++at) {
    if (folded[at] == '.') below_.emplace(folded.substr(0, at), name);
  }
}

Cells NameMatcher::Match(const Row& row, std::size_t index) const {
  Cells flat, alike;
  Flatten(row, "", flat);
  for (const auto& [key, cell] : flat) {
    if (exact_.count(key)) continue;
    for (auto [at, end] = alike_.equal_range(Fold(key)); at != end; ++at) {
      if (!flat.count(at->second) && !alike.emplace(at->second, cell).second) {
        throw RowError(index, "", "has several keys that spell the feature \"" + at->second + '"');
      }
    }
  }
  flat.merge(alike);
  return flat;
}

void NameMatcher::Flatten(const Row& object, const std::string& prefix, Cells& flat) const {
  for (const auto& [key, cell] : object) flat.emplace(prefix + key, &cell);
  if (below_.empty()) return;
  for (const auto& [key, cell] : object) {
    auto [at, end] = below_.equal_range(Fold(prefix + key));
    if (at != end && cell.row()) {
      Flatten(*cell.row(), prefix + key + '.', flat);
    } else if (std::holds_alternative<std::monostate>(cell.data())) {
      // Everything in an absent object is missing, and the row is still one of features.
      for (; at != end; ++at) flat.emplace(at->second, &cell);
    }
  }
}

}  // namespace widedeep::internal
