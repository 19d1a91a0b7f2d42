// Runs elementwise ops, alone or as a formula.
#include "base/parallel.h"
#include "cpu/choosers.h"
#include "cpu/kernels/scratch.h"
#include "cpu/steps.h"
#include "ops/strided.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kGroup = 64;    // threads get whole groups of elements, so that they share no cache line
constexpr int64_t kBlock = 1024;  // elements of an intermediate value, a few of which fit the nearest cache
constexpr int64_t kMostNarrowColumns = 7;

// A broadcast as the fewest nested loops. The inner two are the vector kernels' rows and columns.
class FormulaKernel {
 public:
  FormulaKernel(const KernelSite& site, FormulaSteps steps)
      : steps_(std::move(steps)), operands_(std::ssize(site.inputs)) {
    find_loops(site);
    place_steps();
  }

  void operator()(KernelCall& k) const {
    Tensor& output = k.output();
    float* const to = output.data<float>();
    const int64_t size = output.size();
    parallel_ranges(ceil_div(size, kGroup), cost_of_group_, [&](int64_t begin, int64_t end) {
      float* const scratch = place_count_ > 0 ? thread_scratch(place_count_ * kBlock) : nullptr;
      const int64_t last = std::min(end * kGroup, size);
      for (int64_t first = begin * kGroup; first < last;)
        first += run_block(k, first, last - first, scratch, to + first);
    });
  }

 private:
  int64_t stride(size_t loop, int64_t operand) const { return strides_[loop * operands_ + operand]; }

  simd::Operand layout_of(const FormulaStep& operand) const {
    return {nullptr, stride(1, operand.index), stride(0, operand.index) == 0};
  }

  // Rows as short as a picture's pixels would leave most of each vector empty.
  bool needs_spreading(const FormulaStep& operand) const {
    return counts_[0] <= kMostNarrowColumns && counts_[1] > kMostNarrowColumns &&
           !is_seamless(layout_of(operand), counts_[0]);
  }

  void find_loops(const KernelSite& site) {
    const Shape& result = site.outputs[0].shape;
    std::array<PerAxis, kMostFormulaSteps> strides;
    for (int64_t i = 0; i < operands_; ++i) strides[i] = broadcast_strides(site[i].shape(), result.rank());
    counts_.reserve(result.rank() + 2);
    strides_.reserve(counts_.capacity() * operands_);
    for (int axis = result.rank() - 1; axis >= 0; --axis) {
      if (result[axis] == 1) continue;
      bool continues = !counts_.empty();
      for (int64_t i = 0; continues && i < operands_; ++i)
        continues = strides[i][axis] == counts_.back() * stride(counts_.size() - 1, i);
      if (continues) {
        counts_.back() *= result[axis];
        continue;
      }
      counts_.push_back(result[axis]);
      for (int64_t i = 0; i < operands_; ++i) strides_.push_back(strides[i][axis]);
    }
    counts_.resize(std::max<size_t>(counts_.size(), 2), 1);
    strides_.resize(counts_.size() * operands_, 0);
  }

  // A block of scratch memory is used again once its value has been read for the last time.
  void place_steps() {
    std::array<size_t, kMostFormulaSteps> last_reads{};
    std::array<size_t, kMostFormulaSteps> free_from{};
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const int64_t argument : steps_[i].arguments) {
        if (argument != FormulaStep::kNone) last_reads[argument] = i;
      }
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].kind == FormulaStep::operand && !needs_spreading(steps_[i])) continue;
      cost_of_group_ += steps_[i].activation.kind > FusedActivation::leaky_relu ? 2 * kGroup : kGroup / 2;
      if (i + 1 == steps_.size()) break;
      const auto place =
          std::ranges::find_if(free_from, [&](size_t from) { return from <= i; }) - free_from.begin();
      free_from[place] = last_reads[i];
      places_[i] = static_cast<uint8_t>(place);
      place_count_ = std::max(place_count_, place + 1);
    }
  }

  // Runs whole rows that are evenly spaced, or else a part of one, and says how many elements that was.
  int64_t run_block(const KernelCall& k, int64_t first, int64_t most, float* scratch, float* to) const {
    if (place_count_ > 0) most = std::min(most, kBlock);
    PerAxis at{};
    size_t loops = 0;
    for (; first > 0; first /= counts_[loops++]) at[loops] = first % counts_[loops];
    const int64_t columns = std::min(most, counts_[0] - at[0]);
    const int64_t rows = columns < counts_[0] ? 1 : std::min(most / columns, counts_[1] - at[1]);

    std::array<simd::Operand, kMostFormulaSteps> values;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const FormulaStep& step = steps_[i];
      if (step.kind == FormulaStep::operand) {
        values[i] = layout_of(step);
        values[i].data = k[static_cast<int>(step.index)].data<float>();
        for (size_t loop = 0; loop < loops; ++loop) values[i].data += at[loop] * stride(loop, step.index);
        if (needs_spreading(step))
          values[i] = spread(values[i], scratch + places_[i] * kBlock, rows, columns);
      } else {
        float* const place = i + 1 < steps_.size() ? scratch + places_[i] * kBlock : to;
        run_step(step, values.data(), place, rows, columns);
        values[i] = {place, columns, false};
      }
    }
    return rows * columns;
  }

  FormulaSteps steps_;
  int64_t operands_;
  Ints counts_;   // of the loops, the innermost first
  Ints strides_;  // for each loop, those of all operands
  std::array<uint8_t, kMostFormulaSteps> places_{};
  int64_t place_count_ = 0;
  int64_t cost_of_group_ = 0;
};

}  // namespace

Kernel choose_elementwise(const KernelSite& site) {
  FormulaSteps steps = steps_of(site.node);
  if (steps.empty()) return {};
  return {"vector", FormulaKernel(site, std::move(steps))};
}

}  // namespace thaw::core::cpu
