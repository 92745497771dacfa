// Drives the client for the cross-language tests, whose drivers.py describes the commands.

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <thread>

#include "widedeep/client.h"
#include "widedeep/example.h"
#include "widedeep/record_writer.h"
#include "widedeep/version.h"

namespace {

using Json = google::protobuf::Value;
using widedeep::Tensor;

std::optional<widedeep::Client> client;

Json& At(Json& object, const std::string& key) {
  return (*object.mutable_struct_value()->mutable_fields())[key];
}
Json& Append(Json& list) { return *list.mutable_list_value()->add_values(); }
std::string Text(Json& object, const std::string& key) { return At(object, key).string_value(); }
const auto& Items(Json& object, const std::string& key) {
  return At(object, key).list_value().values();
}
Json& NewList(Json& json) { return json.mutable_list_value(), json; }

std::string ReadFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string Unhex(const std::string& hex) {
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2)
    bytes += char(std::stoi(hex.substr(i, 2), nullptr, 16));
  return bytes;
}

void AppendHex(const std::vector<std::string>& examples, Json& list) {
  NewList(list);
  for (const std::string& example : examples) {
    std::string hex;
    for (unsigned char byte : example)
      hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    Append(list).set_string_value(hex);
  }
}

widedeep::Value NativeValue(const Json& cell) {
  if (cell.has_bool_value()) return cell.bool_value();
  if (cell.has_string_value()) return cell.string_value();
  if (cell.has_list_value()) {
    widedeep::Value::List items;
    for (const Json& item : cell.list_value().values()) items.push_back(NativeValue(item));
    return items;
  }
  for (const auto& [tag, json] : cell.struct_value().fields()) {
    const std::string& text = json.string_value();
    if (tag == "object") {
      widedeep::Row row;
      for (const auto& [name, inner] : json.struct_value().fields()) row[name] = NativeValue(inner);
      return row;
    }
    if (tag == "int") return std::stoll(text);
    if (tag == "float") return std::stod(text);
    if (tag == "hex") return Unhex(text);
    return widedeep::Value::Time() + std::chrono::milliseconds(std::stoll(text));
  }
  return nullptr;
}

template <typename T>
std::vector<T> NativeValues(Json& input) {
  std::vector<T> values;
  for (const Json& item : Items(input, "values")) {
    T value;
    if constexpr (std::is_same_v<T, std::string>) {
      value = item.string_value();
    } else {
      std::istringstream(item.string_value()) >> std::boolalpha >> value;
    }
    values.push_back(value);
  }
  return values;
}

Tensor NativeTensor(Json input) {
  Tensor tensor;
  for (const Json& size : Items(input, "shape")) tensor.shape.push_back(size.number_value());
  std::string type = Text(input, "type");
  if (type == "float32") tensor.values = NativeValues<float>(input);
  if (type == "float64") tensor.values = NativeValues<double>(input);
  if (type == "int32") tensor.values = NativeValues<int32_t>(input);
  if (type == "int64") tensor.values = NativeValues<int64_t>(input);
  if (type == "bool") tensor.values = NativeValues<bool>(input);
  if (type == "string") tensor.values = NativeValues<std::string>(input);
  return tensor;
}

void Describe(const widedeep::Result& result, Json& out) {
  const char* types[] = {"float32", "float64", "int32", "int64", "bool", "string"};
  At(out, "version").set_number_value(result.version);
  AppendHex(result.examples, At(out, "examples"));
  for (const auto& [name, tensor] : result.outputs) {
    Json& output = At(At(out, "outputs"), name);
    At(output, "type").set_string_value(types[tensor.values.index()]);
    Json& shape = NewList(At(output, "shape"));
    for (int64_t size : tensor.shape) Append(shape).set_number_value(size);
    Json& texts = NewList(At(output, "values"));
    auto print = [&](const auto& values) {
      for (const auto& value : values) {
        std::ostringstream text;
        text << std::boolalpha << std::setprecision(17) << value;
        Append(texts).set_string_value(text.str());
      }
    };
    std::visit(print, tensor.values);
  }
}

void Connect(Json& job, std::chrono::milliseconds timeout) {
  widedeep::Options options;
  if (At(job, "version").has_number_value()) options.version = At(job, "version").number_value();
  options.label = Text(job, "label");
  options.signature = Text(job, "signature");
  options.timeout = timeout;
  options.allow_similar_keys = At(job, "allow_similar_keys").bool_value();
  if (At(job, "batch_size").has_number_value())
    options.batch_size = At(job, "batch_size").number_value();
  for (const auto& [name, value] : At(job, "headers").struct_value().fields()) {
    options.headers[name] = value.string_value();
  }
  if (!Text(job, "ca").empty()) {
    options.tls = {ReadFile(Text(job, "ca")), ReadFile(Text(job, "cert")),
                   ReadFile(Text(job, "key"))};
  }
  client.emplace(Text(job, "target"), Text(job, "model"), options);
}

