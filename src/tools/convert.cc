#include "tools/convert.h"

#include <chrono>
#include <filesystem>

#include "api/frozen_graph.h"
#include "api/settings.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/watchdog.h"
#include "codecs/text_file.h"
#include "ops/layout.h"
#include "tools/generate.h"
#include "tools/verify/agreement.h"
#include "tools/verify/matching.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

// A generated sample's open dimensions. Five halvings leave a picture something.
constexpr int64_t kOpenLength = 64;
constexpr int64_t kMostGeneratedElements = int64_t{1} << 24;
// Made-up values may saturate a model, which leaves its outputs nothing but rounding errors around 0.
constexpr double kGeneratedNoise = 1e-6;
// Made-up values may keep a loop from ending.
constexpr std::chrono::seconds kLongestGeneratedRun{60};

struct Sample {
  std::vector<Tensor> feeds;
  NamedArrays answers;  // of the reference kernels
};

NamedArrays run_afresh(const Engine& engine, const std::vector<Tensor>& feeds,
                       std::function<bool()> should_stop) {
  SessionState fresh;
  const RunControl control{.session = &fresh, .should_stop = std::move(should_stop)};
  return name_outputs(engine.signature(), engine.run(engine.signature(), feeds, control));
}

Sample given_sample(const Engine& plain, const ConvertOptions& options, Notify notify) {
  PictureOptions pictures = options.pictures;
  pictures.is_stored = true;
  const Feeds feeds(plain, options.sample, pictures, notify);
  require(!feeds.is_stream() && feeds.pictures().size() <= 1, "a sample is one run; feed one picture");
  Sample sample{feeds.pictures().empty() ? feeds.fixed() : feeds.with_picture(feeds.pictures()[0])};
  plain.signature().check_feeds(sample.feeds);
  sample.answers = run_afresh(plain, sample.feeds, {});
  return sample;
}

Tensor generate_small(ArraySpec input) {
  require(input.dtype != DType::string && input.shape.has_rank(),
          "the input {} is {}, which cannot be made up", quote(input.name), describe_type(input));
  for (int axis = 1; axis < input.shape.rank(); ++axis) {
    if (input.shape[axis] == kUnknown) input.shape.set(axis, kOpenLength);
  }
  require(input.shape.rank() == 0 || input.shape.slice(1).size() <= kMostGeneratedElements,
          "the input {} is too large to make up", quote(input.name));
  return generate_input(input);
}

// Sets `why_not` if the model has no answer for made-up values, which is no fault of its.
std::optional<Sample> generated_sample(const Engine& plain, std::string& why_not) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestGeneratedRun;
  why_not.clear();
  Sample sample;
  try {
    for (const ArraySpec& input : plain.signature().inputs) {
      sample.feeds.push_back(input.has_fallback() ? input.fallback : generate_small(input));
    }
    why_not = "the model takes no generated sample";
    sample.answers =
        run_afresh(plain, sample.feeds, [&] { return std::chrono::steady_clock::now() > deadline; });
    return sample;
  } catch (const Error& error) {
    const bool ran = !why_not.empty();
    if (ran && error.fault() == Fault::interrupted) why_not = "a generated sample takes too long";
    if (error.fault() == Fault::internal) throw;
    why_not = (ran ? why_not : error.what()) + std::string("; give a FEED");
    return std::nullopt;
  }
}

PlanRecord record_of(const Signature& signature, const Sample& sample) {
  PlanRecord record;
  for (size_t i = 0; i < sample.feeds.size(); ++i) record.feeds[signature.inputs[i].name] = sample.feeds[i];
  for (const auto& [name, tensor] : sample.answers) record.answers[name] = tensor;
  return record;
}

