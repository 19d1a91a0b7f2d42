#include "api/precision.h"

#include <charconv>

#include "api/calibration_samples.h"
#include "api/settings.h"
#include "base/denormals.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "cpu/backend.h"
#include "precision/half.h"
#include "precision/int8.h"
#include "rewrite/rules.h"
#include "runtime/executable.h"

namespace thaw::core {
namespace {

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string to_half(Module& module) {
  std::vector<Graph*> graphs;
  for (const Entry& entry : module.entries) {
    rewrite(*entry.graph, portable_rules());
    graphs.push_back(entry.graph.get());
  }
  const HalfCounts counts = store_weights_in_half(graphs);
  const std::string note =
      fmt::format("fp16: {} in half precision", counted(counts.narrowed, "weight tensor"));
  if (counts.spoiled == 0) return note + ".";
  return fmt::format("{}; {} in fp32, for values too large or too small.", note, counts.spoiled);
}

std::string describe_layers(const Int8Report& report) {
  Strings kept;
  const int64_t others = report.layers - report.quantized - report.kept_for_speed - report.kept_for_error;
  if (report.kept_for_speed > 0) kept.push_back(fmt::format("{} for speed", report.kept_for_speed));
  if (report.kept_for_error > 0) kept.push_back(fmt::format("{} for --max-error", report.kept_for_error));
  if (others > 0) kept.push_back(fmt::format("{} that int8 does not apply to", others));
  return fmt::format("int8: {} of {} in 8 bits{}{}.", report.quantized, counted(report.layers, "layer"),
                     kept.empty() ? "" : "; in fp32: ", join(kept));
}

std::string describe_error(const Int8Report& report) {
  if (!report.error)
    return "The ranges are the model's own. The error was not measured; --calibrate does that.";
  const std::string error = fmt::format(
      "the largest error is {:.3g}% of {}", 100 * *report.error,
      report.precedes_choices ? "the largest value, in the floats that the outputs are chosen from"
                              : "an output's largest value");
  if (report.test_samples == 0)
    return fmt::format("Calibrated on the only sample, on which {}. Others may fare worse: give more.",
                       error);
  return fmt::format("Calibrated on {}. On {}, {}.", counted(report.calibration_samples, "sample"),
                     counted(report.test_samples, "other"), error);
}

// An open first dimension is usually the batch. Where it is not, the model fails on a slice of it.
Int8Report quantize_with(std::optional<CalibrationSamples>& samples, Entry& entry, Int8Job job) {
  for (;;) {
    try {
      job.sample_count = samples ? samples->count() : 0;
      return quantize_graph(entry.graph, job);
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input || !samples || !samples->rejoin()) throw;
    }
  }
}

std::string to_int8(Plan& plan, const Calibration& calibration, const std::function<bool()>& should_stop) {
  Entry& entry = plan.module.entries.at(0);
  rewrite(*entry.graph, portable_rules());
  Int8Job job{.max_error = calibration.max_error, .backend = make_cpu_backend(), .should_stop = should_stop};
  std::optional<CalibrationSamples> samples;
  if (!calibration.path.empty()) {
    samples.emplace(entry, calibration.path, with_settings(calibration.pictures, plan.settings));
    job.sample = [&](int64_t index) { return samples->feeds(index); };
  }
  if (plan.module.initializer) {
    const auto initializer = std::make_shared<Executable>(plan.module.initializer->clone(), nullptr);
    job.initial_state = [&should_stop, initializer] {
      State state;
      initializer->run({}, {ThreadPool::current(), &state, nullptr, should_stop});
      return state;
    };
  }
  const Int8Report report = quantize_with(samples, entry, job);
  require(samples || report.quantized + report.kept_for_speed > 0,
          "int8 needs the ranges of the model's tensors, and it has no FakeQuant ops to give them; name a "
          "folder of pictures, or an .npz of inputs, with --calibrate");
  if (report.error) plan.settings["error"] = fmt::format("{}", *report.error);
  std::string note = describe_layers(report) + " " + describe_error(report);
  if (samples && !samples->recipe().empty())
    note += fmt::format(" The pictures' recipe: {}.", samples->recipe());
  if (plan.module.entries.size() > 1) note += " Only the default signature is in int8.";
  return note;
}

}  // namespace

void check_precision(const std::string& precision, const Calibration& calibration) {
  require(precision == "fp32" || precision == "fp16" || precision == "int8",
          "there is no precision {}; use fp32, fp16 or int8", quote(precision));
  require(precision == "int8" || (calibration.path.empty() && !calibration.max_error),
          "--calibrate and --max-error are for --precision int8; give that too, or leave them out");
  if (!calibration.max_error) return;
  require(*calibration.max_error >= 0 && *calibration.max_error < 1,
          "--max-error is a share from 0 up to 1, such as 0.02 for 2%, not {}", *calibration.max_error);
  require(!calibration.path.empty(), "--max-error needs samples to measure on; name them with --calibrate");
}

void reduce_precision(Plan& plan, const std::string& precision, const Calibration& calibration,
                      const std::function<bool()>& should_stop) {
  const std::string stored = setting(plan.settings, "precision");
  if (precision == "fp32" || (precision == stored && calibration.path.empty())) return;
  require(stored.empty(), "the plan is in {} already; convert the original model again", printable(stored));
  const FlushDenormals flush;  // folding must give what a run would
  const std::string note =
      precision == "fp16" ? to_half(plan.module) : to_int8(plan, calibration, should_stop);
  plan.settings["precision"] = precision;
  plan.settings["precision_note"] = note;
  plan.record.reset();
}

std::optional<double> measured_error(const PlanSettings& settings) {
  const std::string text = setting(settings, "error");
  double error = 0;
  const bool is_number = std::from_chars(text.data(), text.data() + text.size(), error).ec == std::errc();
  return is_number ? std::optional(error) : std::nullopt;
}

}  // namespace thaw::core
