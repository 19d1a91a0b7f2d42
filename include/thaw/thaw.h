// Thaw runs a TensorFlow model as it was saved, without TensorFlow.
//
//   auto model = thaw::Model::load("model.pb", {.threads = 2});
//   auto outputs = model.run({{"input", thaw::Tensor::view(pixels, {1, 224, 224, 3})}});
//   std::span<const float> scores = outputs["scores"].elements<float>();

#pragma once

#include <array>
#include <chrono>
#include <complex>
#include <concepts>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#define THAW_API __attribute__((visibility("default")))

namespace thaw {

// Of the library that is running, such as "1.2.3".
THAW_API std::string_view version();

class THAW_API Error : public std::runtime_error {
 public:
  enum class Kind {
    bad_input,    // the file, an option or a feed is wrong
    unsupported,  // the model needs something that Thaw does not implement
    internal,     // a fault of Thaw's or of the machine
    cancelled,    // by RunOptions::stop, or as the process is ending
    timed_out,    // a timeout passed
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

enum class DType {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  complex64,
  complex128,
  string,  // each element is a std::string
};

// The DType of each C++ type. The 16-bit floats have none: reach their bits with Tensor::data.
namespace detail {
constexpr DType dtype_of(const float* /*elements*/) { return DType::float32; }
constexpr DType dtype_of(const double* /*elements*/) { return DType::float64; }
constexpr DType dtype_of(const int8_t* /*elements*/) { return DType::int8; }
constexpr DType dtype_of(const int16_t* /*elements*/) { return DType::int16; }
constexpr DType dtype_of(const int32_t* /*elements*/) { return DType::int32; }
constexpr DType dtype_of(const int64_t* /*elements*/) { return DType::int64; }
constexpr DType dtype_of(const uint8_t* /*elements*/) { return DType::uint8; }
constexpr DType dtype_of(const uint16_t* /*elements*/) { return DType::uint16; }
constexpr DType dtype_of(const uint32_t* /*elements*/) { return DType::uint32; }
constexpr DType dtype_of(const uint64_t* /*elements*/) { return DType::uint64; }
constexpr DType dtype_of(const bool* /*elements*/) { return DType::boolean; }
constexpr DType dtype_of(const std::complex<float>* /*elements*/) { return DType::complex64; }
constexpr DType dtype_of(const std::complex<double>* /*elements*/) { return DType::complex128; }
constexpr DType dtype_of(const std::string* /*elements*/) { return DType::string; }

struct Access;
}  // namespace detail

using Shape = std::vector<int64_t>;

// A dense row-major array that is only read. Copies share the elements.
class Tensor {
 public:
  // Over the caller's memory, which must outlive the run that reads it. Nothing is copied.
  THAW_API static Tensor view(DType dtype, const void* data, Shape shape);
  template <typename T>
  static Tensor view(const T* data, Shape shape) {
    return view(detail::dtype_of(data), data, std::move(shape));
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t size() const { return size_; }  // the number of elements
  const void* data() const { return data_.get(); }
  // Throws unless T is the elements' type.
  template <typename T>
  std::span<const T> elements() const {
    const auto* first = static_cast<const T*>(data());
    require_dtype(detail::dtype_of(first));
    return {first, size_};
  }

 private:
  friend struct detail::Access;
  Tensor(DType dtype, Shape shape, std::shared_ptr<const void> data);
  THAW_API void require_dtype(DType wanted) const;

  DType dtype_;
  Shape shape_;
  size_t size_ = 0;
  std::shared_ptr<const void> data_;
};

// A tensor over memory that may be written, and that it does not own.
class Buffer : public Tensor {
 public:
  static Buffer view(DType dtype, void* data, Shape shape) {
    return Buffer(Tensor::view(dtype, data, std::move(shape)));
  }
  template <typename T>
  static Buffer view(T* data, Shape shape) {
    return view(detail::dtype_of(data), data, std::move(shape));
  }

  void* writable_data() const { return const_cast<void*>(data()); }
  template <typename T>
  std::span<T> writable() const {
    return {const_cast<T*>(elements<T>().data()), size()};
  }