Strings find_differences(const Engine& plan, const Sample& sample, double least_allowed) {
  NamedArrays got = run_afresh(plan, sample.feeds, DeferredSignals::any_received);
  if (const Detector* detector = plan.detector(plan.signature())) {
    got = in_matching_order(*detector, got, sample.answers);
  }
  Strings differences;
  for (size_t i = 0; i < got.size(); ++i) {
    const Agreement agreement = compare(got[i].tensor, sample.answers.at(i).tensor, least_allowed);
    if (!agreement.holds)
      differences.push_back(fmt::format("{}: {}", quote(got[i].name), agreement.description));
  }
  return differences;
}

void check_plan(const Engine& plan, const Sample& sample, const ConvertOptions& options, Conversion& result) {
  result.differences = find_differences(plan, sample, options.sample.empty() ? kGeneratedNoise : 0);
  result.is_checked = true;
  result.check = options.sample.empty() ? "a generated sample" : "your sample";
  if (result.differences.empty() || !(plan.graph(plan.signature()).effects() & kRandom)) return;
  require(!options.records,
          "the model draws random numbers, so it has no answers to record; leave out --record");
  result.differences.clear();
  result.is_checked = false;
  result.check = "the model draws random numbers";
}

void put_channels_first(Sample& sample) {
  for (Tensor& feed : sample.feeds) {
    if (feed.rank() != 4 && feed.rank() != 5) continue;
    const Ints order = feed.rank() == 4 ? Ints{0, 3, 1, 2} : Ints{0, 4, 1, 2, 3};
    feed = evaluate(op::transpose, {}, {feed, Tensor::of_ints(order)})[0];
  }
}

bool is_ir(const std::string& path) { return lowered(fs::path(path).extension().string()) == ".xml"; }

// An input with a default may have become that constant.
void keep_feeds_of(const Signature& written, const Signature& source, Sample& sample) {
  if (written.inputs.size() == source.inputs.size()) return;
  std::vector<Tensor> kept;
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    if (!source.inputs[i].has_fallback()) kept.push_back(sample.feeds[i]);
  }
  sample.feeds = kept;
}

// Thaw reads back what it has written for another engine, and runs that.
void check_export(const PictureEngine& plain, const StagedFiles& files, const ConvertOptions& options,
                  Notify notify, Conversion& result) {
  // Whatever reads int8 back breaks its ties in its own way.
  const bool is_rounded = options.format.has_half_weights || setting(plain.settings(), "precision") == "int8";
  if (is_rounded || (files.size() > 1 && !is_ir(options.output))) {
    result.check = is_rounded ? "its weights are rounded" : "its weights are in a file of their own";
    return;
  }
  std::optional<Sample> sample =
      options.sample.empty() ? generated_sample(plain, result.check) : given_sample(plain, options, notify);
  if (!sample) return;
  if (options.format.is_channels_first) put_channels_first(*sample);
  try {
    EngineOptions reading{.threads = plain.threads()};
    if (is_ir(options.output)) reading.import.weights = files.front()->staged_path();
    const Engine written(files.back()->staged_path(), reading);
    keep_feeds_of(written.signature(), plain.signature(), *sample);
    check_plan(written, *sample, options, result);
  } catch (const Error& error) {
    if (error.fault() != Fault::unsupported) throw;
    result.check = "Thaw itself does not run all of its ops";
  }
}

Conversion convert_for_other_engine(const std::string& path, EngineOptions engine_options,
                                    ConvertOptions options, Notify notify) {
  require(!options.records && options.labels_path.empty(), "only a plan stores --record and --labels");
  options.format.has_half_weights = engine_options.precision == "fp16";
  if (options.format.has_half_weights) engine_options.precision = "fp32";
  options.format.warn = [=](std::string_view message) { notify(fmt::format("warning: {}", message)); };
  engine_options.is_reference = true;
  const PictureEngine plain(path, engine_options, options.pictures, "");
  const StagedFiles files = plain.stage_with_recipe(options.output, options.format);
  Conversion result{.output = options.output, .check = "--no-check was given", .settings = plain.settings()};
  if (options.checks) check_export(plain, files, options, notify, result);
  if (!result.differences.empty()) return result;
  for (const ArraySpec& input : plain.signature().inputs) {
    if (!is_ir(options.output) || !input.has_fallback() || !engine_options.import.inputs.empty()) continue;
    notify(fmt::format(
        "OpenVINO sees the input {} as its default; to feed it there, name every input in --inputs",
        quote(input.name)));
  }
  Watchdog::stand_down();
  const DeferredSignals signals;
  for (const auto& file : files) {
    result.bytes += static_cast<int64_t>(fs::file_size(file->staged_path()));
    file->commit();
  }
  return result;
}

