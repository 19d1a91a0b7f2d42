#include "serve/version.h"

#include "api/settings.h"
#include "base/text.h"
#include "formats/tensorflow/declarations.h"
#include "ops/example.h"
#include "serve/metadata.h"
#include "serve/rows.h"
#include "tools/generate.h"

namespace thaw::core::serve {
namespace {

// For a trial run, on which weights are packed. Deep networks can halve it five times.
constexpr int64_t kTrialDimension = 64;
constexpr int64_t kMostTrialElements = int64_t{1} << 24;

EngineOptions served_options(const std::string& path, const Options& options) {
  EngineOptions served = options.engine;
  served.import.takes_any_signature = true;
  served.finds_best_score = true;
  served.hidden_path = path;  // clients see the messages
  return served;
}

Tensor trial_input(ArraySpec input) {
  if (!input.shape.has_rank()) input.shape = {1};
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (input.shape[axis] == kUnknown) input.shape.set(axis, axis == 0 ? 1 : kTrialDimension);
  }
  require(input.shape.size() <= kMostTrialElements, "it is too large for a trial");
  return input.dtype == DType::string ? Tensor::allocate(input.dtype, input.shape) : generate_input(input);
}

// Such as [1] or [?, 1].
bool takes_single_elements(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t dim) { return compatible(dim, 1); });
}

}  // namespace

// One that no run has written to. It goes back also after a run that fails or is stopped.
class Version::BorrowedSession {
 public:
  explicit BorrowedSession(const Version& version) : version_(version) {
    const std::lock_guard lock(version.mutex_);
    if (version.clean_sessions_.empty()) version.clean_sessions_.emplace_front();
    held_.splice(held_.end(), version.clean_sessions_, version.clean_sessions_.begin());
  }
  ~BorrowedSession() {
    const std::lock_guard lock(version_.mutex_);
    version_.clean_sessions_.splice(version_.clean_sessions_.begin(), held_);
  }
  BorrowedSession(const BorrowedSession&) = delete;
  BorrowedSession& operator=(const BorrowedSession&) = delete;

  SessionState& get() { return held_.front(); }

 private:
  const Version& version_;
  std::list<SessionState> held_;  // a list's node moves with no allocation that could fail
};

Version::Version(int64_t number, const std::string& path, const Options& options,
                 const ShouldStop& should_stop)
    : number_(number),
      options_(options),
      engine_(options.name, served_options(path, options), should_stop),
      pictures_(with_settings(options.pictures, engine_.settings())),
      names_(options.labels_path, setting(engine_.settings(), "labels")) {
  const Declarations declared = engine_.format().starts_with("SavedModel")
                                    ? read_declarations(path, options.engine.import.tags)
                                    : Declarations();
  const std::string& first = engine_.signature().name;
  has_default_ = declared.size() <= 1 || first.empty() || first == kServingDefault ||
                 !options.engine.import.signature.empty();
  const ImportOptions& chosen = options.engine.import;
  const Strings served = engine_.signature_names();
  if (chosen.signature.empty() && chosen.inputs.empty() && chosen.outputs.empty()) {
    for (const auto& [name, declaration] : declared) {
      if (std::ranges::count(served, name) > 0) continue;
      left_out_.push_back(name);
      options.log(fmt::format("the signature {} is left out; `thaw inspect` says why", quote(name)));
    }
  }
  metadata_ = describe_signatures(options.name, number, engine_, declared);

  const Detector* detector = engine_.detector(engine_.signature());
  check_orientation(pictures_.orientation);
  if (!pictures_.empty() && !pictures_.is_stored) {
    // What would fail for every picture fails now.
    const PictureInput input(engine_, detector ? detector->input : engine_.signature().only_input(),
                             pictures_);
  }
  if (detector && detector->assumes_anchors) options.log(kAssumedAnchors);
  std::vector<Tensor> trial = prepare(engine_.signature(), should_stop);
  if (!options.labels_path.empty()) require_fitting_labels(std::move(trial));
  for (const std::string& name : served) {
    if (name != first) prepare(engine_.signature(name), should_stop);
  }
}

// Labels that do not fit, as after training with one more class, would fail every picture.
void Version::require_fitting_labels(std::vector<Tensor> trial) const {
  if (const Detector* detector = engine_.detector(engine_.signature())) {
    names_.fitted_to(detector->class_count);
  } else if (!trial.empty()) {
    const auto classes = classify(name_outputs(engine_.signature(), std::move(trial)), 0);
    if (classes) names_.fitted_to(classes->class_count);
  }
}

