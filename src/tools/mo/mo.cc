#include "tools/mo/mo.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "api/pictures.h"
#include "api/settings.h"
#include "api/simplify.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/watchdog.h"
#include "codecs/text_file.h"
#include "formats/common/words.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/shape.h"
#include "tools/mo/config.h"
#include "tools/mo/pixels.h"
#include "tools/mo/source.h"
#include "tools/table.h"
#include "vision/recognise.h"

namespace thaw::core::mo {
namespace {

namespace fs = std::filesystem;

// What Model Optimizer called it.
constexpr const char* kTableName = "DetectionOutput";

bool is_half(const std::string& data_type) {
  const std::string name = lowered(data_type);
  require(name.empty() || is_one_of(name, "fp32 float fp16 half"), "--data_type takes FP32 or FP16, not {}",
          quote(data_type));
  return is_one_of(name, "fp16 half");
}

// Makes the folders that are missing, and removes them again if they stay empty.
class OutputFolder {
 public:
  explicit OutputFolder(const fs::path& folder) {
    std::error_code error;
    for (fs::path each = folder; each.has_relative_path() && !fs::exists(each, error);
         each = each.parent_path())
      made_.push_back(each);
    if (!folder.empty()) fs::create_directories(folder, error);
    require(!error, "cannot use {} as --output_dir: {}", quote(folder.string()), error.message());
  }
  ~OutputFolder() {
    std::error_code is_in_use;
    for (const fs::path& each : made_) {
      if (fs::is_directory(fs::symlink_status(each, is_in_use))) fs::remove(each, is_in_use);
    }
  }
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

 private:
  std::vector<fs::path> made_;
};

// The graph to write, for one choice of the inputs' shapes.
struct Network {
  Entry entry;
  State state;
  std::optional<Detector> detector;

  bool gives_table() const { return detector && detector->form == Detector::Form::table; }
};

// The loop over the pictures hides that there is one result for each, and scripts read the outputs' sizes.
void tie_results_to_batch(Graph& graph, const Detector& detector) {
  Builder builder(graph);
  const Val pictures(builder, graph.parameter(detector.input));
  Vals results;
  for (Value* value : graph.results()) results.emplace_back(builder, value);
  for (const size_t position : {detector.boxes, detector.scores, detector.labels.value_or(0)}) {
    Val& result = results.at(position);
    const Shape each = result.shape().slice(1);
    if (pictures.shape().rank() != 4 || result.shape()[0] != kUnknown || !each.is_static()) continue;
    result = reshape(result,
                     concat({expand_dims(dim(pictures, 0), 0), builder.ints({each.begin(), each.end()})}, 0));
  }
  builder.set_results(results);
}

class Converter {
 public:
  Converter(const Options& options, Notify notify)
      : options_(options),
        notify_(notify),
        source_(options),
        steps_(find_preprocessing(options, source_.signature, source_.is_channels_last, notify)),
        moves_channels_(source_.is_channels_last && options.disable_nhwc_to_nchw.empty()) {}

  std::string run() {
    const std::string name = options_.model_name.empty() ? source_.name : options_.model_name;
    const std::string stem = fs::path(options_.output_dir) / name;
    std::error_code absent;
    for (const char* ending : {".xml", ".bin"}) {
      require(!fs::equivalent(stem + ending, source_.path, absent),
              "{} is the model itself; choose another --model_name or --output_dir", quote(stem + ending));
    }
    std::vector<Shape> shapes;
    for (const ArraySpec& input : source_.signature.inputs) shapes.push_back(input.shape);
    Network fixed = load(shapes);
    const Signature ends = ends_of(fixed);

    ExportOptions format{.is_channels_first = moves_channels_,
                         .has_half_weights = is_half(options_.data_type)};
    format.has_channels_first_outputs = moves_channels_;
    format.warn = notify_;
    if (fixed.gives_table()) format.notes["detection_table"] = kTableName;
    const std::string feeding = explain_feeding(fixed, format);

    const OutputFolder folder(fs::path(stem).parent_path());
    StagedFiles files;
    if (options_.static_shape.empty() && shapes != source_.open_shapes)
      files = stage_open(stem + ".xml", format, ends);
    if (files.empty()) files = stage(std::move(fixed), stem + ".xml", format);
    Watchdog::stand_down();
    const DeferredSignals signals;
    for (const auto& file : files) file->commit();
    return fmt::format("Wrote {0}.xml and {0}.bin.\n{1}{2}{3}", printable(stem), show("inputs", ends.inputs),
                       show("outputs", ends.outputs), feeding);
  }

 private:
  Network load(const std::vector<Shape>& shapes) const {
    ImportOptions import = source_.import;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (shapes[i].has_rank()) import.shapes[source_.signature.inputs[i].name] = shapes[i];
    }
    Plan plan = open_model(source_.path, import);
    return with_context([&] { return printable(source_.path); }, [&] { return complete(std::move(plan)); });
  }

