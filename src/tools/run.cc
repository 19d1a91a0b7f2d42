#include "tools/run.h"

#include <cmath>
#include <utility>

#include "base/convert.h"
#include "base/text.h"
#include "tools/table.h"
#include "vision/labels.h"

namespace thaw::core {
namespace {

constexpr int64_t kElementsShown = 10;
constexpr size_t kLongestStringShown = 60;

// Finds and names the best classes.
class Classifier {
 public:
  Classifier(const ResultOptions& options, Notify notify) : options_(options), notify_(notify) {
    if (options.labels_path.empty()) return;
    const auto file = MappedFile::open(options.labels_path);
    labels_ = with_context([&] { return printable(options.labels_path); },
                           [&] { return parse_labels(file->bytes()); });
  }

  bool was_asked_for() const { return labels_ || options_.threshold; }

  std::optional<Classification> operator()(const NamedArrays& outputs) {
    std::optional<Classification> classes = classify(outputs, options_.threshold.value_or(-INFINITY));
    if (!classes && was_asked_for() && !std::exchange(has_warned_, true)) {
      notify_(
          "warning: --labels and --threshold have no effect, as the outputs are not one example's class "
          "scores");
    }
    if (classes && labels_) add_names(*classes);
    return classes;
  }

 private:
  void add_names(Classification& classes) const {
    Labels fitted = with_context([&] { return printable(options_.labels_path); },
                                 [&] { return labels_->fitted_to(classes.class_count); });
    for (ScoredClass& scored : classes.best) scored.name = fitted.names[scored.label];
  }

  const ResultOptions& options_;
  Notify notify_;
  std::optional<Labels> labels_;
  bool has_warned_ = false;
};

NamedArrays run_named(const Engine& engine, std::vector<Tensor> feeds) {
  SessionState fresh;  // so that one picture has no bearing on the next
  std::vector<Tensor> tensors = engine.run(engine.signature(), std::move(feeds), {.session = &fresh});
  NamedArrays outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    outputs.push_back({engine.signature().outputs[i].name, std::move(tensors[i])});
  }
  return outputs;
}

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

}  // namespace

Results run_feeds(const Engine& engine, const Feeds& feeds, const ResultOptions& options, Notify notify,
                  FunctionRef<void(Result&)> on_result) {
  Classifier classifier(options, notify);
  Results all{.is_of_pictures = !feeds.pictures().empty()};
  if (!all.is_of_pictures) {
    Result& result = all.results.emplace_back(Result{"", run_named(engine, feeds.fixed())});
    if (classifier.was_asked_for()) result.classes = classifier(result.outputs);
    on_result(result);
  }
  for (const std::string& path : feeds.pictures()) {
    Result result{path};
    try {
      std::vector<Tensor> inputs = feeds.with_picture(path);
      result.outputs =
          with_context([&] { return printable(path); }, [&] { return run_named(engine, std::move(inputs)); });
    } catch (const Error& error) {
      if (feeds.is_single_picture() || error.fault() != Fault::bad_input) throw;
      notify(error.what());
      all.failures.push_back({path, error.what()});
      continue;
    }
    result.classes = classifier(result.outputs);
    on_result(result);
    all.results.push_back(std::move(result));
  }
  return all;
}

std::string to_string(const Result& result) {
  const bool is_of_picture = !result.file.empty();
  std::string text = is_of_picture ? printable(result.file) + "\n" : "";
  for (const NamedArray& output : result.outputs) {
    const bool has_classes = result.classes && result.classes->output == output.name;
    if (!has_classes || !is_of_picture) text += show_output(output, is_of_picture ? "  " : "");
    if (has_classes) text += show_classes(*result.classes);
  }
  return text;
}

}  // namespace thaw::core
