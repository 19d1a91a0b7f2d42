// Runs matrix products on the packed kernels.
#include "base/parallel.h"
#include "cpu/fused_operands.h"
#include "cpu/kernels/few_rows.h"
#include "cpu/kernels/gemm.h"
#include "ops/strided.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kFewRows = 4;
// A right side that is no constant is read where it lies, unless enough rows repay packing it.
constexpr int64_t kMostRowsInPlace = 12;
constexpr int64_t kMostWeightsInPlace = 4 << 10;  // for any number of rows
constexpr int64_t kColumnBlock = 64;
constexpr int64_t kRowBlock = 48;

bool has_scale(const KernelSite& site) {
  const Fusion& fusion = *Fusion::of(site.node.op());
  return site.node.is(*fusion.fused) &&
         !(site.is_constant(fusion.scale()) && std::ranges::all_of(site[fusion.scale()].elements<float>(),
                                                                   [](float factor) { return factor == 1; }));
}

class MatrixProduct {
 public:
  MatrixProduct(const KernelSite& site, Workshop& workshop)
      : operands_(site),
        scratch_(&workshop.scratch),
        transposes_a_(site.node.attrs().flag("transpose_a")),
        transposes_b_(site.node.attrs().flag("transpose_b")),
        batch_(site.outputs[0].shape.slice(0, -2)),
        rows_(site.outputs[0].shape[-2]),
        depth_(site[0].dim(transposes_a_ ? -2 : -1)),
        columns_(site.outputs[0].shape[-1]) {
    if (site[1].size() == depth_ * columns_) {
      // One right side for the whole batch: its matrices are just more rows.
      rows_per_product_ = rows_ * batch_.size();
      constant_ = constant_weights(
          site, workshop, "product", {transposes_b_},
          [&](const float* b, const float* scale) { return Packed{pack(b, scale, nullptr)}; });
    } else {
      rows_per_product_ = rows_;
      a_strides_ = broadcast_strides(site[0].shape().slice(0, -2), batch_.rank());
      b_strides_ = broadcast_strides(site[1].shape().slice(0, -2), batch_.rank());
    }
    const bool is_small =
        transposes_b_ ? rows_per_product_ <= kFewRows
                      : rows_per_product_ <= kMostRowsInPlace || depth_ * columns_ <= kMostWeightsInPlace;
    reads_in_place_ = !constant_ && is_small && !has_scale(site);
  }

  void operator()(KernelCall& k) const {
    const Tensor transposed = transposes_a_ ? transpose_matrices(k[0]) : Tensor();
    const float* a = (transposes_a_ ? transposed : k[0]).data<float>();
    const int64_t count = k.output().size() / (rows_per_product_ * columns_);
    if (count == 1) return run(k, a, k[1].data<float>(), 0);
    parallel_ranges(count, (rows_ + 8) * depth_ * columns_ / 8 + 256, [&](int64_t begin, int64_t end) {
      Coordinates at(batch_, begin);
      for (int64_t i = begin; i < end; ++i, at.advance()) {
        int64_t a_matrix = 0;
        int64_t b_matrix = 0;
        for (int axis = 0; axis < batch_.rank(); ++axis) {
          a_matrix += at[axis] * a_strides_[axis];
          b_matrix += at[axis] * b_strides_[axis];
        }
        run(k, a + a_matrix * rows_ * depth_, k[1].data<float>() + b_matrix * depth_ * columns_,
            i * rows_ * columns_);
      }
    });
  }

 private:
  PackedMatrices pack(const float* b, const float* scale, const BufferPool* pool) const {
    PackedMatrices packed(1, depth_, columns_, pool);
    packed.pack({b, 0, transposes_b_ ? 1 : columns_, transposes_b_ ? depth_ : 1, scale});
    return packed;
  }

  Tensor transpose_matrices(const Tensor& a) const {
    Tensor transposed = Tensor::allocate(DType::float32, {a.size()}, scratch_);
    const int64_t size = rows_ * depth_;
    StridedCopy()
        .loop(a.size() / size, size, size)
        .loop(rows_, 1, depth_)
        .loop(depth_, rows_, 1)
        .run(a, transposed);
    return transposed;
  }

  void run(KernelCall& k, const float* a, const float* b, int64_t c_offset) const {
    Product product{.a = a,
                    .c = k.output().data<float>() + c_offset,
                    .rows = RowGrid::of_matrix(rows_per_product_, depth_, columns_),
                    .epilogue = operands_.epilogue(k)};
    if (product.epilogue.residual) product.epilogue.residual += c_offset;
    if (reads_in_place_) return run_in_place(product, b);
    if (!constant_) return multiply(product, pack(b, operands_.scale(k), scratch_));
    if (rows_per_product_ > kFewRows) return multiply(product, constant_->front());
    const Epilogue& epilogue = product.epilogue;
    multiply_few_rows({.rows = rows_per_product_,
                       .a = {a, depth_},
                       .c = product.c,
                       .c_step = columns_,
                       .bias = epilogue.bias,
                       .addend = {epilogue.residual, columns_}},
                      constant_->front());
    activate(epilogue, product.c, rows_per_product_ * columns_);
  }

  static void activate(const Epilogue& epilogue, float* c, int64_t count) {
    if (epilogue.activation.kind != Activation::identity) simd::activate(epilogue.activation, c, c, count);
  }

  // In blocks that do not depend on the threads.
  void run_in_place(const Product& product, const float* b) const {
    const int64_t across = ceil_div(columns_, kColumnBlock);
    const int64_t cost =
        std::min(rows_per_product_ + 2, kRowBlock) * depth_ * std::min(columns_, kColumnBlock) / 16;
    parallel_ranges(across * ceil_div(rows_per_product_, kRowBlock), cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        run_block(product, b, i / across * kRowBlock, i % across * kColumnBlock);
    });
  }

  void run_block(const Product& product, const float* b, int64_t row, int64_t column) const {
    const Epilogue& epilogue = product.epilogue;
    const int64_t offset = row * columns_ + column;
    const simd::PlainProduct block{
        .rows = std::min(kRowBlock, rows_per_product_ - row),
        .depth = depth_,
        .columns = std::min(kColumnBlock, columns_ - column),
        .a = {product.a + row * depth_, depth_},
        .b = transposes_b_ ? simd::Rows{b + column * depth_, depth_} : simd::Rows{b + column, columns_},
        .c = product.c + offset,
        .c_step = columns_,
        .bias = epilogue.bias ? epilogue.bias + column : nullptr,
        .addend = {epilogue.residual ? epilogue.residual + offset : nullptr, columns_}};
    transposes_b_ ? simd::multiply_transposed(block) : simd::multiply_plain(block);
    for (int64_t i = 0; i < block.rows; ++i) activate(epilogue, block.c + i * columns_, block.columns);
  }

  FusedOperands operands_;
  const BufferPool* scratch_;
  bool transposes_a_, transposes_b_;
  bool reads_in_place_ = false;
  Shape batch_;
  int64_t rows_, depth_, columns_;
  int64_t rows_per_product_;
  PerAxis a_strides_{}, b_strides_{};  // in matrices
  std::shared_ptr<const Packed> constant_;
};

}  // namespace

Kernel choose_matmul(const KernelSite& site, Workshop& workshop) {
  return {"product", MatrixProduct(site, workshop)};
}

}  // namespace thaw::core::cpu
