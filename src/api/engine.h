#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/portable.h"
#include "api/precision.h"
#include "api/session_state.h"
#include "api/signature.h"
#include "base/budget.h"
#include "base/thread_pool.h"
#include "formats/export.h"
#include "formats/import.h"
#include "runtime/executable.h"
#include "vision/decoding.h"

namespace thaw::core {

namespace device {
class Context;
}

// Thaw's own, such as "1.2.3".
std::string_view version();

struct EngineOptions {
  ImportOptions import;
  std::string precision = "fp32";
  std::string device = "cpu";
  int threads = 0;  // 0 for the cores that this process may use
  DetectionOptions detections;
  bool finds_best_score = false;  // for RunControl::best_score, at the cost of a pass over the scores
  bool is_reference = false;      // runs the graph as it was imported, on the reference kernels
  // Either is read in place of the engine's path, which is then just the model's name in messages.
  std::optional<std::string_view> contents;  // needed only while it loads
  std::string hidden_path;
  Calibration calibration;
  std::optional<size_t> max_memory;  // see MemoryBudget
  std::optional<double> load_seconds;
  std::optional<size_t> workspace;  // the most that one call of NVIDIA's libraries may use
  bool will_run = true;             // else no device is opened
};

// Fails on a value that means nothing.
void check_options(const EngineOptions& options);

// Whether a run can change the answers of the next, by writing a variable or drawing random numbers.
bool is_stateful(const Module& module);

// All that is optional about a run.
struct RunControl {
  SessionState* session = nullptr;  // null for the engine's own
  Observer* observer = nullptr;
  std::function<bool()> should_stop;  // see RunOptions
  float* best_score = nullptr;        // gets a RetinaNet's best, even if its own filter drops that
  // The caller's memory, or an empty Tensor, for each output. Those results are borrowed from it.
  std::span<const Tensor> destinations;
  ResultPlace result_place = ResultPlace::host;
};

// A loaded model: what the command, the Python package and thaw::Model are thin layers over. Every method
// may be called from many threads at once.
class Engine {
 public:
  // Makes the default signature ready to run; any other is optimised when it is first run.
  Engine(std::string path, const EngineOptions& options, const std::function<bool()>& should_stop = {});
  ~Engine();

  // Those that are loaded, the default one first; none for a format without signatures.
  Strings signature_names() const;
  // The default one for an empty name.
  const Signature& signature(std::string_view name = {}) const;
  // The default one, except that a RetinaNet's raw heads are decoded. Fails if the anchors do not fit.
  const Signature& picture_signature() const;
  // What the outputs of either of those two are; null unless the model is a known detector.
  const Detector* detector(const Signature& signature) const;
  // As optimised.
  const Graph& graph(const Signature& signature) const;
  // A copy of the portable graph of one that `signature` gives, without what --detections adds.
  Entry portable_entry(const Signature& signature) const;
  int threads() const { return threads_.threads(); }
  std::optional<int> cuda_ordinal() const { return cuda_ordinal_; }
  // Null on the CPU. With one, feeds and destinations may be in its memory.
  device::Context* device() const { return device_.get(); }
  const std::string& format() const { return format_; }
  bool is_reference() const { return is_reference_; }
  // The plan's, with the detection options that were given.
  const PlanSettings& settings() const { return portable_->settings(); }
  const std::optional<PlanRecord>& record() const { return portable_->record(); }
  // Tells the default signature and its weights from any other model's, without the settings.
  uint64_t checksum() const { return portable_->checksum(); }

  // Writes a plan of every loaded signature, with the variables as they were loaded.
  void save(const std::string& path, PlanSettings settings, std::optional<PlanRecord> record) const;
  // The same, into a file that the caller commits.
  void write(AtomicFile& file, PlanSettings settings, std::optional<PlanRecord> record) const;
  // The default signature in the format that the name's ending chooses, for the caller to commit.
  StagedFiles stage_export(const std::string& path, const ExportOptions& options) const;

  // `feeds` has a tensor, possibly borrowed, or an empty Tensor for each of the signature's inputs. The
  // results are in the order of its outputs, and share their memory with nothing.
  std::vector<Tensor> run(const Signature& signature, std::vector<Tensor> feeds,
                          const RunControl& control = {}) const;
  // Of the engine's own session.
  void reset() const;
  // What the background runs on `session`, which may be null, must take turns by; null if they need not.
  const void* lane(const SessionState* session) const;

 private:
  class LazyExecutable;
  struct DecodedHeads;

  void load(const EngineOptions& options, const std::function<bool()>& should_stop);
  std::shared_ptr<const Backend> make_backend() const;
  Tensor on_host(const Tensor& tensor) const;
  void prepare_entries(Plan plan, const EngineOptions& options);
  void prepare_detector(Entry& entry, const DetectionOptions& options, bool finds_best_score);
  void finish_detection(const Signature& signature, std::vector<Tensor>& results,
                        const RunControl& control) const;
  const Executable& executable(const Signature& signature) const;
  State initial_state(const std::function<bool()>& should_stop) const;
  std::vector<Tensor> run_in_turn(const Executable& executable, std::vector<Tensor> feeds,
                                  SessionState& session, RunOptions options) const;

  std::string path_;
  std::shared_ptr<MemoryBudget> budget_;
  std::string format_;
  bool is_reference_ = false;
  mutable ThreadPool threads_;
  std::optional<int> cuda_ordinal_;
  std::shared_ptr<device::Context> device_;
  std::optional<PortableModel> portable_;
  std::vector<Signature> signatures_;
  std::vector<std::unique_ptr<LazyExecutable>> executables_;  // one for each signature
  std::unique_ptr<LazyExecutable> guide_;                     // see RoundingGuide
  std::unique_ptr<Executable> initializer_;
  Strings other_signatures_;  // in the file, but not loaded
  std::optional<Detector> detector_;
  std::unique_ptr<DecodedHeads> decoded_;  // of a RetinaNet that ends at its raw heads
  bool finds_best_score_ = false;
  bool is_stateful_ = false;
  mutable SessionState own_session_;
};

}  // namespace thaw::core
