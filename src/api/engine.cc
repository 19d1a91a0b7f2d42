#include "api/engine.h"

#include <cmath>

#include "api/destinations.h"
#include "api/devices.h"
#include "api/memory_file.h"
#include "api/settings.h"
#include "base/deadline.h"
#include "base/fork_safe_mutex.h"
#include "base/text.h"
#include "cpu/backend.h"
#include "device/backend.h"
#include "formats/plan/tables.h"
#include "precision/rounding_guide.h"

namespace thaw::core {
namespace {

int checked_threads(const EngineOptions& options) {
  check_options(options);
  return options.threads;
}

void require_array_outputs(const Signature& signature) {
  for (const ArraySpec& output : signature.outputs) {
    if (is_object(output.dtype)) {
      refuse("the output {} is a {}, not an array; choose other outputs", quote(output.name), output.dtype);
    }
  }
}

Plan open_hidden(const std::string& name, const std::string& path, const ImportOptions& options) {
  try {
    return open_model(path, options);
  } catch (const Error& error) {
    std::string message = error.what();
    if (message.starts_with(path)) message.replace(0, message.find(": ", path.size()), name);
    throw Error(error.fault(), message);
  }
}

Plan open_source(const std::string& path, const EngineOptions& options) {
  ImportOptions import = options.import;
  import.defers_tables = !options.is_reference;
  if (options.contents) return open_hidden(path, MemoryFile(*options.contents).path(), import);
  if (!options.hidden_path.empty()) return open_hidden(path, options.hidden_path, import);
  return open_model(path, import);
}

}  // namespace

std::string_view version() { return THAW_VERSION; }

void check_options(const EngineOptions& options) {
  check_precision(options.precision, options.calibration);
  cuda_ordinal(options.device);
  require(options.threads >= 0 && options.threads <= ThreadPool::kMaxThreads,
          "the number of threads must be from 1 to {}, or 0 for every core, not {}", ThreadPool::kMaxThreads,
          options.threads);
}

bool is_stateful(const Module& module) {
  return std::ranges::any_of(module.entries, [](const Entry& entry) {
    return (entry.graph->effects() & (kWritesState | kRandom)) != 0;
  });
}

class Engine::LazyExecutable {
 public:
  LazyExecutable(std::unique_ptr<Graph> graph, std::shared_ptr<const Backend> backend)
      : graph_(std::move(graph)), backend_(std::move(backend)) {}
  LazyExecutable(std::function<std::unique_ptr<Graph>()> make_graph, std::shared_ptr<const Backend> backend)
      : make_graph_(std::move(make_graph)), backend_(std::move(backend)) {}

  const Executable& get(ThreadPool& threads) {
    if (!is_settled_) settle(threads);
    if (failure_) throw Error(*failure_);
    return *executable_;
  }

 private:
  void settle(ThreadPool& threads) {
    const std::lock_guard lock(mutex_);
    if (is_settled_) return;
    const ThreadPool::Scope scope(&threads);
    // The graph is used up, so a failure is for good.
    try {
      executable_.emplace(graph_ ? std::move(graph_) : make_graph_(), backend_);
    } catch (const Error& error) {
      failure_ = error;
    } catch (const std::exception& error) {
      failure_ = Error(Fault::internal, fmt::format("cannot optimise the graph: {}", error.what()));
    }
    is_settled_ = true;
  }

