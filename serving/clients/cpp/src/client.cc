#include "widedeep/client.h"

#include <algorithm>
#include <exception>
#include <functional>
#include <thread>
#include <utility>

#include "batches.h"
#include "candidates.h"
#include "connection.h"
#include "ranking.h"
#include "recommending.h"
#include "refresher.h"
#include "row_reader.h"
#include "tensor_wire.h"

namespace widedeep {
namespace {

using internal::Deadline;

// How often one call starts again because the model changed under it.
constexpr int kVersionAttempts = 5;
constexpr char kKeptChanging[] = "The model's version kept changing during the call";

// Starts every call. The limit keeps milliseconds::max() from overflowing the clock.
Deadline After(std::chrono::milliseconds timeout) {
  if (internal::InheritedChannels()) {
    throw ServingError("FAILED_PRECONDITION",
                       "This process was forked while a client was connected, and gRPC does not "
                       "survive that. Make the first call after the fork.");
  }
  constexpr std::chrono::milliseconds kCentury = std::chrono::hours(24 * 365 * 100);
  return Deadline::clock::now() + std::clamp(timeout, -kCentury, kCentury);
}

// Returns the chosen signature or else the default one, which must take Examples.
const auto& ExampleSignature(const internal::Signatures& signatures, std::string name) {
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
  return *found;
}

}  // namespace

class Client::Impl : public internal::Connection {
 public:
  // What the server said about one version.
  struct Model {
    internal::Signatures signatures;
    std::string schema_json;
    std::optional<Schema> schema;
  };

  using Connection::Connection;
  using Encoder = std::function<internal::Encoded(const Model&)>;

  ~Impl() { Cancel(); }

