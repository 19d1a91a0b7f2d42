#include "formats/tensorflow/signatures.h"

#include "base/text.h"
#include "formats/tensorflow/values.h"
#include "saved_model.pb.h"

namespace thaw::core {
namespace {

using NamedTensors = std::vector<NamedTensor>;

void add_parts(const std::string& key, const proto::TensorInfo& info, NamedTensors& tensors) {
  if (info.has_coo_sparse()) {
    tensors.push_back({key + "/indices", info.coo_sparse().indices_tensor_name()});
    tensors.push_back({key + "/values", info.coo_sparse().values_tensor_name()});
    tensors.push_back({key + "/dense_shape", info.coo_sparse().dense_shape_tensor_name()});
  } else if (info.has_composite_tensor()) {
    int number = 0;
    for (const auto& part : info.composite_tensor().components())
      add_parts(fmt::format("{}/{}", key, number++), part, tensors);
  } else {
    tensors.push_back({key, info.name()});
  }
}

// The entries of a protobuf map, whose order in the file means nothing.
template <typename Entry>
std::vector<const Entry*> by_key(const google::protobuf::RepeatedPtrField<Entry>& entries) {
  std::vector<const Entry*> sorted(entries.pointer_begin(), entries.pointer_end());
  std::ranges::sort(sorted, is_naturally_before,
                    [](const Entry* entry) -> std::string_view { return entry->key(); });
  return sorted;
}

StoredSignature read_signature(const std::string& name, const proto::SignatureDef& def) {
  StoredSignature signature{name};
  for (const auto* input : by_key(def.inputs())) add_parts(input->key(), input->value(), signature.inputs);
  for (const auto* output : by_key(def.outputs()))
    add_parts(output->key(), output->value(), signature.outputs);
  for (auto fallback : def.defaults())
    signature.defaults[fallback.key()] = take_tensor(*fallback.mutable_value());
  return signature;
}

NamedTensors bindings_of(const proto::Signatures::Signature& signature) {
  NamedTensors tensors;
  for (const auto* entry : by_key(signature.generic_signature().map()))
    tensors.push_back({entry->key(), entry->value().tensor_name()});
  return tensors;
}

// With the keys that TensorFlow Serving gives a session bundle's tensors.
void add_typed(std::string name, const proto::Signatures::Signature& def, std::vector<StoredSignature>& all) {
  const auto& regression = def.regression_signature();
  const auto& classification = def.classification_signature();
  const auto& input = def.has_regression_signature() ? regression.input() : classification.input();
  StoredSignature signature{std::move(name),
                            {{"inputs", input.tensor_name()}},
                            {{"classes", classification.classes().tensor_name()},
                             {"outputs", regression.output().tensor_name()},
                             {"scores", classification.scores().tensor_name()}}};
  std::erase_if(signature.outputs, [](const NamedTensor& output) { return output.tensor.empty(); });
  if (!signature.outputs.empty()) all.push_back(std::move(signature));
}

void add_bundle_signatures(const proto::Signatures& bundle, std::vector<StoredSignature>& all) {
  StoredSignature generic{std::string(kDefaultSignature)};
  for (const auto& named : bundle.named_signatures()) {
    if (named.key() == "inputs") generic.inputs = bindings_of(named.value());
    if (named.key() == "outputs") generic.outputs = bindings_of(named.value());
    add_typed(named.key(), named.value(), all);
  }
  add_typed(generic.outputs.empty() ? generic.name : generic.name + "_from_default",
            bundle.default_signature(), all);
  if (!generic.outputs.empty()) all.push_back(std::move(generic));
}

std::string_view take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of('0'), text.size()));
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

const proto::CollectionDef& collection(const proto::MetaGraphDef& meta, std::string_view key) {
  for (const auto& entry : meta.collection_def()) {
    if (entry.key() == key) return entry.value();
  }
  return proto::CollectionDef::default_instance();
}

std::vector<StoredSignature> read_signatures(const proto::MetaGraphDef& meta) {
  std::vector<StoredSignature> all;
  for (const auto& entry : meta.signature_def()) {
    if (!entry.key().starts_with("__saved_model_")) all.push_back(read_signature(entry.key(), entry.value()));
  }
  for (const auto& packed : collection(meta, "serving_signatures").any_list().value()) {
    proto::Signatures bundle;
    if (all.empty() && bundle.ParseFromString(packed.value())) add_bundle_signatures(bundle, all);
  }
  std::ranges::sort(all, is_naturally_before, &StoredSignature::name);
  return all;
}

std::vector<StoredSignature> choose_signatures(std::vector<StoredSignature> all,
                                               const ImportOptions& options) {
  Strings names;
  for (const StoredSignature& signature : all) names.push_back(signature.name);
  const bool has_default = all.size() == 1 || std::ranges::count(names, kDefaultSignature) > 0;
  const bool takes_first = options.takes_any_signature && !all.empty() && options.outputs.empty();
  if (options.signature.empty() && !has_default && !takes_first) {
    require(all.empty() || !options.outputs.empty(),
            "it has no signature {}; choose one with --signature: {}", quote(kDefaultSignature),
            printable(join(names)));
    return {};
  }
  std::string_view wanted = options.signature;
  if (wanted.empty()) wanted = all.size() == 1 || !has_default ? names[0] : kDefaultSignature;
  const auto chosen = std::ranges::find(all, wanted, &StoredSignature::name);
  require(!all.empty(), "it has no signatures, so it has no {}; leave out --signature", quote(wanted));
  require(chosen != all.end(), "it has no signature {}; its signatures are {}", quote(wanted),
          printable(join(names)));
  std::rotate(all.begin(), chosen, chosen + 1);
  // Without a default the user had to choose, so the choice does not say that the others are unwanted.
  const bool is_narrowed = !options.signature.empty() && has_default;
  if (is_narrowed || !options.inputs.empty() || !options.outputs.empty()) all.resize(1);
  return all;
}

bool is_naturally_before(std::string_view a, std::string_view b) {
  const bool is_plainly_before = a < b;
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  while (!a.empty() && !b.empty()) {
    if (is_digit(a.front()) && is_digit(b.front())) {
      const std::string_view x = take_number(a);
      const std::string_view y = take_number(b);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (a.front() != b.front()) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? is_plainly_before : a.empty();
}

}  // namespace thaw::core
