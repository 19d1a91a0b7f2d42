#include "tools/inspect.h"

#include <utility>

#include "api/devices.h"
#include "api/settings.h"
#include "base/text.h"
#include "tools/table.h"
#include "vision/prepare.h"

namespace thaw::core {
namespace {

constexpr size_t kLineWidth = 100;

std::string show_size(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} bytes", bytes);
  const bool is_small = bytes < 1'000'000;
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / (is_small ? 1e3 : 1e6),
                     is_small ? "kB" : "MB");
}

// A list with commas, in indented lines.
std::string wrapped(const Strings& items, std::string_view indent) {
  std::string text;
  std::string line;
  for (const std::string& item : items) {
    if (!line.empty() && line.size() + item.size() > kLineWidth) {
      text += std::exchange(line, "") + ",\n";
    }
    line += std::string(line.empty() ? indent : ", ") + item;
  }
  return line.empty() ? text : text + line + "\n";
}

std::string show_specs(std::string_view title, const std::vector<ArraySpec>& specs, bool are_typed) {
  if (specs.empty()) return fmt::format("\n{}: none\n", title);
  Table table("<<<");
  for (const ArraySpec& spec : specs) {
    table.add(
        {printable(spec.name), are_typed ? describe_type(spec) : "", spec.has_fallback() ? "optional" : ""});
  }
  return fmt::format("\n{}\n{}", title, table.text("  "));
}

std::string show_overview(const Inspection& inspection) {
  const ImportReport& report = inspection.report;
  Table table("<<");
  table.add({"model", printable(inspection.path)});
  table.add({"format", fmt::format("{}, {}", report.format, show_size(report.file_bytes))});
  Strings signatures;
  for (const std::string& name : report.signatures) {
    const bool is_marked = name == inspection.signature.name && report.signatures.size() > 1;
    signatures.push_back(printable(name) + (is_marked ? " (shown)" : ""));
  }
  if (!signatures.empty()) table.add({"signatures", join(signatures)});
  if (!inspection.detector.empty()) table.add({"detector", inspection.detector});
  if (!inspection.precision.empty()) table.add({"precision", printable(inspection.precision)});
  if (!inspection.recipe.empty()) table.add({"recipe", inspection.recipe});
  if (inspection.is_stateful) table.add({"state", "kept from one run to the next"});
  return table.text();
}

std::string show_counts(const std::map<std::string, int64_t>& counts, std::string_view indent) {
  std::vector<std::pair<int64_t, std::string>> by_count;
  for (const auto& [op, count] : counts) by_count.emplace_back(-count, op);
  std::ranges::sort(by_count);
  Strings items;
  for (const auto& [negated_count, op] : by_count)
    items.push_back(fmt::format("{} {}", -negated_count, printable(op)));
  return wrapped(items, indent);
}

std::string show_operations(const Inspection& inspection) {
  return fmt::format("\n{} operations\n{}", inspection.operation_count(),
                     show_counts(inspection.report.op_counts, "  "));
}

std::string show_placement(const PlacementReport& placement) {
  std::map<std::string, std::map<std::string, int64_t>> by_reason;
  for (const PlacementReport::Step& step : placement.steps) ++by_reason[step.reason][step.op];
  std::string text = "\nplacement, after fusion\n";
  for (const auto& [reason, counts] : by_reason) {
    text += reason.empty() ? "  on the GPU\n" : fmt::format("  on the CPU: {}\n", reason);
    text += show_counts(counts, "    ");
  }
  Table copies("<<");
  for (const PlacementReport::Copy& copy : placement.copies) copies.add({printable(copy.name), copy.type});
  if (placement.copies.empty()) return text + "  nothing is copied but inputs and outputs\n";
  return text + "  copied between the two, besides inputs and outputs\n" + copies.text("    ");
}

std::string show_unsupported(const Unsupported& unsupported) {
  Strings nodes;
  for (const std::string& node : unsupported.nodes) nodes.push_back(printable(node));
  return fmt::format("  {}{}{}\n{}", printable(unsupported.op), unsupported.reason.empty() ? "" : ": ",
                     unsupported.reason, wrapped(nodes, "    "));
}

void describe_detector(const Detector& detector, Inspection& inspection) {
  inspection.detector = detector.description;
  if (detector.is_retinanet) {
    inspection.detector +=
        fmt::format(", {} classes, {} levels of {} anchors a cell{}", detector.class_count, detector.levels,
                    detector.anchors_per_cell,
                    detector.form == Detector::Form::raw_heads ? ", ending at its raw heads" : "");
  }
  if (detector.assumes_anchors)
    inspection.report.repairs.emplace_back(
        "Boxes are decoded with keras-retinanet's default anchors, as raw heads store none; --anchors "
        "overrides them.");
}

std::string describe_recipe(const Signature& signature, const PictureOptions& stored,
                            const Detector* detector) {
  if (!detector && stored.empty()) return "";
  try {
    const ArraySpec& input = signature.inputs.at(detector ? detector->input : signature.only_input());
    return PicturePreparer(stored, input.dtype, input.shape, detector).describe();
  } catch (const Error&) {
    return "";  // it takes no single picture, or the user must say how
  }
}

}  // namespace

int64_t Inspection::operation_count() const {
  int64_t total = 0;
  for (const auto& entry : report.op_counts) total += entry.second;
  return total;
}

Inspection inspect(const std::string& path, const EngineOptions& options, bool with_diagram) {
  check_options(options);
  ThreadPool threads(options.threads);
  const ThreadPool::Scope scope(&threads);
  ImportOptions import = options.import;
  import.takes_any_signature = true;
  import.outlines = with_diagram;
  Plan imported = open_model(path, import);
  if (imported.is_from_file) imported.report.format = "plan of a " + imported.report.format;
  Entry& entry = imported.module.entries.at(0);
  std::optional<Detector> detector;
  if (imported.report.unsupported.empty()) {
    detector = with_context(
        [&] { return printable(path); },
        [&] { return apply_detection_options(entry, adopt_options(imported.settings, options.detections)); });
  }
  Inspection inspection{path, std::move(imported.report), Signature::of(entry, *entry.graph),
                        is_stateful(imported.module)};
  if (with_diagram) inspection.diagram.emplace(entry, inspection.report);
  if (detector) describe_detector(*detector, inspection);
  inspection.precision = setting(imported.settings, "precision_note");
  inspection.recipe = describe_recipe(inspection.signature, with_settings({}, imported.settings),
                                      detector ? &*detector : nullptr);
  if (cuda_ordinal(options.device) && inspection.report.unsupported.empty())
    inspection.placement = report_placement(path, options);
  return inspection;
}

std::string to_string(const Inspection& inspection) {
  const ImportReport& report = inspection.report;
  std::string text = show_overview(inspection) + show_specs("inputs", inspection.signature.inputs, true) +
                     show_specs("outputs", inspection.signature.outputs, report.unsupported.empty()) +
                     show_operations(inspection);
  if (inspection.placement) text += show_placement(*inspection.placement);
  if (!report.repairs.empty()) text += "\nrepairs and choices\n";
  for (const std::string& repair : report.repairs) text += fmt::format("  {}\n", repair);
  if (!report.unsupported.empty()) text += "\nunsupported\n";
  for (const Unsupported& unsupported : report.unsupported) text += show_unsupported(unsupported);
  return text;
}

}  // namespace thaw::core
