#include "connection.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <iterator>
#include <random>
#include <string_view>
#include <thread>

#include "tensor_wire.h"

namespace widedeep::internal {
namespace {

constexpr char kRetryPolicy[] = R"({"methodConfig": [{"name": [{}], "retryPolicy": {
    "maxAttempts": 4, "initialBackoff": "0.1s", "maxBackoff": "1s", "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]})";

constexpr std::chrono::microseconds kFirstBusyPause{5'000};
constexpr std::chrono::microseconds kLongestBusyPause{200'000};

constexpr const char* kCodeNames[] = {
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& target, const Options& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetServiceConfigJSON(kRetryPolicy);
  // By default a request above 256 KiB is not kept, and so cannot be repeated.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, INT_MAX);
  // By default a channel waits up to two minutes before it looks for a restarted server.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  const std::optional<Tls>& tls = options.tls;
  auto credentials = tls ? grpc::SslCredentials({tls->ca, tls->key, tls->cert})
                         : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(target, credentials, arguments);
}

// gRPC aborts the whole program on a header that it cannot send.
Options WithCheckedHeaders(Options options) {
  std::map<std::string, std::string> headers;
  for (const auto& [given, value] : options.headers) {
    std::string name = given;
    for (char& c : name) c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
    bool binary = name.size() > 4 && name.compare(name.size() - 4, 4, "-bin") == 0;
    auto printable = [](char c) { return c >= ' ' && c <= '~'; };
    if (name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != name.npos ||
        !(binary || std::all_of(value.begin(), value.end(), printable))) {
      throw std::invalid_argument("The header \"" + given +
                                  "\" cannot be sent. A name holds letters, digits and -_. only, "
                                  "and a value printable ASCII.");
    }
    headers[name] = value;
  }
  options.headers = std::move(headers);
  return options;
}

std::atomic<int> open_channels{0};
std::atomic<pid_t> channels_owner{0};

}  // namespace

bool InheritedChannels() { return open_channels > 0 && channels_owner != getpid(); }

bool IsBusy(const ServingError& error) {
  std::string_view message = error.what();
  return error.code() == "RESOURCE_EXHAUSTED" &&
         message.find("Server Threadpool Exhausted") != message.npos;
}

Connection::Connection(const std::string& target, const std::string& model_name,
                       const Options& options)
    : model_name(model_name), options(WithCheckedHeaders(options)), target_(target) {}

Connection::~Connection() {
  if (stub_) --open_channels;
}

void Connection::Cancel() {
  std::lock_guard lock(mutex_);
  cancelled_ = true;
  for (grpc::ClientContext* context : running_) context->TryCancel();
}

void Connection::Connect() {
  std::lock_guard lock(mutex_);
  if (stub_) return;
  stub_ = std::make_unique<Stub>(OpenChannel(target_, options));
  channels_owner = getpid();
  ++open_channels;
}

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
  try {
    for (const auto& [name, message] : reply.outputs())
      result.outputs[name] = FromWire(name, message);
  } catch (const std::invalid_argument& unreadable) {
    throw ServingError("INTERNAL", unreadable.what());
  }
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
  for (auto mean = kFirstBusyPause;; mean = std::min(2 * mean, kLongestBusyPause)) {
    try {
      return CallOnce(method, request, reply, deadline);
    } catch (const ServingError& error) {
      if (!IsBusy(error)) throw;
      std::random_device random;
      // The pause varies by half either way, so that callers do not return together.
      auto pause = mean / 2 + std::chrono::microseconds(random() % mean.count());
      if (Deadline::clock::now() + pause >= deadline) throw;
      std::this_thread::sleep_for(pause);
    }
  }
}

void Connection::CallOnce(const std::string& method, const google::protobuf::Message& request,
                          google::protobuf::Message& reply, Deadline deadline) {
  Connect();
  grpc::ClientContext context;
  context.set_deadline(deadline);
  for (const auto& [name, value] : options.headers) context.AddMetadata(name, value);
  grpc::CompletionQueue queue;
  grpc::Status status;
  const std::string path = "/tensorflow.serving." + method;
  auto call = stub_->PrepareUnaryCall(&context, path, request, &queue);
  std::unique_lock lock(mutex_);
  if (cancelled_) context.TryCancel();
  running_.insert(&context);
  lock.unlock();
  call->StartCall();
  call->Finish(&reply, &status, &status);
  void* tag;
  bool ok;
  queue.Next(&tag, &ok);
  lock.lock();
  running_.erase(&context);
  lock.unlock();
  if (!status.ok()) {
    std::size_t code = status.error_code();
    throw ServingError(code < std::size(kCodeNames) ? kCodeNames[code] : "UNKNOWN",
                       status.error_message());
  }
}

}  // namespace widedeep::internal
