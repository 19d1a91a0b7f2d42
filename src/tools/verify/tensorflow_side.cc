// Hands a job to script/run_tensorflow.py, whose docstring describes the files that go back and forth.
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "codecs/npy.h"
#include "codecs/text_file.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/saved_model.h"
#include "tools/verify/sides.h"
#include "tools/verify/subprocess.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::pair<const char*, std::string_view> kScriptFiles[] = {
#include "script.inc"
};

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  AtomicFile file(path);
  for (const std::string_view part : parts) file.write(part);
  file.commit();
}

// Strings travel with a full stop after them, as numpy would drop their trailing NULs.
void write_tensor(const std::string& path, Tensor tensor) {
  if (tensor.dtype() == DType::string) {
    tensor = tensor.clone();
    for (std::string& text : tensor.elements<std::string>()) text += '.';
  }
  const auto [header, body] = encode_npy(tensor);
  write_file(path, {header, {reinterpret_cast<const char*>(body.bytes()), body.byte_size()}});
}

Tensor read_tensor(const std::string& path) {
  const auto file = MappedFile::open(path);
  Tensor tensor = decode_npy(file->bytes(), file);
  if (tensor.dtype() == DType::string) {
    for (std::string& text : tensor.elements<std::string>())
      text.resize(std::max<size_t>(text.size(), 1) - 1);
  }
  return tensor;
}

// The name of an input or an output, and a tensor that it is equal to.
Json endpoint(const ArraySpec& spec, const Value& value, bool may_be_key) {
  const std::string own = to_mark(spec.name);
  const bool is_own = !may_be_key || value.marks.empty() || std::ranges::count(value.marks, own) > 0;
  return {{"name", spec.name},
          {"tensor", is_own             ? own
                     : value.producer() ? value.marks.back()
                                        : value.marks[0]}};
}

Json describe_job(const TensorFlowJob& job, const std::vector<WantedTensor>& wanted) {
  const Signature& signature = job.plain.signature();
  const Graph& graph = job.plain.graph(signature);
  const bool is_keras = job.plain.format().starts_with("Keras");
  const bool has_keys = is_keras || !signature.name.empty();
  const ImportOptions& options = job.options;
  if (is_keras && !options.inputs.empty()) {
    refuse("Keras cannot feed a model in its middle; leave out --inputs, or use --against reference");
  }
  Json document = {
      {"format", job.plain.format()},
      {"path", is_keras ? job.path : find_graph_file(job.path)},
      {"weights", is_keras || options.weights.empty() ? options.weights : find_checkpoint(options.weights)},
      {"signature", signature.name},
      {"ops", supported_tensorflow_ops()},
      {"tags", options.tags},
      {"set", options.set},
      {"has_own_outputs", options.outputs.empty()},
      {"inputs", Json::array()},
      {"outputs", Json::array()},
      {"inner", Json::array()}};
  for (size_t i = 0; i < signature.inputs.size(); ++i)
    document["inputs"].push_back(endpoint(signature.inputs[i], *graph.parameter(i), has_keys));
  for (size_t i = 0; i < signature.outputs.size(); ++i)
    document["outputs"].push_back(endpoint(signature.outputs[i], *graph.results()[i], has_keys));
  for (const auto& [mark, bytes] : wanted) document["inner"].push_back({{"tensor", mark}, {"bytes", bytes}});
  return document;
}

// Returns the script's result.
Json run_script(const TensorFlowJob& job, const PrivateFolder& folder) {
  for (const auto& [name, text] : kScriptFiles) write_file(folder.file(name), {text});
  const std::string script = folder.file("run_tensorflow.py");
  const std::string ending = with_context(
      [] { return "--python"; }, [&] { return run_program({job.python, script}, folder.file("log")); });
  std::error_code absent;
  if (!ending.empty() || !fs::exists(folder.file("result.json"), absent)) {
    const auto log = MappedFile::open(folder.file("log"));
    const std::vector<Line> lines = split_lines(log->bytes());
    fail("{} gave no answer ({}); --python takes a Python, 3.7 or later, that has TensorFlow",
         quote(job.python),
         lines.empty() ? ending : fmt::format("{}: {}", ending, printable(lines.back().text)));
  }
  Json result = Json::parse(MappedFile::open(folder.file("result.json"))->bytes());
  if (result.contains("error")) fail("{}", printable(result["error"].get<std::string>()));
  return result;
}

}  // namespace

Side tensorflow_side(const TensorFlowJob& job, const std::vector<Tensor>& feeds, std::string& name,
                     Strings& notes) {
  return [&](std::span<const WantedTensor> all_wanted, Visit visit) {
    const Signature& signature = job.plain.signature();
    const Marks fetchable = unconditional_marks(job.plain.graph(signature));
    std::vector<WantedTensor> wanted;
    std::ranges::copy_if(all_wanted, std::back_inserter(wanted),
                         [&](const WantedTensor& tensor) { return fetchable.contains(tensor.mark); });

    const PrivateFolder folder;
    const auto file = [&](std::string_view kind, size_t i) {
      return folder.file(fmt::format("{}{}.npy", kind, i));
    };
    const Json description = describe_job(job, wanted);
    write_file(folder.file("job.json"), {description.dump(-1, ' ', true, Json::error_handler_t::replace)});
    for (size_t i = 0; i < feeds.size(); ++i) write_tensor(file("input", i), feeds[i]);

    const Json result = run_script(job, folder);
    name = printable(result["name"].get<std::string>());
    if (result.contains("note")) notes.push_back(printable(result["note"].get<std::string>()));
    for (size_t i = 0; i < wanted.size(); ++i) {
      stop_if_signalled();
      std::error_code absent;
      if (fs::exists(file("inner", i), absent)) visit({{&wanted[i].mark, 1}, read_tensor(file("inner", i))});
    }
    NamedArrays outputs;
    for (size_t i = 0; i < signature.outputs.size(); ++i)
      outputs.push_back({signature.outputs[i].name, read_tensor(file("output", i))});
    return outputs;
  };
}

}  // namespace thaw::core
