#pragma once

#include "device/choosers/own.h"
#include "device/library_work.h"
#include "ops/fused.h"

// What the choosers of convolutions, products and attention share. Each climbs down a ladder: a library with
// the whole epilogue, a library and then our own epilogue, and our own kernel alone, which cannot decline.

namespace thaw::core::device {

// A convolution or a product, fused or not.
class Layer {
 public:
  // Gives the channel of a weight from its row and column.
  using ChannelOf = std::function<int64_t(int64_t, int64_t)>;
  // Gives a routine on (second operand, first operand, bias, residual, y), or null.
  using Make = FunctionRef<RoutinePtr(DType factors, DType result, const Epilogue&)>;
  // Launches a kernel of ours that has the buffers of a layer.
  using Finisher = std::function<void(Call&, const Tensor& filter, const Tensor& x)>;

  explicit Layer(const Site& site);

  const Tensor* weights() const { return site.inputs[1].known_value(); }
  // The weights as [rows, columns], times the scale, and perhaps transposed. They are float32 where float16
  // would spoil them. By default the channel is the column.
  Tensor arrange(int64_t rows, bool transposes, const ChannelOf& channel = {}) const;

  // Nothing if `make` declines even without an epilogue. The second operand is `arranged`, unless that is
  // empty. The names are for the kernel with its epilogue, and without.
  DeviceKernel by_library(const Tensor& arranged, std::array<std::string_view, 2> names, Make make) const;

  kernels::Finishing finishing(bool applies_scale, bool is_packed) const;
  Finisher finisher(const Launch& launch, const kernels::Finishing& finishing) const;

  const Site& site;
  const Fusion& fusion;

 private:
  bool is_fused() const { return site.node.is(*fusion.fused); }
  bool has_residual() const { return std::ssize(site.inputs) > fusion.residual(); }
  bool is_scaled() const;
  std::optional<Epilogue> epilogue(DType factors) const;
  DeviceKernel with_epilogue(std::string_view name, const Tensor& arranged, DType factors,
                             RoutinePtr routine) const;
};

// The rows of a layer's op and of its fused twin.
DeviceOps layer_rows(const OpDef& core, DeviceKernel (*choose)(const Site&), uint64_t on_host = 0);

// Row-major matrices whose rows are contiguous, at the last two axes of a layout.
struct Matrices {
  Layout layout;
  bool is_transposed = false;
};

Layout dense_layout(const Shape& shape);
// y = left right, with the leading axes broadcast. The routine takes `right` first.
Product describe_product(const Matrices& left, const Matrices& right, const Layout& y, DType factors,
                         DType result);
// By the library, or else by our own kernel.
RoutinePtr make_bare_product(Device& device, const Product& product);
// A layer whose weights are a matrix, [in, out] or [out, in], that multiplies rows of `in` elements.
DeviceKernel choose_dense(const Layer& layer, int64_t in, bool is_transposed);

}  // namespace thaw::core::device
