#include "thaw/thaw.h"

#include <cstdio>

#include "api/background.h"
#include "api/pictures.h"
#include "api/public_types.h"
#include "api/time_limit.h"

namespace thaw {
namespace {

core::EngineOptions engine_options(const Options& options) {
  core::ImportOptions import{.inputs = options.inputs,
                             .outputs = options.outputs,
                             .set = options.set,
                             .weights = options.weights,
                             .signature = options.signature,
                             .tags = options.tags};
  for (const auto& [name, dims] : options.shape) import.shapes.emplace(name, core::Shape(dims));
  return {.import = import,
          .precision = options.precision,
          .device = options.device,
          .threads = options.threads,
          .detections = {options.detections, options.anchors},
          .calibration = {options.calibrate, options.max_error},
          .max_memory = options.max_memory,
          .load_seconds = options.timeout ? std::optional(options.timeout->count()) : std::nullopt,
          .workspace = options.workspace};
}

core::PictureOptions picture_options(const Options& options) {
  return {
      {options.preprocess, options.channels, options.mean, options.std}, options.resize, options.orientation};
}

// Only its timeout interrupts a load.
template <typename Load>
Model translating_load(const Load& load) {
  try {
    return translating(load);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) throw Error(Error::Kind::timed_out, error.what());
    throw;
  }
}

core::Picture to_picture(const Tensor& pixels) { return core::Picture(borrow(pixels)); }

void warn_on_stderr(std::string_view message) {
  std::fputs(fmt::format("thaw: warning: {}\n", message).c_str(), stderr);
}

std::vector<core::Tensor> feeds_in_order(const Feeds& feeds, const core::Signature& signature) {
  std::vector<core::Tensor> tensors(signature.inputs.size());
  for (const auto& [name, feed] : feeds) {
    signature.add_feed(tensors, signature.input_index(name), borrow(feed));
  }
  return tensors;
}

std::vector<core::Tensor> destinations_in_order(const RunOptions& options, const core::Signature& signature) {
  std::vector<core::Tensor> tensors(options.out.empty() ? 0 : signature.outputs.size());
  for (const auto& [name, buffer] : options.out) tensors[signature.output_index(name)] = borrow(buffer);
  return tensors;
}

core::TimeLimit time_limit(const RunOptions& options) {
  return translating([&] { return core::TimeLimit(options.timeout ? options.timeout->count() : INFINITY); });
}

std::vector<TensorSpec> to_specs(const std::vector<core::ArraySpec>& described) {
  std::vector<TensorSpec> specs;
  specs.reserve(described.size());
  for (const core::ArraySpec& spec : described)
    specs.push_back({spec.name, to_public(spec.dtype), to_public(spec.shape)});
  return specs;
}

}  // namespace

std::string_view version() { return core::version(); }

struct Model::Parts : core::PictureEngine {
  Parts(const std::string& path, const core::EngineOptions& engine, const Options& options)
      : PictureEngine(path, engine, picture_options(options), options.labels),
        warn(options.on_warning ? options.on_warning : warn_on_stderr) {}

  Outputs run_for(core::SessionState* session, const Feeds& feeds, const RunOptions& options,
                  const core::TimeLimit& limit, bool is_in_background = false) const {
    const auto is_cancelled = [&] {
      return options.stop.stop_requested() || (is_in_background && core::is_background_closing());
    };
    core::RunControl control{.session = session};
    if (is_in_background || options.timeout || options.stop.stop_possible())
      control.should_stop = [&] { return is_cancelled() || limit.has_passed(); };
    try {
      return run_named(feeds, options, std::move(control));
    } catch (const core::Error& error) {
      if (error.fault() != core::Fault::interrupted) throw to_public(error);
      if (is_cancelled()) throw Error(Error::Kind::cancelled, "the run was cancelled");
      throw Error(Error::Kind::timed_out, limit.complaint());
    }
  }

  Outputs run_named(const Feeds& feeds, const RunOptions& options, core::RunControl control) const {
    const core::Signature& chosen = signature(options.signature);
    std::vector<core::Tensor> tensors = feeds_in_order(feeds, chosen);
    check_recipe(chosen, tensors, warn);
    const std::vector<core::Tensor> destinations = destinations_in_order(options, chosen);
    control.destinations = destinations;
    std::vector<std::pair<std::string, Tensor>> named;
    for (const core::Tensor& result : run(chosen, std::move(tensors), control))
      named.emplace_back(chosen.outputs[named.size()].name, to_public(result));
    return detail::Access::make<Outputs>(std::move(named));
  }

