#include "tools/bench.h"

#include <chrono>
#include <cmath>
#include <fstream>
#include <future>
#include <numeric>

#include "base/text.h"
#include "cpu/backend.h"
#include "device/context.h"
#include "tools/generate.h"
#include "tools/table.h"

namespace thaw::core {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 3;
constexpr size_t kMostRuns = 100'000;  // so that the times do not add to the peak memory
constexpr int kMostStreams = 256;
constexpr double kWarmUpShare = 0.1;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The time of each call.
std::vector<double> repeat(double seconds, size_t fewest, FunctionRef<void()> work, size_t most = kMostRuns) {
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  while (times.size() < fewest || (times.size() < most && seconds_since(begin) < seconds)) {
    const Clock::time_point start = Clock::now();
    work();
    times.push_back(seconds_since(start));
  }
  return times;
}

// Adds the latencies and the throughput of streams that each call `run` again and again.
void time_streams(const BenchOptions& options, FunctionRef<void(SessionState&)> run, Benchmark& result) {
  std::vector<SessionState> sessions(options.streams);
  const auto in_every_stream = [&](double seconds, size_t fewest) {
    const auto stream = [&](SessionState& session) {
      return repeat(seconds, fewest, [&] { run(session); }, kMostRuns / sessions.size());
    };
    std::vector<std::future<std::vector<double>>> others;
    for (size_t i = 1; i < sessions.size(); ++i)
      others.push_back(std::async(std::launch::async, stream, std::ref(sessions[i])));
    std::vector<double> times = stream(sessions[0]);
    for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(times));
    return times;
  };
  in_every_stream(kWarmUpShare * options.seconds, 1);
  const Clock::time_point begin = Clock::now();
  result.latencies = in_every_stream(options.seconds, kFewestRuns);
  result.runs_per_second = static_cast<double>(result.latencies.size()) / seconds_since(begin);
  result.streams = options.streams;
  std::ranges::sort(result.latencies);
}

std::vector<Tensor> complete_feeds(const Signature& signature, const Feeds& feeds) {
  std::vector<Tensor> tensors =
      feeds.pictures().empty() ? feeds.fixed() : feeds.with_picture(feeds.pictures()[0]);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i] && !signature.inputs[i].has_fallback()) tensors[i] = generate_input(signature.inputs[i]);
  }
  signature.check_feeds(tensors);  // so that no conversion is timed
  return tensors;
}

// getrusage would count the peak of the parent that forked this process.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

std::string milliseconds(double seconds) {
  return fmt::format("{:.{}f} ms", 1e3 * seconds, seconds < 1e-3 ? 3 : 2);
}

}  // namespace

double Benchmark::percentile(double percent) const {
  const auto rank = static_cast<size_t>(std::ceil(percent / 100 * static_cast<double>(latencies.size())));
  return latencies[std::max<size_t>(rank, 1) - 1];
}

double Benchmark::mean() const {
  return std::accumulate(latencies.begin(), latencies.end(), 0.0) / static_cast<double>(latencies.size());
}

Benchmark benchmark(const std::string& path, const EngineOptions& engine_options,
                    const Strings& feed_arguments, const PictureOptions& picture_options,
                    const BenchOptions& options, Notify notify) {
  require(options.streams >= 1 && options.streams <= kMostStreams, "--streams takes a number from 1 to {}",
          kMostStreams);
  const Clock::time_point start = Clock::now();
  const Engine engine(path, engine_options);
  Benchmark result{.device = engine.device() ? engine.device()->device().name() : "cpu",
                   .instruction_set = cpu_instruction_set(),
                   .threads = engine.threads(),
                   .load = seconds_since(start)};

  const Feeds given(engine, feed_arguments, picture_options, notify);
  const Signature& signature = given.signature();
  const std::vector<Tensor> feeds = complete_feeds(signature, given);
  for (size_t i = 0; i < feeds.size(); ++i) {
    result.inputs.push_back({signature.inputs[i].name, feeds[i].dtype(), feeds[i].shape()});
  }
  result.first_run = repeat(0, 1, [&] { engine.run(signature, feeds); })[0];
  const auto run = [&](SessionState& session) { engine.run(signature, feeds, {.session = &session}); };
  time_streams(options, run, result);
  result.peak_bytes = peak_resident_bytes();

  if (options.profile) {
    Profiler profiler;
    const auto observed_run = [&] { engine.run(signature, feeds, {.observer = &profiler}); };
    result.profile = profiler.layers(std::ssize(repeat(options.seconds / 2, kFewestRuns, observed_run)));
  }
  return result;
}

std::string to_string(const Benchmark& benchmark) {
  Table table("<<");
  for (const ArraySpec& input : benchmark.inputs)
    table.add({"input", printable(input.name) + ": " + describe_type(input)});
  table.add({"device", fmt::format("{}, {}, {} thread{}", benchmark.device, benchmark.instruction_set,
                                   benchmark.threads, benchmark.threads == 1 ? "" : "s")});
  table.add({"load", milliseconds(benchmark.load)});
  table.add({"first run", milliseconds(benchmark.first_run)});
  table.add(
      {"latency", fmt::format("median {}; min {}, p90 {}, p99 {}", milliseconds(benchmark.percentile(50)),
                              milliseconds(benchmark.percentile(0)), milliseconds(benchmark.percentile(90)),
                              milliseconds(benchmark.percentile(99)))});
  table.add({"throughput",
             fmt::format("{:.1f} runs a second, over {} runs{}", benchmark.runs_per_second,
                         benchmark.latencies.size(),
                         benchmark.streams == 1 ? "" : fmt::format(" in {} streams", benchmark.streams))});
  table.add({"peak memory", fmt::format("{:.1f} MB", static_cast<double>(benchmark.peak_bytes) / 1e6)});
  return benchmark.profile ? to_string(*benchmark.profile) + "\n" + table.text() : table.text();
}

}  // namespace thaw::core
