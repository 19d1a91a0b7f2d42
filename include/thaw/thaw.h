// Thaw runs a TensorFlow model as it was saved, without TensorFlow.
//
//   auto model = thaw::Model::load("model.pb", {.threads = 2});
//   auto outputs = model.run({{"input", thaw::Tensor::view(pixels, {1, 224, 224, 3})}});
//   std::span<const float> scores = outputs["scores"].elements<float>();

#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace thaw {

class Error : public std::runtime_error {
 public:
  enum class Kind {
    bad_input,    // the file, an option or a feed is wrong
    unsupported,  // the model needs something that Thaw does not implement
    internal,     // a fault of Thaw's or of the machine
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
}  // namespace detail

using Shape = std::vector<int64_t>;

// A dense row-major array that is only read. Copies share the elements.
class Tensor {
 public:
  // Over the caller's memory, which must outlive the run that reads it. Nothing is copied.
  static Tensor view(DType dtype, const void* data, Shape shape);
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
  friend class Model;
  Tensor(DType dtype, Shape shape, std::shared_ptr<const void> data);
  void require_dtype(DType wanted) const;

  DType dtype_;
  Shape shape_;
  size_t size_;
  std::shared_ptr<const void> data_;
};

using Feeds = std::map<std::string, Tensor>;

// Names and tensors in the model's order. The tensors own their elements, and no later run changes them.
class Outputs {
 public:
  // Throws on an unknown name.
  const Tensor& operator[](std::string_view name) const;
  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  friend class Model;
  std::vector<std::pair<std::string, Tensor>> entries_;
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
  std::string device = "cpu";
  int threads = 0;  // 0 for the cores that this process may use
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
  static Model load(const std::string& path, const Options& options = {});

  // Of the default signature.
  std::vector<TensorSpec> inputs() const;
  std::vector<TensorSpec> outputs() const;
  // Those that `run` takes, the default one first.
  std::vector<std::string> signatures() const;

  // The calls of a model with state take turns, and each continues from the last.
  Outputs run(const Feeds& feeds, std::string_view signature = {}) const;
  // A new session, whose variables have their saved values.
  Session session() const;
  // Writes a plan, whose name ends in .thaw, with the options that the model was loaded with and the saved
  // values of its variables. A failure leaves an earlier file as it was.
  void save(const std::string& path) const;

  // Each takes the path of a JPEG or PNG file, or uint8 [height, width, 3] in RGB order, and gives the best
  // first.
  std::vector<Detection> detect(const std::string& path, float threshold = 0.5F) const;
  std::vector<Detection> detect(const Tensor& pixels, float threshold = 0.5F) const;
  std::vector<ScoredClass> classify(const std::string& path, int top = 5) const;
  std::vector<ScoredClass> classify(const Tensor& pixels, int top = 5) const;

 private:
  friend class Session;
  struct Parts;
  struct Variables;
  explicit Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}
  Outputs run_on(Variables* variables, const Feeds& feeds, std::string_view signature) const;

  std::shared_ptr<const Parts> parts_;
};

// A model's variables, apart from those of its other sessions. It keeps the model alive, and serves one
// caller at a time.
class Session {
 public:
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  Outputs run(const Feeds& feeds, std::string_view signature = {});
  // Gives the variables their saved values again.
  void reset();

 private:
  friend class Model;
  explicit Session(Model model);

  Model model_;
  std::unique_ptr<Model::Variables> variables_;
};

}  // namespace thaw

#pragma GCC visibility pop
