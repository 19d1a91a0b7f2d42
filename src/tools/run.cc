#include "tools/run.h"

#include <malloc.h>

#include <cmath>
#include <deque>
#include <future>
#include <set>

#include "api/settings.h"
#include "base/budget.h"
#include "base/text.h"
#include "codecs/picture.h"
#include "codecs/ppm.h"
#include "vision/draw.h"

namespace thaw::core {
namespace {

constexpr int kMostReadAhead = 8;

struct PreparedPicture {
  Picture picture;
  std::vector<Tensor> inputs;
};

bool has_no_decoder(const Picture& picture) {
  const PictureFormat format = picture_format(picture.encoded());
  return format == PictureFormat::gif || format == PictureFormat::webp;
}

// Runs the model, and reads classes or detections from its outputs.
class Runner {
 public:
  Runner(const Engine& engine, const Feeds& feeds, const ResultOptions& options, Notify notify)
      : engine_(engine),
        feeds_(feeds),
        options_(options),
        notify_(notify),
        signature_(feeds.signature()),
        detector_(engine.detector(signature_)),
        names_(options.labels_path, setting(engine.settings(), "labels")) {
    if (gives_boxes() && detector_->assumes_anchors) notify(kAssumedAnchors);
  }

  Result run_arrays() {
    const RecipeGuard guard(engine_, {});
    guard.check(feeds_.fixed(),
                [&](std::string_view message) { notify_(fmt::format("warning: {}", message)); });
    Result result;
    run(feeds_.fixed(), nullptr, result);
    if (gives_boxes()) {
      if (result.best_score < threshold()) explain_nothing_found("", result.best_score, guard.recipe());
      const Tensor& fed = feeds_.fixed()[detector_->input];
      if (was_asked_for() && fed && fed.rank() == 4 && fed.dim(0) == 1) {
        add_detections(as_it_is(detector_->input_size(fed.shape())), result);
      }
    } else if (detector_ && detector_->form == Detector::Form::raw_heads) {
      notify_("these are a RetinaNet's raw heads; for its boxes, feed a picture or add --detections boxes");
    } else if (was_asked_for()) {
      add_classes(result);
    }
    if (!result.classes && !result.detections) warn_of_idle_options();
    return result;
  }

  // Any thread may call this.
  PreparedPicture prepare(Picture picture) const {
    // On a device the rest is left to the run, as each thread that uses one needs working memory of its own.
    const bool only_decodes = engine_.device() && feeds_.picture_input()->preparer();
    if (gives_boxes() || options_.draws || only_decodes) picture.pixels();
    std::vector<Tensor> inputs = only_decodes ? std::vector<Tensor>() : feeds_.with_picture(picture);
    return {std::move(picture), std::move(inputs)};
  }

  // With no session, one picture has no bearing on the next.
  Result run_picture(PreparedPicture& prepared, SessionState* session) {
    const Picture& picture = prepared.picture;
    if (picture.has_unchosen_orientation()) {
      notify_once("orientation", fmt::format("warning: {}: {}", picture.name(), kUnchosenOrientation));
    }
    if (prepared.inputs.empty()) prepared.inputs = feeds_.with_picture(picture, engine_.device());
    Result result;
    SessionState fresh;
    try {
      with_context([&] { return picture.name(); },
                   [&] { run(std::move(prepared.inputs), session ? session : &fresh, result); });
    } catch (const Error& error) {
      // Where the model decodes for itself, one such file would otherwise end every run over its folder.
      if (error.fault() == Fault::unsupported && !feeds_.is_single_picture() && has_no_decoder(picture))
        fail("{}", error.what());
      throw;
    }
    return result;
  }

  // What fails here would fail for every picture.
  void interpret(const PictureInput& input, const Picture& picture, Result& result) {
    if (gives_boxes()) {
      add_detections(input.place(picture), result);
      if (result.detections && result.detections->empty()) {
        const std::string where = result.frame ? fmt::format("frame {}", *result.frame) : picture.name();
        explain_nothing_found(" in " + where, result.best_score,
                              input.preparer() ? input.preparer()->describe() : "");
      }
    } else {
      add_classes(result);
    }
    if (options_.draws) result.drawing = draw(input, picture, result);
    if (!result.classes && !result.detections && !options_.draws) warn_of_idle_options();
  }