 private:
  explicit Buffer(Tensor tensor) : Tensor(std::move(tensor)) {}
};

using Feeds = std::map<std::string, Tensor>;

// Names and tensors in the model's order. Unless they lie in a Buffer of the caller's, the tensors own their
// elements, and no later run changes them.
class Outputs {
 public:
  Outputs() = default;

  // Throws on an unknown name.
  THAW_API const Tensor& operator[](std::string_view name) const;
  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  friend struct detail::Access;
  using Entries = std::vector<std::pair<std::string, Tensor>>;
  explicit Outputs(Entries entries) : entries_(std::move(entries)) {}

  Entries entries_;
};

// An input or an output.
struct TensorSpec {
  std::string name;
  DType dtype;
  std::optional<Shape> shape;  // -1 for an open dimension; nothing if even the rank is open
};

// The command's options of the same names.
struct Options {
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  std::map<std::string, Shape> shape{};
  std::map<std::string, std::string> set{};  // values as text: {"is_training", "false"}
  std::string weights{};
  std::string signature{};
  std::vector<std::string> tags{};
  std::string precision = "fp32";
  std::string calibrate{};  // for int8: a folder of pictures, or an .npz of inputs
  std::optional<double> max_error{};
  std::string device = "cpu";
  std::optional<size_t> workspace{};  // on a GPU, the most bytes of scratch memory for one layer
  int threads = 0;                    // 0 for the cores that this process may use
  // The most bytes that the model's tensors take at one time, with the outputs that the caller still holds.
  std::optional<size_t> max_memory{};
  std::optional<std::chrono::duration<double>> timeout{};  // of loading; a run has its own
  std::string detections{};
  std::string anchors{};

  // How `detect` and `classify` prepare pictures and name classes.
  std::string preprocess{};
  std::string channels{};
  std::vector<float> mean{};
  std::vector<float> std{};
  std::string resize{};
  std::string orientation{};
  std::string labels{};

  // Takes each kind of warning once, on the calling thread. By default they go to stderr.
  std::function<void(std::string_view)> on_warning{};
};

// All that is optional about one run.
struct RunOptions {
  std::string signature{};
  // The caller's own memory for some outputs, by name. Each has exactly its output's type and shape.
  std::map<std::string, Buffer> out{};
  // These two end a run between nodes. If that run writes variables, later ones fail until `reset`.
  std::optional<std::chrono::duration<double>> timeout{};  // from the call, so waiting counts
  std::stop_token stop{};
};

struct ScoredClass {
  float score;
  int64_t label;
  std::string name;  // empty if Options::labels has none for it
};

struct Detection {
  std::array<float, 4> box;  // x1, y1, x2, y2 in the picture's pixels
  float score;
  int64_t label;
  std::string name;
};

class Session;

// Any number of threads may use a model at once. Copies share it.
class Model {
 public:
  // The format of the file or folder is recognised by its content.
  THAW_API static Model load(const std::string& path, const Options& options = {});
  // From the contents of a model that is one file, such as a plan or a GraphDef. They are copied.
  THAW_API static Model load_bytes(std::string_view bytes, const Options& options = {});

  THAW_API std::vector<TensorSpec> inputs(std::string_view signature = {}) const;
  THAW_API std::vector<TensorSpec> outputs(std::string_view signature = {}) const;
  // Those that `run` takes, the default one first.
  THAW_API std::vector<std::string> signatures() const;
  // Of a model in int8: its largest difference from fp32 on samples that it was not calibrated on, as a share
  // of an output's largest value.
  THAW_API std::optional<double> measured_error() const;

  // The calls of a model with state take turns, and each continues from the last.
  THAW_API Outputs run(const Feeds& feeds, const RunOptions& options = {}) const;
  template <std::convertible_to<std::string_view> Name>
  Outputs run(const Feeds& feeds, const Name& signature) const {
    return run(feeds, {.signature = std::string(signature)});
  }
  // Runs on one of Thaw's threads. The memory of feeds and buffers must last until the future is ready; the
  // model need not. The runs of a model with state start in the order of these calls.
  THAW_API std::future<Outputs> run_async(Feeds feeds, RunOptions options = {}) const;
  // Gives the model's own variables their saved values again.
  THAW_API void reset() const;
  // A new session, whose variables have their saved values.
  THAW_API Session session() const;
  // Writes a plan (.thaw), ONNX (.onnx), OpenVINO IR (.xml) or a frozen graph (.pb), with the options it was
  // loaded with and the saved values of its variables. A failure leaves an earlier file as it was.
  THAW_API void save(const std::string& path) const;

