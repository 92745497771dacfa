#include "misspellings.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "scanner.h"

namespace widedeep::internal {
namespace {

// Rows may bring ever new keys, so these bound what is remembered of them.
constexpr std::size_t kMostNames = 4096, kLongestName = 1000;

// One number for each UTF-8 character. They are only compared, so they need not be code points.
using Words = std::vector<std::u32string>;

bool IsDigit(char32_t c) { return c >= '0' && c <= '9'; }
bool IsGap(char c) { return std::string_view(" _.-").find(c) != std::string_view::npos; }

Words WordsOf(const std::string& name) {
  Words words;
  char last = ' ';
  for (char c : name) {
    bool upper = c >= 'A' && c <= 'Z';
    if (!IsGap(c)) {
      bool hump = upper && last >= 'a' && last <= 'z';
      if (IsGap(last) || hump || IsDigit(c) != IsDigit(last)) words.emplace_back();
      std::u32string& word = words.back();
      if (word.empty() || !ContinuesCharacter(c)) word.push_back(0);
      word.back() = word.back() << 8 | static_cast<unsigned char>(upper ? c - 'A' + 'a' : c);
    }
    last = c;
  }
  return words;
}

// Numbers, short words and first letters tell names apart: price2, src_ip, height.
bool IsSlip(std::u32string_view a, std::u32string_view b, bool among_words) {
  if (a == b || IsDigit(a[0])) return a == b;
  if (a.size() > b.size()) std::swap(a, b);
  std::size_t at = std::mismatch(a.begin(), a.end(), b.begin()).first - a.begin();
  if (a.size() < b.size()) return at > 0 && b.size() >= 4 && a.substr(at) == b.substr(at + 1);
  if (a.substr(at + 1) == b.substr(at + 1)) return at > 0 && b.size() >= (among_words ? 4 : 5);
  bool swapped = a[at] == b[at + 1] && a[at + 1] == b[at] && a.substr(at + 2) == b.substr(at + 2);
  return swapped && b.size() >= (at > 0 ? 3 : 4);
}

// Whether two names differ only in how their words are joined, or by a slip within words.
bool IsNearMiss(const Words& given, const Words& wanted) {
  auto joined = [](const Words& words) {
    return std::accumulate(words.begin(), words.end(), std::u32string());
  };
  if (joined(given) == joined(wanted)) return !given.empty();
  auto slips = [&](auto& a, auto& b) { return IsSlip(a, b, given.size() > 1); };
  return std::equal(given.begin(), given.end(), wanted.begin(), wanted.end(), slips);
}

}  // namespace

void Misspellings::Add(const std::string& name) { words_[name] = WordsOf(name); }

std::vector<std::string> Misspellings::NamesNear(const std::string& key) const {
  if (words_.count(key) || key.size() > kLongestName) return {};
  std::lock_guard lock(mutex_);
  if (near_.size() >= kMostNames) near_.clear();
  auto [entry, is_new] = near_.try_emplace(key);
  if (is_new) {
    Words given = WordsOf(key);
    for (const auto& [name, wanted] : words_) {
      if (IsNearMiss(given, wanted)) entry->second.push_back(name);
    }
  }
  return entry->second;
}

}  // namespace widedeep::internal
