#include "api/portable.h"

#include <filesystem>

#include "api/simplify.h"
#include "base/mapped_tensor.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/plan/tables.h"

namespace thaw::core {

Plan open_model(const std::string& path, const ImportOptions& options) {
  if (is_plan(path)) return read_plan(path, options);
  Imported imported = import_model(path, options);
  return {std::move(imported.module), std::move(imported.report), read_notes(path)};
}

PortableModel::PortableModel(Plan plan)
    : plan_(std::move(plan)), is_simplified_(plan_.module.entries.size(), plan_.is_from_file) {}

Entry PortableModel::entry(size_t index, bool simplified) const {
  const Entry& kept = plan_.module.entries.at(index);
  const std::lock_guard lock(mutex_);
  if (simplified && !is_simplified_[index]) {
    simplify(*kept.graph);
    is_simplified_[index] = true;
  }
  return {kept.signature, kept.input_names, kept.output_names, kept.defaults, kept.graph->clone()};
}

std::unique_ptr<Graph> PortableModel::initializer() const {
  return plan_.module.initializer ? plan_.module.initializer->clone() : nullptr;
}

void PortableModel::save(const std::string& path, PlanSettings settings,
                         std::optional<PlanRecord> record) const {
  AtomicFile file(path);
  write(file, std::move(settings), std::move(record));
  file.commit();
}

Module PortableModel::storable(size_t entries) const {
  require_unchanged();
  Module module{{}, initializer()};
  if (module.initializer) {
    plan::restore_gathers(*module.initializer);
    simplify(*module.initializer);
  }
  for (size_t i = 0; i < entries; ++i) module.entries.push_back(entry(i, true));
  for (const Entry& each : module.entries) plan::restore_gathers(*each.graph);
  return module;
}

void PortableModel::write(AtomicFile& file, PlanSettings settings, std::optional<PlanRecord> record) const {
  write_plan({storable(plan_.module.entries.size()), plan_.report, std::move(settings), std::move(record)},
             file);
  require_unchanged();
}

uint64_t PortableModel::checksum() const {
  const Plan plan{storable(1)};
  const uint64_t sum = plan_checksum(plan);
  plan.module.entries[0].graph->walk([](const Node& node) {
    for (const Value* input : node.inputs()) {
      if (const Tensor* weights = input->constant()) release_if_mapped(*weights);
    }
  });
  return sum;
}

void require_plan_name(const std::string& path, const ExportOptions& options) {
  const std::string ending = lowered(std::filesystem::path(path).extension().string());
  if (ending == ".thaw") {
    require(!options.opset && !options.is_channels_first,
            "a plan has no opset and keeps its layout; for ONNX, end {} in .onnx", quote(path));
    return;
  }
  constexpr std::string_view kEndings = ".thaw, for a plan, or in .onnx, .xml or .pb";
  require(!ending.empty(), "{} has no ending to choose the format by; end it in {}", quote(path), kEndings);
  refuse("writing this format ({}) is not supported; end the name in {}", printable(ending), kEndings);
}

}  // namespace thaw::core