// Without the check Thaw need not be able to run the model, as TensorFlow may.
Conversion convert_to_frozen_graph(const std::string& path, EngineOptions engine_options,
                                   const ConvertOptions& options, Notify notify) {
  require(!options.records && options.labels_path.empty(), "only a plan stores --record and --labels");
  StagedFiles files;
  AtomicFile& file = *files.emplace_back(std::make_unique<AtomicFile>(options.output));
  const Strings repairs = stage_frozen_graph(path, engine_options, options.format, file);
  Conversion result{.output = options.output, .check = "--no-check was given"};
  engine_options.is_reference = true;
  if (options.checks)
    check_export(PictureEngine(path, engine_options, options.pictures, ""), files, options, notify, result);
  if (!result.differences.empty()) return result;
  for (const std::string& repair : repairs) notify(repair);
  result.bytes = static_cast<int64_t>(fs::file_size(file.staged_path()));
  Watchdog::stand_down();
  const DeferredSignals signals;
  file.commit();
  return result;
}

}  // namespace

Conversion convert_model(const std::string& path, const EngineOptions& engine_options,
                         const ConvertOptions& options, Notify notify) {
  if (is_frozen_graph_name(options.output))
    return convert_to_frozen_graph(path, engine_options, options, notify);
  if (is_export_name(options.output)) return convert_for_other_engine(path, engine_options, options, notify);
  EngineOptions plain_options = engine_options;
  plain_options.is_reference = true;
  const PictureEngine plain(path, plain_options, options.pictures, options.labels_path);
  plain.check_picture_options();

  Conversion result{.output = options.output, .check = "--no-check was given", .settings = plain.settings()};
  std::optional<Sample> sample;
  if (!options.sample.empty()) {
    sample = given_sample(plain, options, notify);
  } else if (options.checks) {
    sample = generated_sample(plain, result.check);
  }
  std::optional<PlanRecord> record = plain.record();
  if (options.records && sample) record = record_of(plain.signature(), *sample);
  result.is_recorded = record.has_value();

  const DeferredSignals signals;
  AtomicFile staged(options.output);
  plain.write(staged, plain.all_settings(), std::move(record));
  const Engine plan(staged.staged_path(), {.threads = engine_options.threads}, DeferredSignals::any_received);
  if (options.checks && sample) check_plan(plan, *sample, options, result);
  if (!result.differences.empty()) return result;
  result.bytes = static_cast<int64_t>(fs::file_size(staged.staged_path()));
  if (DeferredSignals::any_received()) throw Error(Fault::interrupted, "interrupted");
  Watchdog::stand_down();
  staged.commit();
  return result;
}

std::string to_string(const Conversion& conversion) {
  if (!conversion.differences.empty()) {
    return fmt::format(
        "The result DIFFERS from the reference kernels on {}, so it was not written:\n  {}\n`thaw verify` "
        "names the "
        "first node that differs; --no-check writes it anyway.\n",
        conversion.check, join(conversion.differences, "\n  "));
  }
  const std::string precision = printable(setting(conversion.settings, "precision_note"));
  return fmt::format(
      "Wrote {} ({} bytes){}.\n{}{}{} {}.\n", printable(conversion.output), conversion.bytes,
      conversion.is_recorded ? ", with a sample and its answers for `thaw verify`" : "", precision,
      precision.empty() ? "" : "\n",
      conversion.is_checked ? "Checked: it agrees with the reference kernels on" : "Not checked:",
      conversion.check);
}

}  // namespace thaw::core
