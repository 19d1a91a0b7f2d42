#include "serve/metadata.h"

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "serve/json_writer.h"

namespace thaw::core::serve {
namespace {

std::string text(std::string_view value) {
  std::string out;
  write_text(out, value);
  return out;
}

std::string tensorflow_name(DType dtype) {
  if (dtype == DType::float32) return "DT_FLOAT";
  if (dtype == DType::float64) return "DT_DOUBLE";
  if (dtype == DType::float16) return "DT_HALF";
  return "DT_" + absl::AsciiStrToUpper(std::string(to_string(dtype)));
}

std::string describe_tensors(const std::vector<ArraySpec>& specs,
                             const std::map<std::string, std::string>& tensors) {
  Strings described;
  for (const ArraySpec& spec : specs) {
    Strings dims;
    for (const int64_t dim : spec.shape) dims.push_back(fmt::format(R"({{"size": "{}", "name": ""}})", dim));
    const auto tensor = tensors.find(spec.name);
    const std::string own_name = spec.name.find(':') == spec.name.npos ? spec.name + ":0" : spec.name;
    described.push_back(fmt::format(
        R"({}: {{"dtype": "{}", "tensor_shape": {{"dim": [{}], "unknown_rank": {}}}, "name": {}}})",
        text(spec.name), tensorflow_name(spec.dtype), join(dims), !spec.shape.has_rank(),
        text(tensor == tensors.end() ? own_name : tensor->second)));
  }
  return join(described);
}

std::string describe_signature(const Signature& signature, const Declarations& declared) {
  const auto found = declared.find(signature.name);
  const Declaration own = found == declared.end() ? Declaration{"tensorflow/serving/predict"} : found->second;
  return fmt::format(R"({}: {{"inputs": {{{}}}, "outputs": {{{}}}, "method_name": {}}})",
                     text(signature.name.empty() ? kServingDefault : signature.name),
                     describe_tensors(signature.inputs, own.inputs),
                     describe_tensors(signature.outputs, own.outputs), text(own.method));
}

}  // namespace

std::string describe_signatures(std::string_view name, int64_t version, const Engine& engine,
                                const Declarations& declared) {
  Strings keys = engine.signature_names();
  if (keys.empty()) keys.emplace_back();
  Strings signatures;
  for (const std::string& key : keys)
    signatures.push_back(describe_signature(engine.signature(key), declared));
  return fmt::format(R"({{"model_spec": {{"name": {}, "signature_name": "", "version": "{}"}}, )"
                     R"("metadata": {{"signature_def": {{"signature_def": {{{}}}}}}}}})"
                     "\n",
                     text(name), version, join(signatures));
}

}  // namespace thaw::core::serve
