#ifndef WIDEDEEP_ERROR_H_
#define WIDEDEEP_ERROR_H_

#include <cstddef>
#include <stdexcept>
#include <string>

namespace widedeep {

// A call that failed. what() holds the status and the server's message.
class ServingError : public std::runtime_error {
 public:
  ServingError(const std::string& code, const std::string& message)
      : std::runtime_error(code + ": " + message), code_(code) {}

  // The name of the gRPC status, such as "NOT_FOUND".
  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

// A row that cannot be encoded. what() names the row, the feature and the value.
class RowError : public std::invalid_argument {
 public:
  // The row() of a fault in the context of Client::Rank or Client::Recommend.
  static constexpr std::size_t kContext = static_cast<std::size_t>(-1);

  RowError(std::size_t row, const std::string& feature, const std::string& reason)
      : RowError("Row ", row, feature, reason) {}

  // Counts rows or candidates from 0, or is kContext.
  std::size_t row() const { return row_; }
  // Empty if the fault is the whole row's.
  const std::string& feature() const { return feature_; }

  // The same error, which calls its row a candidate.
  RowError InCandidate() const { return {"Candidate ", row_, feature_, reason_}; }

 private:
  RowError(const char* noun, std::size_t row, const std::string& feature, const std::string& reason)
      : std::invalid_argument((row == kContext ? "The context" : noun + std::to_string(row)) +
                              (feature.empty() ? " " : ", feature \"" + feature + "\": ") + reason),
        row_(row),
        feature_(feature),
        reason_(reason) {}

  std::size_t row_;
  std::string feature_;
  std::string reason_;
};

}  // namespace widedeep

#endif  // WIDEDEEP_ERROR_H_
