#include "tools/summary.h"

#include <cmath>

#include "base/convert.h"
#include "base/text.h"
#include "tools/table.h"

namespace thaw::core {
namespace {

constexpr int64_t kElementsShown = 10;
constexpr size_t kLongestStringShown = 60;

std::string show_statistics(const Tensor& tensor) {
  const Tensor values = convert(tensor, DType::float64);
  double least = INFINITY;
  double most = -INFINITY;
  double sum = 0;
  int64_t numbers = 0;
  for (const double value : values.elements<double>()) {
    if (std::isnan(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  return fmt::format("min {:.6g}, max {:.6g}, mean {:.6g}{}", least, most, sum / static_cast<double>(numbers),
                     numbers < tensor.size() ? fmt::format(", {} NaN", tensor.size() - numbers) : "");
}

std::string show_output(const NamedArray& output, std::string_view indent) {
  const Tensor& tensor = output.tensor;
  std::string text = fmt::format("{}{}: {}", indent, printable(output.name), tensor);
  Strings elements;
  for (int64_t i = 0; i < std::min(tensor.size(), kElementsShown); ++i) {
    elements.push_back(show_element(tensor.subrange(i, {})));
  }
  if (tensor.size() > kElementsShown) {
    elements.emplace_back("...");
    if (is_float(tensor.dtype()) || is_integer(tensor.dtype())) text += ", " + show_statistics(tensor);
  }
  return elements.empty() ? text + "\n" : fmt::format("{}\n{}  {}\n", text, indent, join(elements, " "));
}

std::string show_classes(const Classification& classes) {
  if (classes.best.empty()) return "  no class reaches the threshold\n";
  Table table(">><");
  const bool has_names =
      std::ranges::any_of(classes.best, [](const auto& best) { return !best.name.empty(); });
  table.add({classes.are_probabilities ? "probability" : "raw score", "class", has_names ? "name" : ""});
  for (const ScoredClass& scored : classes.best) {
    table.add({classes.are_probabilities ? fmt::format("{:.4f}", scored.score)
                                         : fmt::format("{:#.5g}", scored.score),
               std::to_string(scored.label), printable(scored.name)});
  }
  return table.text("  ");
}

std::string show_detections(const std::vector<Detection>& detections, float best_score) {
  if (detections.empty()) return fmt::format("  nothing found; the best score is {:.4f}\n", best_score);
  Table table(">>>>>><");
  const bool has_names =
      std::ranges::any_of(detections, [](const auto& found) { return !found.name.empty(); });
  table.add({"score", "x1", "y1", "x2", "y2", "class", has_names ? "name" : ""});
  for (const auto& [box, score, label, name] : detections) {
    Strings row{fmt::format("{:.4f}", score)};
    for (const float edge : box) row.push_back(fmt::format("{:.1f}", edge));
    row.insert(row.end(), {std::to_string(label), printable(name)});
    table.add(std::move(row));
  }
  return table.text("  ");
}

}  // namespace

std::string show_element(const Tensor& element) {
  const DType dtype = element.dtype();
  if (dtype == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (dtype == DType::uint64) return std::to_string(element.item<uint64_t>());
  if (is_integer(dtype)) return std::to_string(element.to_int());
  if (is_float(dtype)) return fmt::format("{:.6g}", element.to_number());
  if (is_complex(dtype)) {
    const Complex128 value = convert(element, DType::complex128).item<Complex128>();
    return fmt::format("{:.6g}{:+.6g}j", value.real(), value.imag());
  }
  const std::string_view text = element.item<std::string>();
  if (text.size() <= kLongestStringShown) return quote(text);
  return fmt::format("{}... ({} bytes)", quote(text.substr(0, kLongestStringShown)), text.size());
}

std::string to_string(const Result& result) {
  const bool is_of_picture = result.is_of_picture();
  std::string text = is_of_picture ? printable(result.file) + "\n" : "";
  for (const NamedArray& output : result.outputs) {
    const bool has_classes = result.classes && result.classes->output == output.name;
    const bool is_replaced = is_of_picture && (has_classes || result.detections);
    if (!is_replaced) text += show_output(output, is_of_picture ? "  " : "");
    if (has_classes) text += show_classes(*result.classes);
  }
  return result.detections ? text + show_detections(*result.detections, result.best_score) : text;
}

}  // namespace thaw::core