  // Returns an answer only from a version that has the schema which `encode` was given.
  Result Score(const std::string& signature, const Encoder& encode) {
    Deadline deadline = After(options.timeout);
    std::shared_ptr<const Model> model = known_.Get();
    if (!model) model = Learn({}, deadline);
    for (int attempt = 0; attempt < kVersionAttempts; ++attempt) {
      std::exception_ptr refusal;  // which a newer version of the model could explain
      try {
        if (auto result = ScoreAs(*model, signature, encode(*model), deadline))
          return *std::move(result);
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
    return known_.Put(Describe(version, deadline));
  }

 private:
  // Has one version score all the Examples, or gives nothing if they must be encoded again.
  std::optional<Result> ScoreAs(const Model& model, const std::string& signature,
                                internal::Encoded request, Deadline deadline) {
    const std::optional<std::string>& context = request.context;
    std::vector<std::string>& examples = request.examples;
    if (examples.empty()) {
      internal::Signatures newest = GetSignatures({}, deadline);
      return internal::NoRows(newest.version, ExampleSignature(newest, signature).second);
    }
    auto send = [&](std::optional<int64_t> version, internal::Batch batch) {
      if (!context) {
        return Send(model.signatures, version, signature, {batch.begin, batch.end}, deadline);
      }
      std::string list = internal::SerializeList(*context, batch);
      return internal::Unpad(Send(model.signatures, version, internal::kRank, {list}, deadline),
                             batch.end - batch.begin);
    };
    std::vector<internal::Batch> batches =
        internal::Split(examples, options.batch_size, context ? context->size() : 0);
    std::vector<Result> parts;
    parts.push_back(send({}, batches[0]));
    int64_t version = parts[0].version;
    try {
      if (version != model.signatures.version &&
          Learn(version, deadline)->schema_json != model.schema_json) {
        return {};
      }
      // The version that answered first scores the rest, so that all scores are of one model.
      while (parts.size() < batches.size()) parts.push_back(send(version, batches[parts.size()]));
      std::optional<Result> result = internal::Join(std::move(parts), batches);
      // If the answers cannot be joined, all the rows go again as one request.
      if (!result) result = send(version, {batches.front().begin, batches.back().end});
      if (context) {
        internal::AddClassOutputs(*model.schema, *result);
        // Serialized Examples merge when they are joined.
        for (std::string& example : examples) example.insert(0, *context);
      }
      result->examples = std::move(examples);
      return result;
    } catch (const ServingError& error) {
      if (error.code() == "NOT_FOUND") return {};  // that version was unloaded meanwhile
      throw;
    }
  }

  std::shared_ptr<const Model> Describe(std::optional<int64_t> version, Deadline deadline) {
    for (int attempt = 0; attempt < kVersionAttempts; ++attempt) {
      auto model = std::make_shared<Model>();
      model->signatures = GetSignatures(version, deadline);
      try {
        if (model->signatures.by_name.count("schema")) FetchSchema(*model, deadline);
        return model;
      } catch (const ServingError& error) {
        if (error.code() != "NOT_FOUND") throw;  // else it was unloaded between the two requests
      }
    }
    throw ServingError("ABORTED", kKeptChanging);
  }

  void FetchSchema(Model& model, Deadline deadline) {
    Result result = Send(model.signatures, model.signatures.version, "schema", {""}, deadline);
    auto* texts = std::get_if<std::vector<std::string>>(&result.outputs["schema"].values);
    if (!texts || texts->size() != 1) {
      throw ServingError("INTERNAL", "The model's \"schema\" signature returned no schema");
    }
    model.schema_json = texts->front();
    model.schema = Schema::Parse(model.schema_json);
  }

  Result Send(const internal::Signatures& signatures, std::optional<int64_t> version,
              const std::string& chosen, std::vector<std::string> examples, Deadline deadline) {
    const auto& [name, signature] = ExampleSignature(signatures, chosen);
    std::map<std::string, Tensor> inputs;
    inputs[signature.inputs().begin()->first] = Tensor::Vector(std::move(examples));
    return Predict(version, name, inputs, deadline);
  }

  internal::Refresher<Model> known_{
      [this](std::chrono::seconds timeout) { return Describe({}, After(timeout)); }};
};

Client::Client(const std::string& target, const std::string& model_name, const Options& options) {
  if (options.version && !options.label.empty()) {
    throw std::invalid_argument("Give a version or a label, not both");
  }
  if (options.timeout.count() <= 0 || options.batch_size == 0) {
    throw std::invalid_argument("timeout and batch_size must be above 0");
  }
  if (options.tls && options.tls->cert.empty() != options.tls->key.empty()) {
    throw std::invalid_argument("Give both tls.cert and tls.key, or neither");
  }
  // A child must neither close its parent's connection nor wait for a thread that it lacks.
  impl_.reset(new Impl(target, model_name, options), [](Impl* impl) {
    if (!internal::InheritedChannels()) delete impl;
  });
}

Result Client::Predict(const std::vector<Row>& rows) const {
  return impl_->Score(impl_->options.signature, [&](const Impl::Model& model) {
    internal::RowReader reader(model.schema, false);
    return internal::Encoded{{}, reader.Encode(rows, impl_->options.allow_similar_keys)};
  });
}

Result Client::Rank(const Row& context, const std::vector<Row>& candidates) const {
  std::string signature =
      impl_->options.signature == internal::kRank ? "" : impl_->options.signature;
  return impl_->Score(signature, [&](const Impl::Model& model) {
    bool has_rank = model.signatures.by_name.count(internal::kRank) && model.schema &&
                    !model.schema->context.empty();
    bool can_rank = has_rank && (signature.empty() || signature == "predict");
    return internal::EncodeCandidates(context, candidates, model.schema, can_rank,
                                      impl_->options.allow_similar_keys);
  });
}

Recommendation Client::Recommend(const Row& context, int k, const Value& exclude) const {
  Row options = internal::RecommendOptions(k, exclude);
  return internal::ReadRecommendation(
      impl_->Score(internal::kRecommend, [&](const Impl::Model& model) {
        return internal::Encoded{{},
                                 {internal::EncodeUser(context, options, model.schema,
                                                       impl_->options.allow_similar_keys)}};
      }));
}

Result Client::PredictExamples(const std::vector<std::string>& examples) const {
  return impl_->Score(impl_->options.signature, [&](const Impl::Model&) {
    return internal::Encoded{{}, examples};
  });
}

Result Client::PredictTensors(const std::string& signature,
                              const std::map<std::string, Tensor>& inputs) const {
  Deadline deadline = After(impl_->options.timeout);
  auto has_no_rows = [](const auto& input) {
    return !input.second.shape.empty() && input.second.shape[0] == 0;
  };
  if (inputs.empty() || !std::all_of(inputs.begin(), inputs.end(), has_no_rows)) {
    return impl_->Predict({}, signature, inputs, deadline);
  }
  for (const auto& [name, tensor] : inputs) internal::CheckSize(name, tensor);
  internal::Signatures newest = impl_->GetSignatures({}, deadline);
  auto found = newest.by_name.find(signature.empty() ? "serving_default" : signature);
  if (found == newest.by_name.end()) {
    throw ServingError("FAILED_PRECONDITION", "The model has no signature \"" + signature + '"');
  }
  return internal::NoRows(newest.version, found->second);
}

std::optional<Schema> Client::GetSchema() const {
  return impl_->Learn({}, After(impl_->options.timeout))->schema;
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
      bool not_ready = code == "UNAVAILABLE" || code == "NOT_FOUND" || code == "INVALID_ARGUMENT";
      if (!not_ready && !internal::IsBusy(error)) throw;
      last = error.what();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  throw ServingError("DEADLINE_EXCEEDED",
                     "The model " + impl_->model_name + " is not ready: " + last);
}

}  // namespace widedeep
