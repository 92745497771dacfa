#ifndef WIDEDEEP_CLIENT_H_
#define WIDEDEEP_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "widedeep/error.h"
#include "widedeep/schema.h"
#include "widedeep/tensor.h"
#include "widedeep/value.h"

namespace widedeep {

// PEM text, not file names.
struct Tls {
  std::string ca;    // if empty, the public certificate authorities are trusted
  std::string cert;  // the client's certificate, if the server asks for one
  std::string key;
};

// By default a client calls the newest version, without TLS.
struct Options {
  // The number of the version to call. By default the newest answers.
  std::optional<int64_t> version;
  // A version label, instead of a number. By default there is none.
  std::string label;
  // For rows and Examples. By default "predict", or "serving_default" if there is no "predict".
  // Recommend does not use it.
  std::string signature;
  // For all the requests of one call together, so allow more for a very large input.
  std::chrono::milliseconds timeout{10'000};
  // Secures the connection. By default it is not encrypted.
  std::optional<Tls> tls;
  // Sent with every request. By default there are none.
  std::map<std::string, std::string> headers;
  // The most rows in one request. An input of more rows, or of over 2 MiB, is split, and one
  // version scores all its parts.
  std::size_t batch_size = 1000;
  // Ignores an unknown key that looks like a misspelling of an absent feature, which is else an
  // error.
  bool allow_similar_keys = false;
};

struct Result {
  int64_t version = 0;  // the version that computed it
  std::map<std::string, Tensor> outputs;
  std::vector<std::string> examples;  // the serialized Examples that were scored, with no label
};

// Items and their scores, best first.
struct Recommendation {
  int64_t version = 0;             // the version that chose them
  std::vector<std::string> items;  // an int64 id is written in decimal
  std::vector<float> scores;
};

struct VersionStatus {
  int64_t version = 0;
  std::string state;  // START, LOADING, AVAILABLE, UNLOADING or END
  std::string error;  // why it failed to load
};

// Calls one model on TensorFlow Serving or on `widedeep serve`, over gRPC. It can be shared between
// threads, and its copies share one connection. A call that fails throws ServingError.
//
// A request is repeated up to three times on UNAVAILABLE, and for as long as the call has time
// while TensorFlow Serving has no free thread. If a version with another schema answers, the rows
// are encoded and sent again; after five attempts the call fails with ABORTED.
//
// gRPC does not survive a fork, so make the first call after it. If any client was connected at the
// fork, every call in the child fails with FAILED_PRECONDITION. The child can destroy such a
// client, and the parent's connection goes on working.
class Client {
 public:
  // `target` is host:port. The client connects on first use. Throws std::invalid_argument for
  // options that cannot work.
  Client(const std::string& target, const std::string& model_name, const Options& options = {});

  // Scores rows, encoded by the schema of the version that answers. Keys that the model does not
  // read are ignored, unless they look like a misspelling of an absent feature. Throws RowError if
  // a row does not fit. For no rows, each output has zero rows.
  Result Predict(const std::vector<Row>& rows) const;

  // Scores the candidates of one request, and sends what they share only once. The result is that
  // of Predict on each candidate with the context's values for the keys that it lacks. A
  // candidate's own value wins, even a missing one. Throws RowError if a row does not fit, or if no
  // candidate gives a feature.
  Result Rank(const Row& context, const std::vector<Row>& candidates) const;

  // Returns the best `k` items of the model's catalogue for one user. `context` must have the
  // user's whole history, oldest first, which is an empty list for a new user. `exclude` is an
  // item's id, or a list of ids. Throws std::invalid_argument, of which RowError is one.
  //
  // `k` is from 1 to 1000, and the answer is shorter if the catalogue runs out. At most 100,000 ids
  // can be excluded. A model without a catalogue fails with FAILED_PRECONDITION.
  Recommendation Recommend(const Row& context, int k = 10, const Value& exclude = {}) const;

  // Scores serialized tf.Examples. They are sent as they are, with no check of their keys.
  Result PredictExamples(const std::vector<std::string>& examples) const;

  // Calls any signature with its named inputs, in one request. The inputs are not split, so keep
  // them within the server's limits.
  Result PredictTensors(const std::string& signature,
                        const std::map<std::string, Tensor>& inputs) const;

  // Fetches the model's schema. There is none if widedeep did not export the model.
  std::optional<Schema> GetSchema() const;

  // Lists the versions that the server knows, or only the one in Options.
  std::vector<VersionStatus> GetStatus() const;

  // Returns once the server is up and has loaded the model. After `timeout`, it fails with
  // DEADLINE_EXCEEDED.
  void WaitUntilReady(std::chrono::milliseconds timeout) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace widedeep

#endif  // WIDEDEEP_CLIENT_H_
