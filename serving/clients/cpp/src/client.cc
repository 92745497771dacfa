#include "widedeep/client.h"

#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "connection.h"
#include "widedeep/example.h"

namespace widedeep {
namespace {

using internal::Deadline;

// How often one call starts again because the model changed under it.
constexpr int kVersionAttempts = 5;
// A server can be restarted with another model under the same version number.
constexpr std::chrono::seconds kSchemaLifetime{10};
constexpr char kKeptChanging[] = "The model's version kept changing during the call";

Deadline After(std::chrono::milliseconds timeout) { return Deadline::clock::now() + timeout; }

}  // namespace

class Client::Impl : public internal::Connection {
 public:
  // What the server said about one version.
  struct Model {
    internal::Signatures signatures;
    std::string schema_json;
    std::optional<Schema> request_schema;  // a request carries no label and no weight
    std::chrono::steady_clock::time_point expiry =
        std::chrono::steady_clock::now() + kSchemaLifetime;
  };

  using Connection::Connection;
  using Encoder = std::function<std::vector<std::string>(const std::optional<Schema>&)>;

  // Returns an answer only from a version that has the schema which `encode` was given.
  Result Score(const Encoder& encode) {
    Deadline deadline = After(options.timeout);
    std::shared_ptr<const Model> model = Known(deadline);
    for (int attempt = 0; attempt < kVersionAttempts; ++attempt) {
      std::exception_ptr refusal;  // which a newer version of the model could explain
      try {
        Result result =
            Send(model->signatures, {}, options.signature, encode(model->request_schema), deadline);
        if (HasSchemaOf(result.version, *model, deadline)) return result;
      } catch (const RowError&) {
        refusal = std::current_exception();
      } catch (const ServingError& error) {
        if (error.code() != "INVALID_ARGUMENT" && error.code() != "FAILED_PRECONDITION") throw;
        refusal = std::current_exception();
      }
      std::shared_ptr<const Model> tried = std::exchange(model, Learn({}, deadline));
      if (refusal && model->signatures.version == tried->signatures.version &&
          model->schema_json == tried->schema_json) {
        std::rethrow_exception(refusal);
      }
    }
    throw ServingError("ABORTED", kKeptChanging);
  }

  std::shared_ptr<const Model> Learn(std::optional<int64_t> version, Deadline deadline) {
    for (int attempt = 0; attempt < kVersionAttempts; ++attempt) {
      auto model = std::make_shared<Model>();
      model->signatures = GetSignatures(version, deadline);
      try {
        if (model->signatures.by_name.count("schema")) FetchSchema(*model, deadline);
      } catch (const ServingError& error) {
        if (error.code() == "NOT_FOUND") continue;  // unloaded between the two requests
        throw;
      }
      std::lock_guard lock(mutex_);
      return known_ = model;
    }
    throw ServingError("ABORTED", kKeptChanging);
  }

 private:
  std::shared_ptr<const Model> Known(Deadline deadline) {
    if (std::lock_guard lock(mutex_); known_ && std::chrono::steady_clock::now() < known_->expiry) {
      return known_;
    }
    return Learn({}, deadline);
  }

  bool HasSchemaOf(int64_t version, const Model& model, Deadline deadline) {
    try {
      return version == model.signatures.version ||
             Learn(version, deadline)->schema_json == model.schema_json;
    } catch (const ServingError& error) {
      if (error.code() == "NOT_FOUND") return false;
      throw;
    }
  }

  void FetchSchema(Model& model, Deadline deadline) {
    Result result = Send(model.signatures, model.signatures.version, "schema", {""}, deadline);
    model.schema_json = result.outputs.at("schema").Flat<std::string>().at(0);
    model.request_schema = Schema::Parse(model.schema_json);
    model.request_schema->label = model.request_schema->weight = std::nullopt;
  }

  Result Send(const internal::Signatures& signatures, std::optional<int64_t> version,
              std::string name, std::vector<std::string> examples, Deadline deadline) {
    if (name.empty()) name = signatures.by_name.count("predict") ? "predict" : "serving_default";
    auto found = signatures.by_name.find(name);
    if (found == signatures.by_name.end() || found->second.inputs().size() != 1 ||
        found->second.inputs().begin()->second.dtype() != wire::DT_STRING) {
      std::string names;
      for (const auto& signature : signatures.by_name) names += " " + signature.first;
      throw ServingError("FAILED_PRECONDITION", "The model has no signature \"" + name +
                                                    "\" that takes serialized Examples; it has" +
                                                    names);
    }
    std::map<std::string, Tensor> inputs;
    Tensor& batch = inputs[found->second.inputs().begin()->first] =
        Tensor::Vector(std::move(examples));
    Result result = Predict(version, name, inputs, deadline);
    result.examples = std::get<std::vector<std::string>>(std::move(batch.values));
    return result;
  }

  std::mutex mutex_;
  std::shared_ptr<const Model> known_;
};

Client::Client(const std::string& target, const std::string& model_name, const Options& options) {
  if (options.version && !options.label.empty()) {
    throw std::invalid_argument("Give a version or a label, not both");
  }
  impl_ = std::make_shared<Impl>(target, model_name, options);
}

Result Client::Predict(const std::vector<Row>& rows) const {
  return impl_->Score([&](const std::optional<Schema>& schema) { return Encode(rows, schema); });
}

Result Client::PredictExamples(const std::vector<std::string>& examples) const {
  return impl_->Score([&](const std::optional<Schema>&) { return examples; });
}

Result Client::PredictTensors(const std::string& signature,
                              const std::map<std::string, Tensor>& inputs) const {
  return impl_->Predict({}, signature, inputs, After(impl_->options.timeout));
}

std::optional<Schema> Client::GetSchema() const {
  auto model = impl_->Learn({}, After(impl_->options.timeout));
  if (!model->request_schema) return std::nullopt;
  return Schema::Parse(model->schema_json);
}

std::vector<VersionStatus> Client::GetStatus() const {
  return impl_->GetStatus(After(impl_->options.timeout));
}

void Client::WaitUntilReady(std::chrono::milliseconds timeout) const {
  std::string last = "no answer";
  for (Deadline deadline = After(timeout); Deadline::clock::now() < deadline;) {
    try {
      impl_->GetSignatures({}, deadline);
      return;
    } catch (const ServingError& error) {
      const std::string& code = error.code();
      if (code == "DEADLINE_EXCEEDED") break;
      // A label is an invalid argument until the server's config assigns it.
      if (code != "UNAVAILABLE" && code != "NOT_FOUND" && code != "INVALID_ARGUMENT") throw;
      last = error.what();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  throw ServingError("DEADLINE_EXCEEDED",
                     "The model " + impl_->model_name + " is not ready: " + last);
}

}  // namespace widedeep