 private:
  bool gives_boxes() const { return detector_ && detector_->gives_boxes(); }
  bool was_asked_for() const { return !options_.labels_path.empty() || options_.threshold; }
  float threshold() const { return options_.threshold.value_or(kDefaultThreshold); }

  void notify_once(std::string_view topic, std::string_view message) {
    if (told_.insert(topic).second) notify_(message);
  }

  void warn_of_idle_options() {
    if (!was_asked_for()) return;
    notify_once(
        "options",
        "warning: --labels and --threshold have no effect, as the outputs are not one example's class "
        "scores or detections");
  }

  void explain_nothing_found(std::string_view where, float best, std::string_view recipe) {
    const std::string advice = recipe.empty() ? ""
                                              : fmt::format(
                                                    "; the recipe is {}; if the model was trained with "
                                                    "another, see --preprocess, --channels and --resize",
                                                    recipe);
    const std::string_view limit = best < threshold()
                                       ? "under the threshold"
                                       : "which the model's own filter drops, although the threshold is";
    notify_once("nothing", fmt::format("nothing found{}: the best score is {:.3g}, {} {}{}", where, best,
                                       limit, threshold(), advice));
  }

  void run(std::vector<Tensor> inputs, SessionState* session, Result& result) const {
    const RunControl control{.session = session, .best_score = &result.best_score};
    result.outputs = name_outputs(signature_, engine_.run(signature_, std::move(inputs), control));
    if (gives_boxes())
      result.best_score = std::max(result.best_score, best_score(*detector_, result.outputs));
  }

  void add_classes(Result& result) const {
    result.classes = classify(result.outputs, options_.threshold.value_or(-INFINITY));
    if (result.classes) names_.name(*result.classes);
  }

  void add_detections(const PicturePlacement& placement, Result& result) const {
    names_.name(
        result.detections.emplace(read_detections(*detector_, result.outputs, placement, threshold())),
        *detector_);
  }

  Tensor draw(const PictureInput& input, const Picture& picture, const Result& result) const {
    if (result.detections) return draw_detections(picture.pixels(), *result.detections);
    if (result.classes) return draw_classes(picture.pixels(), *result.classes);
    const bool is_channels_first = input.preparer() && input.preparer()->is_channels_first();
    const PicturePlacement placement = input.place(picture);
    const std::optional<Mask> mask =
        find_mask(result.outputs, {placement.rows.size, placement.columns.size}, is_channels_first);
    if (!mask)
      fail("--draw needs detections, class scores or a mask, and the model's outputs are none of those");
    return draw_mask(picture.pixels(), *mask, placement, names_.fitted_to(mask->class_count));
  }

  const Engine& engine_;
  const Feeds& feeds_;
  const ResultOptions& options_;
  Notify notify_;
  const Signature& signature_;
  const Detector* detector_;
  ClassNames names_;
  std::set<std::string_view> told_;
};

// The frames follow one another, so a model with state keeps it.
void run_stream(Runner& runner, const PictureInput& input, const RunListener& listener) {
  SessionState session;
  for (int64_t frame = 0;; ++frame) {
    const Tensor pixels = with_context([&] { return fmt::format("frame {} of standard input", frame); },
                                       [] { return read_ppm(stdin); });
    require(pixels || frame > 0, "standard input has no frames; pipe PPM frames into it");
    if (!pixels) return;
    PreparedPicture prepared = runner.prepare(Picture(pixels));
    Result result = runner.run_picture(prepared, &session);
    result.frame = frame;
    runner.interpret(input, prepared.picture, result);
    listener.on_result(result);
  }
}

// Prepares the next few pictures, each on a thread of its own.
class ReadAhead {
 public:
  ReadAhead(const Runner& runner, const Feeds& feeds, const std::vector<bool>& skipped, size_t depth)
      : runner_(runner), feeds_(feeds), skipped_(skipped), depth_(depth) {}

