#include "connection.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <iterator>

#include "tensor_wire.h"

namespace widedeep::internal {
namespace {

constexpr char kRetryPolicy[] = R"({"methodConfig": [{"name": [{}], "retryPolicy": {
    "maxAttempts": 4, "initialBackoff": "0.1s", "maxBackoff": "1s", "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]})";

constexpr const char* kCodeNames[] = {
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& target, const Options& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetServiceConfigJSON(kRetryPolicy);
  // By default a channel waits up to two minutes before it looks for a restarted server.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  const std::optional<Tls>& tls = options.tls;
  auto credentials = tls ? grpc::SslCredentials({tls->ca, tls->key, tls->cert})
                         : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(target, credentials, arguments);
}

}  // namespace

Connection::Connection(const std::string& target, const std::string& model_name,
                       const Options& options)
    : model_name(model_name), options(options), stub_(OpenChannel(target, options)) {}

Result Connection::Predict(std::optional<int64_t> version, const std::string& signature,
                           const std::map<std::string, Tensor>& inputs, Deadline deadline) {
  wire::PredictRequest request;
  *request.mutable_model_spec() = Spec(version);
  request.mutable_model_spec()->set_signature_name(signature);
  for (const auto& [name, tensor] : inputs)
    (*request.mutable_inputs())[name] = ToWire(name, tensor);
  wire::PredictResponse reply;
  Call("PredictionService/Predict", request, reply, deadline);
  Result result;
  result.version = reply.model_spec().version().value();
  for (const auto& [name, message] : reply.outputs())
    result.outputs[name] = FromWire(name, message);
  return result;
}

Signatures Connection::GetSignatures(std::optional<int64_t> version, Deadline deadline) {
  wire::GetModelMetadataRequest request;
  *request.mutable_model_spec() = Spec(version);
  request.add_metadata_field("signature_def");
  wire::GetModelMetadataResponse reply;
  Call("PredictionService/GetModelMetadata", request, reply, deadline);
  wire::SignatureDefMap signatures;
  if (!signatures.ParseFromString((*reply.mutable_metadata())["signature_def"].value())) {
    throw ServingError("INTERNAL", "Unreadable signatures");
  }
  return {reply.model_spec().version().value(),
          {signatures.signature_def().begin(), signatures.signature_def().end()}};
}

std::vector<VersionStatus> Connection::GetStatus(Deadline deadline) {
  wire::GetModelStatusRequest request;
  *request.mutable_model_spec() = Spec({});
  wire::GetModelStatusResponse reply;
  Call("ModelService/GetModelStatus", request, reply, deadline);
  std::vector<VersionStatus> versions;
  for (const wire::ModelVersionStatus& one : reply.model_version_status()) {
    versions.push_back({one.version(), wire::ModelVersionStatus::State_Name(one.state()),
                        one.status().error_message()});
  }
  return versions;
}

wire::ModelSpec Connection::Spec(std::optional<int64_t> version) const {
  wire::ModelSpec spec;
  spec.set_name(model_name);
  if (version || options.version) {
    spec.mutable_version()->set_value(version ? *version : *options.version);
  } else if (!options.label.empty()) {
    spec.set_version_label(options.label);
  }
  return spec;
}

void Connection::Call(const std::string& method, const google::protobuf::Message& request,
                      google::protobuf::Message& reply, Deadline deadline) {
  grpc::ClientContext context;
  context.set_deadline(deadline);
  for (const auto& [name, value] : options.headers) context.AddMetadata(name, value);
  grpc::CompletionQueue queue;
  grpc::Status status;
  const std::string path = "/tensorflow.serving." + method;
  auto call = stub_.PrepareUnaryCall(&context, path, request, &queue);
  call->StartCall();
  call->Finish(&reply, &status, &status);
  void* tag;
  bool ok;
  queue.Next(&tag, &ok);
  if (!status.ok()) {
    std::size_t code = status.error_code();
    throw ServingError(code < std::size(kCodeNames) ? kCodeNames[code] : "UNKNOWN",
                       status.error_message());
  }
}

}  // namespace widedeep::internal
