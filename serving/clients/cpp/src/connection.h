#ifndef WIDEDEEP_SRC_CONNECTION_H_
#define WIDEDEEP_SRC_CONNECTION_H_

#include <grpcpp/generic/generic_stub.h>

#include "widedeep/client.h"
#include "widedeep_serving.pb.h"

namespace widedeep::internal {

using Deadline = std::chrono::system_clock::time_point;

struct Signatures {
  int64_t version = 0;
  std::map<std::string, wire::SignatureDef> by_name;
};

// TensorFlow Serving's three calls, for one model. Where no version is given, the options choose.
class Connection {
 public:
  Connection(const std::string& target, const std::string& model_name, const Options& options);

  Result Predict(std::optional<int64_t> version, const std::string& signature,
                 const std::map<std::string, Tensor>& inputs, Deadline deadline);
  Signatures GetSignatures(std::optional<int64_t> version, Deadline deadline);
  std::vector<VersionStatus> GetStatus(Deadline deadline);

  const std::string model_name;
  const Options options;

 private:
  wire::ModelSpec Spec(std::optional<int64_t> version) const;
  void Call(const std::string& method, const google::protobuf::Message& request,
            google::protobuf::Message& reply, Deadline deadline);

  grpc::TemplatedGenericStub<google::protobuf::Message, google::protobuf::Message> stub_;
};

}  // namespace widedeep::internal

#endif  // WIDEDEEP_SRC_CONNECTION_H_