  Network complete(Plan plan) const {
    require_supported(plan.report);
    Network network{std::move(plan.module.entries.at(0))};
    if (plan.module.initializer) {
      Executable(std::move(plan.module.initializer), nullptr).run({}, {.state = &network.state});
    }
    Entry& entry = network.entry;
    if (!source_.import.inputs.empty()) entry.defaults.assign(entry.input_names.size(), Tensor());
    simplify(*entry.graph);
    const bool wants_table = !options_.transformations_config.empty();
    const std::optional<Detector> found = recognise_detector(entry);
    const Detector::Form form = found && found->is_retinanet ? found->form : Detector::Form::other;
    require(!wants_table || form != Detector::Form::other,
            "retinanet.json is for a RetinaNet's raw heads, or its boxes, scores and labels, and these "
            "outputs are neither; leave it out");
    if (found && form == Detector::Form::boxes) tie_results_to_batch(*entry.graph, *found);
    network.detector = apply_detection_options(
        entry, adopt_options(plan.settings, DetectionOptions{wants_table ? "table" : "", options_.anchors}));
    if (network.gives_table()) {
      entry.output_names = {kTableName};
      // The writer puts the last axis of every 4-D output second.
      if (moves_channels_) {
        Builder builder(*entry.graph);
        builder.set_results({to_channels_last(Val(builder, entry.graph->results()[0]), 4)});
      }
    }
    for (size_t i = 0; i < steps_.size(); ++i) prepend(steps_[i], *entry.graph, i);
    simplify(*entry.graph);
    return network;
  }

  Shape as_written(const Shape& shape) const {
    const bool is_moved = moves_channels_ && (shape.rank() == 4 || shape.rank() == 5);
    return is_moved ? shape.slice(0, 1) + shape.slice(-1) + shape.slice(1, -1) : shape;
  }

  Signature ends_of(const Network& network) const {
    Signature ends = Signature::of(network.entry, *network.entry.graph);
    for (ArraySpec& input : ends.inputs) input.shape = as_written(input.shape);
    for (ArraySpec& output : ends.outputs) output.shape = as_written(output.shape);
    return ends;
  }

  std::string explain_feeding(const Network& network, ExportOptions& format) const {
    const std::optional<Detector>& detector = network.detector;
    if (!detector || !detector->is_retinanet) return "";
    if (detector->assumes_anchors && network.gives_table()) notify_(kAssumedAnchors);
    const ArraySpec& input = source_.signature.inputs.at(detector->input);
    const Preprocessing& steps = steps_.at(detector->input);
    if (detector->preprocess.empty() || !is_float(input.dtype) ||
        !compatible(input.shape[steps.channel_axis], 3)) {
      return fmt::format(
          "\nThis is a {} that does not take keras-retinanet's input, so Thaw cannot say what to feed it.\n",
          detector->description);
    }
    if (steps.reverses) {
      notify_(
          "warning: --reverse_input_channels is wrong for OpenCV pictures, as this model was trained on "
          "BGR; the IR now needs RGB");
    }
    const Feeding feeding(input.name, choose_recipe({detector->preprocess, "bgr"}, input.dtype, 3), steps);
    format.notes.merge(feeding.notes());
    const PictureSize size = detector->input_size(input.shape);
    if (size.height != kUnknown && size.width != kUnknown) format.notes["resize"] = "letterbox";
    if (size.height == kUnknown && size.width == kUnknown) format.notes["resize"] = "800:1333";
    return "\n" + feeding.describe(detector->description);
  }

  StagedFiles stage(Network network, const std::string& path, const ExportOptions& format) const {
    return with_context([&] { return printable(source_.path); },
                        [&] { return export_model(std::move(network.entry), network.state, path, format); });
  }

  // The graph works out its own sizes, and only its ends state those that were asked for, so that it can be
  // reshaped. Gives nothing for a model that needs fixed sizes.
  StagedFiles stage_open(const std::string& path, ExportOptions format, const Signature& ends) const {
    nlohmann::json open;
    for (size_t i = 0; i < ends.inputs.size(); ++i) {
      const Shape shape = as_written(source_.open_shapes.at(i));
      open[printable(ends.inputs[i].name)] = Ints(shape.begin(), shape.end());
      format.stated_shapes[ends.inputs[i].name] = ends.inputs[i].shape;
    }
    for (const ArraySpec& output : ends.outputs) format.stated_shapes[output.name] = output.shape;
    format.notes["open_shapes"] = open.dump();
    try {
      return stage(load(source_.open_shapes), path, format);
    } catch (const Error& error) {
      if (error.fault() != Fault::unsupported && error.fault() != Fault::bad_input) throw;
      return {};
    }
  }

  static std::string show(std::string_view title, const std::vector<ArraySpec>& specs) {
    Table table("<<");
    for (const ArraySpec& spec : specs) table.add({printable(spec.name), describe_type(spec)});
    return fmt::format("\n{}\n{}", title, table.text("  "));
  }

  const Options& options_;
  Notify notify_;
  Source source_;
  std::vector<Preprocessing> steps_;
  bool moves_channels_;
};

}  // namespace

std::string convert(const Options& options, Notify notify) {
  if (!options.transformations_config.empty()) require_retinanet_config(options.transformations_config);
  require(options.anchors.empty() || !options.transformations_config.empty(),
          "--anchors is for the table that --transformations_config retinanet.json gives");
  is_half(options.data_type);
  ThreadPool threads(0);
  const ThreadPool::Scope scope(&threads);
  return Converter(options, notify).run();
}

}  // namespace thaw::core::mo