  // Each takes the path of a JPEG or PNG file, or uint8 [height, width, 3] in RGB order, and gives the best
  // first.
  THAW_API std::vector<Detection> detect(const std::string& path, float threshold = 0.5F) const;
  THAW_API std::vector<Detection> detect(const Tensor& pixels, float threshold = 0.5F) const;
  THAW_API std::vector<ScoredClass> classify(const std::string& path, int top = 5) const;
  THAW_API std::vector<ScoredClass> classify(const Tensor& pixels, int top = 5) const;

 private:
  friend class Session;
  struct Parts;
  struct Variables;
  explicit Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}
  std::future<Outputs> start(std::shared_ptr<Variables> variables, Feeds feeds, RunOptions options) const;

  std::shared_ptr<const Parts> parts_;
};

// A model's variables, apart from those of its other sessions. It keeps the model alive, and serves one
// caller at a time.
class Session {
 public:
  Session(Session&& other) noexcept = default;
  Session& operator=(Session&& other) noexcept = default;
  ~Session() = default;

  THAW_API Outputs run(const Feeds& feeds, const RunOptions& options = {});
  template <std::convertible_to<std::string_view> Name>
  Outputs run(const Feeds& feeds, const Name& signature) {
    return run(feeds, {.signature = std::string(signature)});
  }
  THAW_API std::future<Outputs> run_async(Feeds feeds, RunOptions options = {});
  // Gives the variables their saved values again.
  THAW_API void reset();

 private:
  friend class Model;
  explicit Session(Model model);

  Model model_;
  std::shared_ptr<Model::Variables> variables_;
};

// What is known of a value before it is computed.
struct TensorType {
  DType dtype;
  std::optional<Shape> shape{};  // as in TensorSpec
};

// The attributes of a TensorFlow node. Valid only during the call that is given them.
class Attributes {
 public:
  struct Source;

  THAW_API bool has(std::string_view name) const;
  // T is bool, int64_t, double, std::string, DType, std::optional<Shape>, Tensor, or a std::vector of any but
  // the first and the last. Throws if the attribute is missing or of another type.
  template <typename T>
  THAW_API T get(std::string_view name) const;
  // Files leave out the attributes that have their default value.
  template <typename T>
  T get(std::string_view name, std::type_identity_t<T> fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }

 private:
  friend struct detail::Access;
  explicit Attributes(const Source* source) : source_(source) {}

  const Source* source_;
};

// One run of a registered op. It and its tensors are valid only during that run.
class OpCall {
 public:
  struct Source;

  const std::vector<Tensor>& inputs() const { return inputs_; }
  const Attributes& attributes() const { return attributes_; }
  // Uninitialised memory for an output. It needs `shape` only if `infer` left that open.
  THAW_API Buffer output(size_t index = 0, const std::optional<Shape>& shape = {});

 private:
  friend struct detail::Access;
  OpCall(Source* source, std::vector<Tensor> inputs, Attributes attributes)
      : source_(source), inputs_(std::move(inputs)), attributes_(attributes) {}

  Source* source_;
  std::vector<Tensor> inputs_;
  Attributes attributes_;
};

// An op of the caller's own. Its outputs depend on its inputs and attributes alone. Many threads may call
// either function at once, and what one throws becomes an Error that names the node.
struct Op {
  // The outputs' types. Shapes may be open when a model is loaded; before a run they are whole.
  std::function<std::vector<TensorType>(const std::vector<TensorType>& inputs, const Attributes&)> infer{};
  // Fills every output.
  std::function<void(OpCall&)> run{};
  // For an op with several outputs, their names in TensorFlow's REGISTER_OP. A list of tensors is
  // "name*attribute", with the attribute that holds its length or its types.
  std::vector<std::string> outputs{};
};

// Every model that is loaded afterwards runs `op` for the TensorFlow op `name`. Throws if that is taken by an
// earlier call.
THAW_API void register_op(const std::string& name, Op op);

}  // namespace thaw
