#include "formats/tensorflow/start_values.h"

#include "base/text.h"
#include "formats/tensorflow/entry.h"
#include "ir/infer.h"

namespace thaw::core {
namespace {

std::string listed(const Strings& names) {
  constexpr size_t kMostListed = 20;
  Strings shown;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) shown.push_back(quote(names[i]));
  return join(shown) +
         (names.size() > kMostListed ? fmt::format(" and {} more", names.size() - kMostListed) : "");
}

// The result of a graph without inputs, effects or regions; else an empty Tensor.
Tensor constant_result(Graph& graph) {
  if (!graph.parameters().empty() || graph.results().size() != 1) return {};
  evaluate_known_nodes(graph);
  const Tensor* result = graph.results()[0]->type.known_value();
  return result ? *result : Tensor{};
}

}  // namespace

Tensor StartValues::find(const std::string& name, const Type& type) {
  const auto found = restores_.variables.find(name);
  const Restores::Variable variable =
      found == restores_.variables.end() ? Restores::Variable{} : found->second;
  if (Tensor value = restored(name, variable)) {
    if (value.dtype() != type.dtype || !compatible(value.shape(), type.shape)) {
      fail("the variable {} is {} in the graph and {} in the checkpoint {}; they do not belong together",
           quote(name), type, value, quote(checkpoint_->prefix()));
    }
    has_restored_ = true;
    return value;
  }
  if (variable.is_saved() && is_own_checkpoint_) return {};
  Tensor value = initial(variable);
  if (value) initialised_.push_back(name);
  return value;
}

void StartValues::conclude(Strings missing, ImportReport& report) const {
  // If nothing at all was restored, the initialisers would give the answers of an untrained model.
  for (const std::string& name : initialised_) {
    if (!has_restored_ && restores_.variables.at(name).is_saved()) missing.push_back(name);
  }
  if (!missing.empty() && checkpoint_) {
    fail("the checkpoint {} lacks variables that the model reads: {}; name the right one with --weights",
         quote(checkpoint_->prefix()), listed(missing));
  }
  require(
      missing.empty() || !is_own_checkpoint_,
      "its weights were not found: {}.index is missing beside it; copy the whole folder of the SavedModel",
      kOwnCheckpoint);
  require(missing.empty(),
          "its weights are stored apart from it, and were not found; name their checkpoint with --weights. "
          "It reads the variables {}",
          listed(missing));
  if (initialised_.empty()) return;
  report.repairs.push_back(
      fmt::format("Variables with no saved value start from their initialisers: {}.", listed(initialised_)));
}

Tensor StartValues::restored(const std::string& name, const Restores::Variable& variable) const {
  if (!checkpoint_) return {};
  if (variable.computed) return evaluate(*variable.computed, true);
  for (const SavedTensor& saved : variable.saved) {
    if (checkpoint_->find(saved.key)) return checkpoint_->read(saved.key, saved.box);
  }
  if (Tensor value = saved_under(name)) return value;
  return variable.node < 0 ? Tensor{} : saved_under(model_.graph()[variable.node].name);
}

Tensor StartValues::initial(const Restores::Variable& variable) const {
  Tensor value = variable.initial ? evaluate(*variable.initial, false) : Tensor{};
  if (value || variable.is_saved()) return value;
  // State that no saver keeps is often zeroed by a reset op, and has a random initialiser or has lost it.
  for (const Port port : variable.assigned) {
    const Tensor constant = evaluate(port, false);
    if (constant && value && !identical(constant, value)) return {};
    if (constant) value = constant;
  }
  return value;
}

// A partitioned variable's "NAME/part_N" is the Nth slice of NAME.
Tensor StartValues::saved_under(std::string_view name) const {
  if (checkpoint_->find(name)) return checkpoint_->read(name);
  constexpr std::string_view kPart = "/part_";
  const size_t split = name.rfind(kPart);
  const Checkpoint::Stored* whole =
      split == std::string_view::npos ? nullptr : checkpoint_->find(name.substr(0, split));
  if (!whole) return {};
  std::vector<Box> boxes;
  for (const Checkpoint::Piece& piece : whole->pieces) boxes.push_back(piece.box);
  std::ranges::sort(boxes, {}, &Box::start);
  for (size_t part = 0; part < boxes.size(); ++part) {
    if (name.substr(split + kPart.size()) == std::to_string(part))
      return checkpoint_->read(name.substr(0, split), boxes[part]);
  }
  return {};
}

Tensor StartValues::evaluate(Port port, bool may_restore) const {
  const std::string tensor = model_.graph().name_of(port);
  EntryRequest request{.outputs = std::vector<NamedTensor>{{tensor, tensor}}};
  for (const auto& output : restores_.outputs) {
    if (!may_restore) break;
    request.supplied[output.first] = [this, &saved = output.second](Builder& builder) {
      return builder.constant(checkpoint_->read(saved.key, saved.box));
    };
  }
  ImportReport report;
  const Entry entry = import_entry(model_, request, {}, report);
  if (may_restore) require_supported(report);
  return report.unsupported.empty() ? constant_result(*entry.graph) : Tensor{};
}

}  // namespace thaw::core