  // `index` is the next that is not skipped.
  PreparedPicture take(size_t index) {
    if (depth_ == 0) return read(index);
    if (pending_.empty()) next_ = index;
    start_until(1);
    PreparedPicture prepared = pending_.front().get();
    pending_.pop_front();
    start_until(depth_);
    return prepared;
  }

  // Drops all that was read ahead.
  PreparedPicture take_alone(size_t index) {
    pending_.clear();
    return read(index);
  }

 private:
  PreparedPicture read(size_t index) const { return runner_.prepare(feeds_.open(feeds_.pictures()[index])); }

  void start_until(size_t count) {
    for (; pending_.size() < count && next_ < feeds_.pictures().size(); ++next_) {
      if (skipped_.empty() || !skipped_[next_])
        pending_.push_back(std::async([this, i = next_] { return read(i); }));
    }
  }

  const Runner& runner_;
  const Feeds& feeds_;
  const std::vector<bool>& skipped_;
  size_t depth_;
  size_t next_ = 0;
  std::deque<std::future<PreparedPicture>> pending_;
};

// What a picture and its run need is known only afterwards, and passing --max-memory ends the process. So
// under a limit there is no room that the next pictures could safely take.
size_t read_ahead_depth(int threads) {
  const bool has_memory_limit = MemoryBudget::charge(0) != nullptr;
  return has_memory_limit ? 0 : std::min(threads, kMostReadAhead);
}

// Left to itself, malloc soon keeps freed blocks of a picture's size, in a heap for each thread, and pictures
// of mixed sizes make those heaps grow for thousands of runs.
void unmap_large_blocks_when_freed() {
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
}

// The message of the bad input that ends `work`, if any.
std::optional<std::string> complaint_of(FunctionRef<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    return error.what();
  }
}

void run_pictures(Runner& runner, const Feeds& feeds, const PictureInput& input, const RunListener& listener,
                  const std::vector<bool>& skipped, int threads) {
  const PictureList& pictures = feeds.pictures();
  if (pictures.size() > 1) unmap_large_blocks_when_freed();
  const size_t depth = read_ahead_depth(threads);
  ReadAhead reader(runner, feeds, skipped, depth);
  size_t done = std::ranges::count(skipped, true);
  for (size_t i = 0; i < pictures.size(); ++i) {
    if (!skipped.empty() && skipped[i]) continue;
    if (!feeds.is_single_picture()) listener.on_progress(done++, pictures.size());
    std::optional<PreparedPicture> prepared;
    Result result;
    std::optional<std::string> complaint =
        complaint_of([&] { result = runner.run_picture(prepared.emplace(reader.take(i)), nullptr); });
    if (complaint && depth > 0 && pictures.size() > 1) {
      // The system may have refused it the memory that its neighbours took.
      prepared.reset();
      complaint =
          complaint_of([&] { result = runner.run_picture(prepared.emplace(reader.take_alone(i)), nullptr); });
    }
    if (complaint || !prepared) {
      listener.on_failure({pictures[i], complaint.value_or("")});
      continue;
    }
    result.file = pictures[i];
    runner.interpret(input, prepared->picture, result);
    listener.on_result(result);
  }
}

}  // namespace

void run_feeds(const Engine& engine, const Feeds& feeds, const ResultOptions& options,
               const RunListener& listener, const std::vector<bool>& skipped) {
  Runner runner(engine, feeds, options, listener.notify);
  const std::optional<PictureInput>& input = feeds.picture_input();
  if (!input) {
    Result result = runner.run_arrays();
    listener.on_result(result);
  } else if (feeds.is_stream()) {
    run_stream(runner, *input, listener);
  } else {
    run_pictures(runner, feeds, *input, listener, skipped, engine.threads());
  }
}

}  // namespace thaw::core