  ForkSafeMutex mutex_;
  std::atomic<bool> is_settled_ = false;
  std::unique_ptr<Graph> graph_;
  std::function<std::unique_ptr<Graph>()> make_graph_;
  std::shared_ptr<const Backend> backend_;
  std::optional<Executable> executable_;
  std::optional<Error> failure_;
};

struct Engine::DecodedHeads {
  Detector detector;
  Signature signature;
  std::unique_ptr<LazyExecutable> decoder;
  std::optional<Error> failure;  // which matters only once boxes are wanted
};

Engine::Engine(std::string path, const EngineOptions& options, const std::function<bool()>& should_stop)
    : path_(std::move(path)), threads_(checked_threads(options)) {
  if (options.max_memory) budget_ = std::make_shared<MemoryBudget>(*options.max_memory, "max_memory");
  const MemoryBudget::Scope memory(budget_);
  load_within(options.load_seconds.value_or(INFINITY), [&](const std::function<bool()>& is_overdue) {
    load(options, [&] { return is_overdue() || (should_stop && should_stop()); });
  });
}

Engine::~Engine() = default;

void Engine::load(const EngineOptions& options, const std::function<bool()>& should_stop) {
  const ThreadPool::Scope scope(&threads_);
  if (!options.is_reference) cuda_ordinal_ = core::cuda_ordinal(options.device);
  if (cuda_ordinal_ && options.will_run) device_ = open_device(*cuda_ordinal_, options.workspace);
  Plan plan = open_source(path_, options);
  with_context([&] { return printable(path_); },
               [&] {
                 require_supported(plan.report);
                 reduce_precision(plan, options.precision, options.calibration, should_stop);
                 prepare_entries(std::move(plan), options);
                 if (std::unique_ptr<Graph> initializer = portable_->initializer()) {
                   initializer_ = std::make_unique<Executable>(std::move(initializer), nullptr);
                 }
                 own_session_.state_ = initial_state(should_stop);
               });
}

std::shared_ptr<const Backend> Engine::make_backend() const {
  return cuda_ordinal_ ? make_device_backend(device_) : make_cpu_backend();
}

Tensor Engine::on_host(const Tensor& tensor) const { return device_ ? device_->on_host(tensor) : tensor; }

void Engine::prepare_entries(Plan plan, const EngineOptions& options) {
  is_stateful_ = is_stateful(plan.module);
  other_signatures_ = plan.report.signatures;
  for (const Entry& entry : plan.module.entries) {
    signatures_.push_back(Signature::of(entry, *entry.graph));
    std::erase(other_signatures_, entry.signature);
  }
  if (!options.detections.form.empty() || !options.detections.anchors.empty()) plan.record.reset();
  const DetectionOptions detections = adopt_options(plan.settings, options.detections);
  format_ = plan.is_from_file ? "plan" : plan.report.format;
  const PortableModel& portable = portable_.emplace(std::move(plan));

  is_reference_ = options.is_reference;
  const std::shared_ptr<const Backend> backend = is_reference_ ? nullptr : make_backend();
  const bool simplifies = !is_reference_;
  Entry first = portable.entry(0, simplifies);
  prepare_detector(first, detections, options.finds_best_score);
  signatures_[0] = Signature::of(first, *first.graph);
  require_array_outputs(signature());
  if (is_reference_ && RoundingGuide::is_needed(*first.graph))
    guide_ = std::make_unique<LazyExecutable>(first.graph->clone(), make_cpu_backend());
  executables_.push_back(std::make_unique<LazyExecutable>(std::move(first.graph), backend));
  for (size_t i = 1; i < signatures_.size(); ++i) {
    executables_.push_back(std::make_unique<LazyExecutable>(
        [&portable, i, simplifies] { return portable.entry(i, simplifies).graph; }, backend));
  }
  // Optimising may have found more of the outputs' dimensions.
  signatures_[0].outputs = Signature::of(first, graph(signature())).outputs;
}

void Engine::save(const std::string& path, PlanSettings settings, std::optional<PlanRecord> record) const {
  const ThreadPool::Scope scope(&threads_);
  portable_->save(path, std::move(settings), std::move(record));
}

void Engine::write(AtomicFile& file, PlanSettings settings, std::optional<PlanRecord> record) const {
  const ThreadPool::Scope scope(&threads_);
  portable_->write(file, std::move(settings), std::move(record));
}

StagedFiles Engine::stage_export(const std::string& path, const ExportOptions& options) const {
  const ThreadPool::Scope scope(&threads_);
  portable_->require_unchanged();
  return with_context([&] { return printable(path_); },
                      [&] {
                        Entry entry = portable_->entry(0, true);
                        plan::restore_gathers(*entry.graph);
                        PlanSettings stored = settings();
                        apply_detection_options(entry, adopt_options(stored, DetectionOptions{}));
                        State state = initial_state({});
                        return export_model(std::move(entry), state, path, options);
                      });
}

void Engine::prepare_detector(Entry& entry, const DetectionOptions& options, bool finds_best_score) {
  detector_ = apply_detection_options(entry, options);
  if (!detector_) return;
  if (detector_->form == Detector::Form::raw_heads) {
    HeadDecoder::append_map_sizes(*entry.graph, *detector_);
    decoded_ = std::make_unique<DecodedHeads>(DecodedHeads{*detector_, Signature::of(entry, *entry.graph)});
    try {
      Entry decoder = HeadDecoder::build(decoded_->detector);
      decoded_->signature.outputs = Signature::of(decoder, *decoder.graph).outputs;
      decoded_->decoder = std::make_unique<LazyExecutable>(std::move(decoder.graph), make_backend());
    } catch (Error& error) {
      error.add_context(printable(path_));
      decoded_->failure = error;
    }
  }
  finds_best_score_ = finds_best_score && detector_->is_retinanet;
  if (finds_best_score_) append_best_score(*entry.graph);
}

// Takes off the results that prepare_detector has added, and decodes the heads if that is what was called.
void Engine::finish_detection(const Signature& signature, std::vector<Tensor>& results,
                              const RunControl& control) const {
  if (finds_best_score_) {
    if (control.best_score) *control.best_score = static_cast<float>(on_host(results.back()).to_number());
    results.pop_back();
  }
  if (detector_ && decoded_ && &signature == &decoded_->signature) {
    // The sizes of the maps are read here, and heads of another type are converted.
    for (Tensor& result : results) {
      if (result.dtype() != DType::float32) result = on_host(result);
    }
    results = decoded_->decoder->get(threads_).run(
        HeadDecoder::feeds(*detector_, results),
        {&threads_, nullptr, control.observer, control.should_stop, {}, control.result_place});
  }
  results.resize(signature.outputs.size());
}

const Signature& Engine::picture_signature() const {
  if (!decoded_) return signature();
  if (decoded_->failure) throw Error(*decoded_->failure);
  return decoded_->signature;
}

const Detector* Engine::detector(const Signature& signature) const {
  if (decoded_ && &signature == &decoded_->signature) return &decoded_->detector;
  return detector_ && &signature == signatures_.data() ? &*detector_ : nullptr;
}

Strings Engine::signature_names() const {
  Strings names;
  for (const Signature& known : signatures_) {
    if (!known.name.empty()) names.push_back(known.name);
  }
  return names;
}

const Signature& Engine::signature(std::string_view name) const {
  if (name.empty()) return signatures_.at(0);
  const auto found = std::ranges::find(signatures_, name, &Signature::name);
  if (found != signatures_.end()) return *found;
  require(std::ranges::count(other_signatures_, name) == 0,
          "{}: the signature {} was not loaded; name it when you load the model", printable(path_),
          quote(name));
  Strings names = signature_names();
  names.insert(names.end(), other_signatures_.begin(), other_signatures_.end());
  fail("{}: there is no signature {}; {}", printable(path_), quote(name), suggest(name, names));
}

const Executable& Engine::executable(const Signature& signature) const {
  const bool is_decoded = decoded_ && &signature == &decoded_->signature;
  return executables_.at(is_decoded ? 0 : &signature - signatures_.data())->get(threads_);
}

const Graph& Engine::graph(const Signature& signature) const { return executable(signature).graph(); }

Entry Engine::portable_entry(const Signature& signature) const {
  const ThreadPool::Scope scope(&threads_);
  return portable_->entry(&signature - signatures_.data(), true);
}

State Engine::initial_state(const std::function<bool()>& should_stop) const {
  State state;
  if (initializer_) initializer_->run({}, {&threads_, &state, nullptr, should_stop});
  return state;
}

std::vector<Tensor> Engine::run_in_turn(const Executable& executable, std::vector<Tensor> feeds,
                                        SessionState& session, RunOptions options) const {
  const auto turn = session.take_turn(options.should_stop);
  require(!session.is_torn_,
          "an earlier run was cut short, and may have made only some of its writes to the variables; call "
          "reset, or start a new session");
  if (!session.state_) session.state_ = initial_state(options.should_stop);
  options.state = &*session.state_;
  try {
    return executable.run(std::move(feeds), options);
  } catch (const Error& error) {
    session.is_torn_ = error.fault() == Fault::interrupted && (executable.graph().effects() & kWritesState);
    throw;
  }
}

void Engine::reset() const {
  if (is_stateful_) own_session_.reset();
}

const void* Engine::lane(const SessionState* session) const {
  if (!is_stateful_) return nullptr;
  return session ? session : &own_session_;
}

std::vector<Tensor> Engine::run(const Signature& signature, std::vector<Tensor> feeds,
                                const RunControl& control) const {
  const auto name = [&] { return printable(path_); };
  const MemoryBudget::Scope memory(budget_);
  std::vector<Tensor> results = with_context(name, [&] {
    require_array_outputs(signature);
    signature.check_feeds(feeds);
    const std::vector<Tensor> writable = check_destinations(signature, control.destinations, feeds);
    if (control.should_stop && control.should_stop()) throw Error(Fault::interrupted, "interrupted");
    portable_->require_unchanged();
    const Executable& ready = executable(signature);
    RunOptions options{&threads_, nullptr, control.observer, control.should_stop};
    std::optional<RoundingGuide> guide;
    if (guide_ && &ready == &executable(this->signature())) {
      State fresh = initial_state(control.should_stop);
      options.observer =
          &guide.emplace(guide_->get(threads_), feeds,
                         RunOptions{&threads_, &fresh, nullptr, control.should_stop}, control.observer);
    }
    const bool is_decoded = decoded_ && &signature == &decoded_->signature;
    if (!is_decoded) options.destinations = writable;
    options.result_place = is_decoded ? ResultPlace::where_made : control.result_place;
    if (is_stateful_) {
      return run_in_turn(ready, std::move(feeds), control.session ? *control.session : own_session_, options);
    }
    // No run writes to the tables, so all share them; but even a reader may add a name to its State.
    State tables = *own_session_.state_;
    options.state = &tables;
    return ready.run(std::move(feeds), options);
  });
  // No answer may come from weights that changed during the run.
  with_context(name, [&] { portable_->require_unchanged(); });
  if (detector(signature)) finish_detection(signature, results, control);
  with_context(name, [&] { deliver(signature, control.destinations, results, device()); });
  return results;
}

}  // namespace thaw::core
