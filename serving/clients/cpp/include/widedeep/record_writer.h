#ifndef WIDEDEEP_RECORD_WRITER_H_
#define WIDEDEEP_RECORD_WRITER_H_

#include <mutex>
#include <ostream>
#include <string>
#include <vector>

namespace widedeep {

// Writes a TFRecord file. It can be shared between threads.
class RecordWriter {
 public:
  // `out` must be in binary mode and outlive the writer.
  explicit RecordWriter(std::ostream& out) : out_(out) {}

  // Appends serialized Examples and flushes. Throws std::ios_base::failure.
  void Write(const std::vector<std::string>& examples);

 private:
  std::mutex mutex_;
  std::ostream& out_;
};

}  // namespace widedeep

#endif  // WIDEDEEP_RECORD_WRITER_H_