  std::vector<Detection> detections(const core::Picture& picture, float threshold) const {
    std::vector<Detection> all;
    for (const auto& [box, score, label, name] : detect(picture, threshold, warn))
      all.push_back({box, score, label, name});
    return all;
  }

  std::vector<ScoredClass> classes(const core::Picture& picture, int top) const {
    std::vector<ScoredClass> all;
    for (const auto& [label, score, name] : classify(picture, top, warn)) all.push_back({score, label, name});
    return all;
  }

  std::function<void(std::string_view)> warn;
};

struct Model::Variables : core::SessionState {};

Model Model::load(const std::string& path, const Options& options) {
  return translating_load(
      [&] { return Model(std::make_shared<const Parts>(path, engine_options(options), options)); });
}

Model Model::load_bytes(std::string_view bytes, const Options& options) {
  return translating_load([&] {
    core::EngineOptions engine = engine_options(options);
    engine.contents = bytes;
    return Model(std::make_shared<const Parts>("the model in memory", engine, options));
  });
}

std::vector<TensorSpec> Model::inputs(std::string_view signature) const {
  return translating([&] { return to_specs(parts_->signature(signature).inputs); });
}

std::vector<TensorSpec> Model::outputs(std::string_view signature) const {
  return translating([&] { return to_specs(parts_->signature(signature).outputs); });
}

std::optional<double> Model::measured_error() const { return core::measured_error(parts_->settings()); }

std::vector<std::string> Model::signatures() const { return parts_->signature_names(); }

Outputs Model::run(const Feeds& feeds, const RunOptions& options) const {
  return parts_->run_for(nullptr, feeds, options, time_limit(options));
}

std::future<Outputs> Model::run_async(Feeds feeds, RunOptions options) const {
  return start(nullptr, std::move(feeds), std::move(options));
}

std::future<Outputs> Model::start(std::shared_ptr<Variables> variables, Feeds feeds,
                                  RunOptions options) const {
  const void* lane = parts_->lane(variables.get());
  const core::TimeLimit limit = time_limit(options);
  const auto promise = std::make_shared<std::promise<Outputs>>();
  std::future<Outputs> future = promise->get_future();
  auto task = [promise, limit, parts = parts_, variables = std::move(variables), feeds = std::move(feeds),
               options = std::move(options)] {
    try {
      promise->set_value(parts->run_for(variables.get(), feeds, options, limit, true));
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  };
  translating([&] { core::run_in_background(lane, std::move(task)); });
  return future;
}

void Model::reset() const { parts_->reset(); }

Session Model::session() const { return Session(*this); }

void Model::save(const std::string& path) const {
  translating([&] { parts_->save_as(path); });
}

std::vector<Detection> Model::detect(const std::string& path, float threshold) const {
  return translating(
      [&] { return parts_->detections(core::Picture::open(path, parts_->orientation()), threshold); });
}

std::vector<Detection> Model::detect(const Tensor& pixels, float threshold) const {
  return translating([&] { return parts_->detections(to_picture(pixels), threshold); });
}

std::vector<ScoredClass> Model::classify(const std::string& path, int top) const {
  return translating([&] { return parts_->classes(core::Picture::open(path, parts_->orientation()), top); });
}

std::vector<ScoredClass> Model::classify(const Tensor& pixels, int top) const {
  return translating([&] { return parts_->classes(to_picture(pixels), top); });
}

Session::Session(Model model) : model_(std::move(model)), variables_(std::make_shared<Model::Variables>()) {}

Outputs Session::run(const Feeds& feeds, const RunOptions& options) {
  return model_.parts_->run_for(variables_.get(), feeds, options, time_limit(options));
}

std::future<Outputs> Session::run_async(Feeds feeds, RunOptions options) {
  return model_.start(variables_, std::move(feeds), std::move(options));
}

void Session::reset() { variables_->reset(); }

}  // namespace thaw