void Encode(Json& job, const std::vector<widedeep::Row>& rows, Json& out) {
  std::optional<widedeep::Schema> schema;
  if (!Text(job, "schema").empty()) schema = widedeep::Schema::Parse(Text(job, "schema"));
  std::vector<std::string> examples = widedeep::Encode(rows, schema);
  if (Text(job, "path").empty()) return AppendHex(examples, out);
  std::ofstream file(Text(job, "path"), std::ios::binary);
  widedeep::RecordWriter(file).Write(examples);
}

// Returns 0 if a child scores the rows, 1 if it is refused for the fork, and else another number.
int PredictInChild(const std::vector<widedeep::Row>& rows) {
  if (pid_t child = fork()) {
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  alarm(30);
  int outcome = 0;
  try {
    client->Predict(rows);
  } catch (const widedeep::ServingError& error) {
    outcome = std::string(error.what()).find("forked") == std::string::npos ? 2 : 1;
  }
  client.reset();
  _exit(outcome);
}

void Run(Json& job, Json& out) {
  std::string op = Text(job, "op");
  std::chrono::milliseconds timeout(int64_t(At(job, "timeout").number_value() * 1000));
  std::vector<widedeep::Row> rows;
  for (const Json& given : Items(job, "rows")) {
    widedeep::Row& row = rows.emplace_back();
    for (const auto& [name, cell] : given.struct_value().fields()) row[name] = NativeValue(cell);
  }
  if (op == "connect") Connect(job, timeout);
  if (op == "encode") Encode(job, rows, out);
  if (op == "wait") client->WaitUntilReady(timeout);
  if (op == "predict") Describe(client->Predict(rows), out);
  if (op == "rank") Describe(client->Rank(*NativeValue(At(job, "context")).row(), rows), out);
  if (op == "recommend") {
    widedeep::Recommendation best =
        client->Recommend(*NativeValue(At(job, "context")).row(), At(job, "k").number_value(),
                          NativeValue(At(job, "exclude")));
    At(out, "version").set_number_value(best.version);
    Json& items = NewList(At(out, "items"));
    for (const std::string& item : best.items) Append(items).set_string_value(item);
    Json& scores = NewList(At(out, "scores"));
    for (float score : best.scores) Append(scores).set_number_value(score);
  }
  if (op == "labels") {
    widedeep::Schema schema = *client->GetSchema();
    Json& labels = Append(out);
    for (const widedeep::Label& label : schema.labels) {
      Json& one = Append(labels);
      Append(one).set_string_value(schema.OutputName(label.name, "logits"));
      Append(one).set_string_value(label.task);
      auto& classes = *Append(one).mutable_list_value();
      for (const std::string& name : label.classes) classes.add_values()->set_string_value(name);
    }
    Json& context = Append(out);
    for (const std::string& name : schema.context) Append(context).set_string_value(name);
  }
  if (op == "fork") out.set_number_value(PredictInChild(rows));
  if (op == "examples") {
    std::vector<std::string> examples;
    for (const Json& hex : Items(job, "examples")) examples.push_back(Unhex(hex.string_value()));
    Describe(client->PredictExamples(examples), out);
  }
  if (op == "tensors") {
    std::map<std::string, Tensor> inputs;
    for (const auto& [name, input] : At(job, "inputs").struct_value().fields())
      inputs[name] = NativeTensor(input);
    Describe(client->PredictTensors(Text(job, "signature"), inputs), out);
  }
  if (op == "classes") {
    widedeep::Schema schema = client->GetSchema().value_or(widedeep::Schema());
    for (const std::string& name : schema.classes) Append(out).set_string_value(name);
  }
  if (op == "status") {
    for (const widedeep::VersionStatus& status : client->GetStatus()) {
      Json& one = Append(out);
      Append(one).set_number_value(status.version);
      Append(one).set_string_value(status.state);
      Append(one).set_string_value(status.error);
    }
  }
}

void Answer(Json job, Json* reply) {
  auto fail = [&](const std::string& code, const std::exception& error) {
    At(*reply, "code").set_string_value(code);
    At(*reply, "message").set_string_value(error.what());
  };
  try {
    At(*reply, "value").set_null_value({});
    Run(job, At(*reply, "value"));
  } catch (const widedeep::ServingError& error) {
    fail(error.code(), error);
  } catch (const widedeep::RowError& error) {
    fail("ROW", error);
  } catch (const std::invalid_argument& error) {
    fail("UNKNOWN", error);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1 && std::string(arguments[1]) == "--version") {
    std::cout << widedeep::kVersion << std::endl;
    return 0;
  }
  for (std::string line; std::getline(std::cin, line);) {
    Json job, replies;
    if (!google::protobuf::util::JsonStringToMessage(line, &job).ok()) return 1;
    std::vector<std::thread> threads;
    for (int left = At(job, "threads").number_value(); left > 0; --left) {
      threads.emplace_back(Answer, job, &Append(replies));
    }
    for (std::thread& thread : threads) thread.join();
    std::string text;
    if (!google::protobuf::util::MessageToJsonString(replies, &text).ok()) return 1;
    std::cout << text << std::endl;
  }
  client.reset();
}
