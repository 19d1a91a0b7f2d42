#include "device/choosers/layers.h"
#include "device/choosers/tables.h"
#include "ops/matmul.h"

// A row-major matrix is its transpose in column-major terms, so y = left right is computed as y' = right'
// left'.

namespace thaw::core::device {
namespace {

constexpr std::array<std::string_view, 2> kNames{"product", "product, epilogue"};

Product::Matrix column_major(const Layout& layout, bool is_transposed) {
  const int64_t columns = layout.dims.back();
  return {columns, layout.dims.end()[-2], std::max(layout.strides.end()[-2], columns), is_transposed};
}

// `axis` counts from the end.
int64_t broadcast_stride(const Layout& layout, int axis) {
  return -axis > std::ssize(layout.dims) || layout.dims.end()[axis] == 1 ? 0 : layout.strides.end()[axis];
}

// Whether `outer` goes on where `inner` ends.
bool continues(const Product::Axis& outer, const Product::Axis& inner) {
  return outer.a == inner.a * inner.count && outer.b == inner.b * inner.count &&
         outer.d == inner.d * inner.count;
}

RoutinePtr make_plain_product(Device& device, const Product& product) {
  const auto steps = [](const Product::Matrix& matrix) {
    const auto leading = narrow(matrix.leading);
    return matrix.is_transposed ? std::pair(leading, 1U) : std::pair(1U, leading);
  };
  const auto [a_row, a_column] = steps(product.a);
  const auto [b_row, b_column] = steps(product.b);
  const int64_t depth = product.a.is_transposed ? product.a.rows : product.a.columns;
  kernels::PlainProduct kernel{*element_of(product.factors), *element_of(product.result), narrow(depth),
                               a_column, b_row};
  std::vector<Product::Axis> loops{{product.d.rows, a_row, 0, 1},
                                   {product.d.columns, 0, b_column, product.d.leading}};
  loops.insert(loops.end(), product.batch.begin(), product.batch.end());
  static_assert(kMaxRank <= kernels::PlainProduct::kMostLoops);
  int64_t count = 1;
  for (const Product::Axis& axis : loops) {
    kernel.loops[kernel.loop_count++] = {kernels::Divisor(axis.count), narrow(axis.a), narrow(axis.b),
                                         narrow(axis.d)};
    count *= axis.count;
  }
  return device.make(Launch(kernel, count));
}

DeviceKernel multiply(const Layer& layer, const Tensor& arranged, const Matrices& left, const Matrices& right,
                      const Shape& y) {
  Device& device = layer.site.device;
  const auto describe = [&](DType factors, DType result) {
    return describe_product(left, right, dense_layout(y), factors, result);
  };
  const auto by_library = [&](DType factors, DType result, const Epilogue& epilogue) {
    Product product = describe(factors, result);
    product.epilogue = epilogue;
    return device.make(product);
  };
  if (layer.site.shape(0).size() > 0) {
    if (DeviceKernel kernel = layer.by_library(arranged, kNames, by_library); kernel.run) return kernel;
  }
  const auto plainly = [&](DType factors, DType result, const Epilogue& epilogue) {
    return epilogue.has_bias ? nullptr : make_plain_product(device, describe(factors, result));
  };
  return layer.by_library(arranged, {"plain product", "plain product, epilogue"}, plainly);
}

DeviceKernel choose_product(const Site& site) {
  if (!is_indexable(site)) return {};
  const Layer layer(site);
  const bool transposes_left = site.node.attrs().flag("transpose_a");
  const bool transposes_right = site.node.attrs().flag("transpose_b");
  if (layer.weights() && layer.weights()->rank() == 2 && layer.weights()->size() > 0 && !transposes_left)
    return choose_dense(layer, site.shape(0)[-1], transposes_right);
  return multiply(layer, {}, {dense_layout(site.shape(0)), transposes_left},
                  {dense_layout(site.shape(1)), transposes_right}, site.outputs[0].shape);
}

}  // namespace

Product describe_product(const Matrices& left, const Matrices& right, const Layout& y, DType factors,
                         DType result) {
  Product product{factors, result, column_major(right.layout, right.is_transposed),
                  column_major(left.layout, left.is_transposed), column_major(y, false)};
  // Matrices that share their right factor and follow each other are one taller matrix.
  Product::Axis rows{product.d.columns, 0, product.b.leading, product.d.leading};
  for (int axis = -3; -axis <= std::ssize(y.dims); --axis) {
    const Product::Axis next{y.dims.end()[axis], broadcast_stride(right.layout, axis),
                             broadcast_stride(left.layout, axis), y.strides.end()[axis]};
    if (next.count == 1) continue;
    if (!left.is_transposed && continues(next, rows)) {
      product.b.columns = product.d.columns = rows.count *= next.count;
    } else if (!product.batch.empty() && continues(next, product.batch.back())) {
      product.batch.back().count *= next.count;
    } else {
      product.batch.push_back(next);
    }
  }
  if (!product.batch.empty()) std::iter_swap(product.batch.begin(), std::ranges::max_element(product.batch));
  return product;
}

RoutinePtr make_bare_product(Device& device, const Product& product) {
  RoutinePtr routine = product.a.rows > 0 && product.a.columns > 0 ? device.make(product) : nullptr;
  return routine ? routine : make_plain_product(device, product);
}

// With the sums running along both factors' rows, as tensor cores like them.
DeviceKernel choose_dense(const Layer& layer, int64_t in, bool is_transposed) {
  const int64_t out = layer.weights()->size() / in;
  const int64_t rows = layer.site.shape(0).size() / in;
  const Tensor arranged = is_transposed ? layer.arrange(out, false, [](int64_t row, int64_t) { return row; })
                                        : layer.arrange(in, true);
  return multiply(layer, arranged, {dense_layout({rows, in})}, {dense_layout({out, in}), true}, {rows, out});
}

DeviceOps product_ops() { return layer_rows(op::matmul, choose_product); }

}  // namespace thaw::core::device