std::vector<Tensor> Version::prepare(const Signature& signature, const ShouldStop& should_stop) {
  const bool is_default = &signature == &engine_.signature();
  const Clock::time_point deadline = Clock::now() + options_.timeout;
  try {
    if (engine_.detector(signature)) {
      traits_[&signature].obstacle = "the model is a detector";
    } else {
      const Entry entry = engine_.portable_entry(signature);
      traits_[&signature] = {find_obstacle_to_batching(entry),
                             is_elementwise(entry) && takes_single_elements(signature.inputs[0].shape),
                             example_feature_types(*entry.graph),
                             (entry.graph->effects() & (kWritesState | kRandom)) == 0};
    }
    engine_.graph(signature);
    std::vector<Tensor> feeds;
    for (const ArraySpec& input : signature.inputs)
      feeds.push_back(input.has_fallback() ? Tensor() : trial_input(input));
    std::vector<Tensor> outputs =
        run(signature, std::move(feeds), [&] { return should_stop() || Clock::now() > deadline; });
    refusals_[&signature] = std::nullopt;
    return outputs;
  } catch (const Error& error) {
    // A sound model may well refuse made-up inputs, or never finish with them.
    const bool is_broken = error.fault() == Fault::unsupported || error.fault() == Fault::internal;
    if ((is_broken && is_default) || should_stop()) throw;
    if (error.fault() != Fault::interrupted) refusals_[&signature] = error;
    return {};
  }
}

void Version::require_as_sound_as(const Version& other) const {
  constexpr std::string_view kWayOut = "To serve this one all the same, restart the server";
  const auto is_same = [](const ArraySpec& a, const ArraySpec& b) {
    return a.name == b.name && a.dtype == b.dtype && a.shape == b.shape;
  };
  const auto require_trial = [&](const Signature& signature, const Signature& earlier) {
    const auto refusal = refusals_.find(&signature);
    if (refusal == refusals_.end() || !refusal->second) return;
    if (!std::ranges::equal(signature.inputs, earlier.inputs, is_same)) return;
    const std::string which =
        &signature == &engine_.signature() ? "" : fmt::format("the signature {} of ", quote(signature.name));
    throw Error(refusal->second->fault(),
                fmt::format("{}; {}version {} ran on the same made-up inputs. {}", refusal->second->what(),
                            which, other.number_, kWayOut));
  };
  const Strings served = engine_.signature_names();
  for (const auto& [earlier, earlier_refusal] : other.refusals_) {
    if (std::ranges::count(left_out_, earlier->name) > 0) {
      refuse("the signature {} cannot run, as it did in version {}; `thaw inspect` says why. {}",
             quote(earlier->name), other.number_, kWayOut);
    }
    if (earlier_refusal) continue;
    if (earlier == &other.engine_.signature()) require_trial(engine_.signature(), *earlier);
    if (std::ranges::count(served, earlier->name) > 0)
      require_trial(engine_.signature(earlier->name), *earlier);
  }
}

const Version::Traits& Version::traits(const Signature& signature) const {
  static const Traits unknown;
  const auto found = traits_.find(&signature);
  return found == traits_.end() ? unknown : found->second;
}

const Signature& Version::signature(std::string_view name) const {
  const Strings names = engine_.signature_names();
  if (std::ranges::count(names, name) > 0) return engine_.signature(name);
  if (name.empty()) name = kServingDefault;
  if (name == kServingDefault && has_default_) return engine_.signature();
  fail(R"(Serving signature name: "{}" not found in signature def; {})", printable(name),
       suggest(name.substr(0, 256), names));
}

const std::optional<std::string>& Version::obstacle_to_batching(const Signature& signature) const {
  return traits(signature).obstacle;
}

std::vector<Tensor> Version::run(const Signature& signature, std::vector<Tensor> feeds,
                                 const ShouldStop& should_stop, float* best_score) const {
  if (traits(signature).is_elementwise && feeds[0] && feeds[0].size() > 0 &&
      !compatible(feeds[0].shape(), signature.inputs[0].shape)) {
    return run_by_elements(signature, feeds[0], should_stop);
  }
  const auto run_in = [&](SessionState& session) {
    return engine_.run(signature, std::move(feeds),
                       {.session = &session, .should_stop = should_stop, .best_score = best_score});
  };
  if (traits(signature).only_reads_state) return run_in(BorrowedSession(*this).get());
  SessionState fresh;
  return run_in(fresh);
}

// TensorFlow Serving does not hold a feed to its declared shape, and its own examples rely on that.
std::vector<Tensor> Version::run_by_elements(const Signature& signature, const Tensor& feed,
                                             const ShouldStop& should_stop) const {
  const Shape& declared = signature.inputs[0].shape;
  Shape piece(Ints(declared.rank(), 1));
  const auto open = std::ranges::find(declared, kUnknown);
  if (open != declared.end()) piece.set(open - declared.begin(), feed.size());
  std::vector<Tensor> outputs;
  for (const ArraySpec& output : signature.outputs)
    outputs.push_back(Tensor::allocate(output.dtype, feed.shape()));
  for (int64_t done = 0; done < feed.size(); done += piece.size()) {
    const std::vector<Tensor> parts = run(signature, {feed.subrange(done, piece)}, should_stop);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].size() != piece.size() || parts[i].dtype() != outputs[i].dtype())
        panic("the output {} is not elementwise", quote(signature.outputs[i].name));
      copy_elements(parts[i], 0, outputs[i], done, piece.size());
    }
  }
  return outputs;
}

}  // namespace thaw::core::serve
