#include "thaw/thaw.h"

#include <cstdio>

#include "api/pictures.h"
#include "base/text.h"

namespace thaw {
namespace {

// The public enumeration is the start of the internal one.
static_assert(static_cast<int>(DType::string) == static_cast<int>(core::DType::string));
core::DType to_core(DType dtype) { return static_cast<core::DType>(dtype); }
DType to_public(core::DType dtype) { return static_cast<DType>(dtype); }

Shape to_public(const core::Shape& shape) { return {shape.begin(), shape.end()}; }

// Calls `work`, and throws the public Error in place of the internal one.
template <typename Work>
auto translating(const Work& work) {
  try {
    return work();
  } catch (const core::Error& error) {
    Error::Kind kind = Error::Kind::internal;
    if (error.fault() == core::Fault::bad_input) kind = Error::Kind::bad_input;
    if (error.fault() == core::Fault::unsupported) kind = Error::Kind::unsupported;
    throw Error(kind, error.what());
  }
}

core::Tensor borrow(DType dtype, const Shape& shape, const void* data) {
  return core::Tensor::view(to_core(dtype), core::Shape(shape), data);
}

core::EngineOptions to_core(const Options& options) {
  core::ImportOptions import{.inputs = options.inputs,
                             .outputs = options.outputs,
                             .set = options.set,
                             .weights = options.weights,
                             .signature = options.signature,
                             .tags = options.tags};
  for (const auto& [name, dims] : options.shape) import.shapes.emplace(name, core::Shape(dims));
  return {import, options.precision, options.device, options.threads, {options.detections, options.anchors}};
}

core::PictureOptions picture_options(const Options& options) {
  return {
      {options.preprocess, options.channels, options.mean, options.std}, options.resize, options.orientation};
}

core::Picture to_picture(const Tensor& pixels) {
  return core::Picture(borrow(pixels.dtype(), pixels.shape(), pixels.data()));
}

void warn_on_stderr(std::string_view message) {
  std::fputs(fmt::format("thaw: warning: {}\n", message).c_str(), stderr);
}

std::vector<core::Tensor> to_core(const Feeds& feeds, const core::Signature& signature) {
  std::vector<core::Tensor> tensors(signature.inputs.size());
  for (const auto& [name, feed] : feeds) {
    signature.add_feed(tensors, signature.input_index(name), borrow(feed.dtype(), feed.shape(), feed.data()));
  }
  return tensors;
}

std::vector<TensorSpec> to_public(const std::vector<core::ArraySpec>& described) {
  std::vector<TensorSpec> specs;
  for (const core::ArraySpec& spec : described) {
    specs.push_back({spec.name, to_public(spec.dtype)});
    if (spec.shape.has_rank()) specs.back().shape = to_public(spec.shape);
  }
  return specs;
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<const void> data)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(borrow(dtype, shape_, nullptr).size()),
      data_(std::move(data)) {
  core::require(data_ != nullptr || size_ == 0, "a tensor with elements cannot view a null pointer");
}

Tensor Tensor::view(DType dtype, const void* data, Shape shape) {
  return translating([&] { return Tensor(dtype, std::move(shape), {std::shared_ptr<void>(), data}); });
}

void Tensor::require_dtype(DType wanted) const {
  if (dtype_ == wanted) return;
  throw Error(Error::Kind::bad_input,
              fmt::format("the elements are {}, not {}", to_core(dtype_), to_core(wanted)));
}

const Tensor& Outputs::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &std::pair<std::string, Tensor>::first);
  if (found != entries_.end()) return found->second;
  core::Strings names;
  for (const auto& entry : entries_) names.push_back(entry.first);
  throw Error(Error::Kind::bad_input, fmt::format("the model has no output named {}; {}", core::quote(name),
                                                  core::suggest(name, names)));
}

struct Model::Parts : core::PictureEngine {
  Parts(const std::string& path, const Options& options)
      : PictureEngine(path, to_core(options), picture_options(options), options.labels),
        warn(options.on_warning ? options.on_warning : warn_on_stderr) {}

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
  return translating([&] { return Model(std::make_shared<const Parts>(path, options)); });
}

std::vector<TensorSpec> Model::inputs() const { return to_public(parts_->signature().inputs); }
std::vector<TensorSpec> Model::outputs() const { return to_public(parts_->signature().outputs); }
std::vector<std::string> Model::signatures() const { return parts_->signature_names(); }

Outputs Model::run(const Feeds& feeds, std::string_view signature) const {
  return run_on(nullptr, feeds, signature);
}

Session Model::session() const { return Session(*this); }

void Model::save(const std::string& path) const {
  translating([&] { parts_->save_plan(path); });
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

Outputs Model::run_on(Variables* variables, const Feeds& feeds, std::string_view signature) const {
  return translating([&] {
    const core::Signature& chosen = parts_->signature(signature);
    std::vector<core::Tensor> tensors = to_core(feeds, chosen);
    parts_->check_recipe(chosen, tensors, parts_->warn);
    Outputs outputs;
    for (const core::Tensor& result : parts_->run(chosen, std::move(tensors), {.session = variables})) {
      outputs.entries_.emplace_back(
          chosen.outputs[outputs.size()].name,
          Tensor(to_public(result.dtype()), to_public(result.shape()), {result.owner(), result.bytes()}));
    }
    return outputs;
  });
}

Session::Session(Model model) : model_(std::move(model)), variables_(std::make_unique<Model::Variables>()) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Outputs Session::run(const Feeds& feeds, std::string_view signature) {
  return model_.run_on(variables_.get(), feeds, signature);
}

void Session::reset() { variables_->reset(); }

}  // namespace thaw
