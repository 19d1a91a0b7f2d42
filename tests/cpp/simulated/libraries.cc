// Stand-ins for NVIDIA's libraries. Each checks a description by the library's rules, gathers the operands by
// its strides alone, and gives them to a reference kernel.

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/convert.h"
#include "device/library_work.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/eager.h"
#include "ops/matmul.h"
#include "ops/strided.h"
#include "simulated/device.h"
#include "simulated/host_routine.h"

namespace thaw::core::device::simulated {
namespace {

constexpr size_t kWorkspace = 1000;

void insist(bool holds, std::string_view rule) {
  if (!holds) panic("NVIDIA's library would refuse this: {}", rule);
}

// A buffer as a dense tensor of the layout's axes, in this order.
class Operand {
 public:
  Operand(const Buffer& buffer, DType dtype, const Layout& layout, const Ints& order, int64_t start = 0)
      : copy_(start) {
    const int64_t extent = start + layout.extent();
    insist(buffer.address && extent * element_size(dtype) <= buffer.bytes, "a buffer is too short");
    stored_ = Tensor::view(dtype, {extent}, buffer.address);
    for (const int64_t axis : order) shape_.push_back(layout.dims[axis]);
    insist(shape_.size() > 0, "a tensor is empty");
    const PerAxis dense = row_major_strides(shape_);
    for (size_t i = 0; i < order.size(); ++i)
      copy_.loop(layout.dims[order[i]], layout.strides[order[i]], dense[i]);
  }

  const Shape& shape() const { return shape_; }
  Tensor read() const {
    Tensor dense = Tensor::allocate(stored_.dtype(), shape_);
    copy_.run(stored_, dense);
    return convert(dense, DType::float32);
  }
  void write(const Tensor& floats) {
    insist(floats.shape() == shape_, "the result has another shape");
    copy_.inverse().run(convert(floats, stored_.dtype()), stored_);
  }

 private:
  StridedCopy copy_;
  Tensor stored_;
  Shape shape_;
};

// `result` gives a buffer with the result's layout and the channels last.
void finish(Tensor sums, const Epilogue& epilogue, DType dtype, std::span<const Buffer> buffers,
            FunctionRef<Operand(const Buffer&)> result) {
  insist(epilogue.has_bias == (buffers[2].address != nullptr) &&
             epilogue.has_residual == (buffers[3].address != nullptr),
         "the buffers are not those of the epilogue");
  if (epilogue.has_residual) sums = compute(Binary::add, sums, result(buffers[3]).read());
  if (epilogue.has_bias)
    sums = compute(Binary::add, sums, Operand(buffers[2], dtype, {{sums.dim(-1)}, {1}}, {0}).read());
  if (epilogue.activation == Epilogue::relu) sums = compute(Unary::relu, sums);
  if (epilogue.activation == Epilogue::gelu_tanh) sums = FusedActivation{FusedActivation::gelu_tanh}(sums);
  result(buffers[4]).write(sums);
}

void perform(const Convolution& c, std::span<const Buffer> buffers) {
  insist(c.strides.size() >= 2 && c.x.strides[1] == 1 && c.w.strides[1] == 1 && c.y.strides[1] == 1,
         "it is not NHWC");
  Ints spatial(c.strides.size());
  std::iota(spatial.begin(), spatial.end(), 2);
  Ints pixels = spatial, taps = spatial;
  pixels.insert(pixels.begin(), 0);
  pixels.push_back(1);
  taps.insert(taps.end(), {1, 0});
  const auto result = [&](const Buffer& buffer) { return Operand(buffer, c.dtype, c.y, pixels); };
  std::vector<Tensor> operands{Operand(buffers[1], c.dtype, c.x, pixels).read(),
                               Operand(buffers[0], c.dtype, c.w, taps).read()};
  if (c.is_transposed) operands.push_back(Tensor::of_ints(result(buffers[4]).shape().dims()));
  const Window window{c.strides, c.dilations, false, c.pads_before, c.pads_after};
  finish(evaluate(c.is_transposed ? op::conv_transpose : op::conv, window.attrs(), operands).front(),
         c.epilogue, c.dtype, buffers, result);
}

void perform(const Product& p, std::span<const Buffer> buffers) {
  insist(p.result == p.factors || p.result == DType::float32, "the result is narrower than the factors");
  const Product::Axis first = p.batch.empty() ? Product::Axis{1} : p.batch[0];
  for (int64_t call = 0; call < p.count_calls(); ++call) {
    // Transposed, which puts the channels last.
    const auto operand = [&](const Buffer& buffer, DType dtype, const Product::Matrix& m,
                             int64_t Product::Axis::* stride) {
      insist(m.leading >= m.rows, "the columns overlap");
      return Operand(buffer, dtype, {{m.rows, m.columns, first.count}, {1, m.leading, first.*stride}},
                     {2, 1, 0}, p.start_of(call).*stride);
    };
    const Tensor sums =
        evaluate(op::matmul, {{"transpose_a", p.b.is_transposed}, {"transpose_b", p.a.is_transposed}},
                 {operand(buffers[1], p.factors, p.b, &Product::Axis::b).read(),
                  operand(buffers[0], p.factors, p.a, &Product::Axis::a).read()})
            .front();
    finish(sums, p.epilogue, p.result, buffers,
           [&](const Buffer& buffer) { return operand(buffer, p.result, p.d, &Product::Axis::d); });
  }
}

void perform(const Attention& a, std::span<const Buffer> buffers) {
  const Ints order{0, 1, 2, 3};
  const auto operand = [&](size_t i, const Layout& layout) {
    const Ints& strides = layout.strides;
    insist(strides[3] == 1 && (strides[0] | strides[1] | strides[2] | layout.dims[3]) % 8 == 0,
           "rows are not aligned");
    return Operand(buffers[i], DType::float16, layout, order);
  };
  const Attrs attrs{{"scale", double{a.scale}},
                    {"orders", Ints{0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3}}};
  operand(3, a.y).write(
      evaluate(op::attention, attrs, {operand(0, a.q).read(), operand(1, a.k).read(), operand(2, a.v).read()})
          .front());
}

template <typename Work>
class LibraryRoutine final : public HostRoutine {
 public:
  explicit LibraryRoutine(Work work) : work_(std::move(work)) {}
  size_t workspace_bytes() const override { return kWorkspace; }
  void run(std::span<const Buffer> buffers, Buffer workspace) const override {
    insist(workspace.bytes >= kWorkspace, "the workspace is too small");
    std::memset(workspace.address, 0xFF, kWorkspace);
    perform(work_, buffers);
  }

 private:
  Work work_;
};

template <typename Work>
RoutinePtr make_if(bool is_taken, const Work& work) {
  return is_taken ? std::make_shared<LibraryRoutine<Work>>(work) : nullptr;
}

}  // namespace

RoutinePtr SimulatedDevice::make(const Convolution& convolution) {
  return make_if(allows(options.libraries, convolution.epilogue) && convolution.has_precompiled_form(),
                 convolution);
}

RoutinePtr SimulatedDevice::make(const Product& product) {
  return make_if(allows(options.libraries, product.epilogue), product);
}

RoutinePtr SimulatedDevice::make(const Attention& attention) {
  return make_if(allows(options.libraries, {}), attention);
}

}  // namespace thaw::core::device::simulated
