// Runs a ScaledConv: a block of rows is prepared in a core's cache, and multiplied from there.
#include "ops/scaled_conv.h"

#include "base/parallel.h"
#include "cpu/fused_operands.h"
#include "cpu/kernels/caches.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/scratch.h"
#include "cpu/kernels/simd/scaling.h"

namespace thaw::core::cpu {
namespace {

// With fewer rows for each thread, they had better share out the weights.
constexpr int64_t kLeastBlockRows = 48;

class ScaledConvKernel {
 public:
  ScaledConvKernel(const KernelSite& site, Workshop& workshop)
      : end_part_(static_cast<int>(ScaledConv::kFirstPart + site.node.attrs().integer("parts"))),
        clamp_{Activation::clamp, static_cast<float>(site.node.attrs().real("low")),
               static_cast<float>(site.node.attrs().real("high"))},
        activation_(fused_activation(site.node.attrs())),
        depth_(site[ScaledConv::filter].dim(-2)),
        columns_(site[ScaledConv::filter].dim(-1)),
        rows_(site.outputs[0].shape.size() / columns_),
        rows_for_each_factor_(rows_ / (site[ScaledConv::factor].size() / depth_)),
        scratch_(&workshop.scratch) {
    const Tensor& filter = site[ScaledConv::filter];
    const Tensor& scale = site[ScaledConv::scale];
    filter_ = workshop.weights.get(filter, scale, "direct", {1}, [&] {
      PackedMatrices packed(1, depth_, columns_);
      packed.pack({filter.data<float>(), 0, columns_, 1, scale.data<float>()});
      return Packed{packed};
    });
  }

  void operator()(KernelCall& k) const {
    float* const output = k.output().data<float>();
    const int64_t threads = parallel_threads();
    if (rows_ < threads * kLeastBlockRows) {
      const std::shared_ptr<void> memory = scratch_->allocate(rows_ * depth_ * sizeof(float));
      auto* const prepared = static_cast<float*>(memory.get());
      parallel_ranges(rows_, depth_ / 2,
                      [&](int64_t begin, int64_t end) { prepare(k, begin, end, prepared + begin * depth_); });
      return multiply_rows(k, prepared, 0, rows_, output);
    }
    const int64_t most_rows = std::max(2 * kLeastBlockRows, second_level_floats() / 8 / depth_);
    const int64_t blocks = round_up(ceil_div(rows_, most_rows), threads);
    parallel_for(blocks, [&](int64_t block) {
      const int64_t begin = rows_ * block / blocks;
      const int64_t end = rows_ * (block + 1) / blocks;
      float* const prepared = thread_scratch((end - begin) * depth_);
      prepare(k, begin, end, prepared);
      multiply_rows(k, prepared, begin, end, output);
    });
  }

 private:
  void prepare(const KernelCall& k, int64_t begin, int64_t end, float* to) const {
    while (begin < end) {
      const int64_t image = begin / rows_for_each_factor_;
      const int64_t rows = std::min(end, (image + 1) * rows_for_each_factor_) - begin;
      int64_t channel = 0;
      for (int i = ScaledConv::kFirstPart; i < end_part_; ++i) {
        const int64_t width = k[i].dim(-1);
        simd::scale_rows({k[i].data<float>() + begin * width, rows, width,
                          k[ScaledConv::mean].data<float>() + channel,
                          k[ScaledConv::factor].data<float>() + image * depth_ + channel,
                          k[ScaledConv::shift].data<float>() + channel, clamp_, to + channel, depth_});
        channel += width;
      }
      begin += rows;
      to += rows * depth_;
    }
  }

  void multiply_rows(const KernelCall& k, const float* prepared, int64_t begin, int64_t end,
                     float* output) const {
    const float* residual = k.count() > end_part_ ? k[end_part_].data<float>() + begin * columns_ : nullptr;
    multiply({.a = prepared,
              .c = output + begin * columns_,
              .rows = RowGrid::of_matrix(end - begin, depth_, columns_),
              .epilogue = {k[ScaledConv::bias].data<float>(), residual, activation_}},
             filter_->front());
  }

  int end_part_;
  Activation clamp_, activation_;
  int64_t depth_, columns_, rows_, rows_for_each_factor_;
  const BufferPool* scratch_;
  std::shared_ptr<const Packed> filter_;
};

}  // namespace

Kernel choose_scaled_conv(const KernelSite& site, Workshop& workshop) {
  return {"scaled direct", ScaledConvKernel(site, workshop)};
}

}  // namespace thaw::core::cpu
