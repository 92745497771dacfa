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
  //
  // Make the file with mkstemp, so that only its owner can read it. Give it a name that starts with
  // a dot, and rename it when it is complete, so that training never reads half a file.
  explicit RecordWriter(std::ostream& out) : out_(out) {}

  // Appends serialized Examples and flushes. Throws std::ios_base::failure. A stream that has
  // failed takes no more records, since no reader could get past half a record.
  void Write(const std::vector<std::string>& examples);

 private:
  std::mutex mutex_;
  std::ostream& out_;
};

}  // namespace widedeep

#endif  // WIDEDEEP_RECORD_WRITER_H_
