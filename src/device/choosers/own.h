// What the choosers of Thaw's own kernels share.
#pragma once

#include <optional>

#include "device/chooser.h"
#include "device/launch.h"
#include "ops/activation.h"

namespace thaw::core::device {

// Nothing for a type that the kernels only move.
std::optional<kernels::Element> element_of(DType dtype);
constexpr bool is_single_or_half(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }
// For DeviceOp::takes.
bool takes_floats(const Node& node);

// Whether the kernels can index every operand and result.
bool is_indexable(const Site& site);
// A size that `is_indexable` has bounded, or a stride or an offset that may wrap.
constexpr uint32_t narrow(int64_t number) { return static_cast<uint32_t>(number); }

kernels::Activation activation_for(const FusedActivation& activation);

// The widest unit of a kernel that divides each of these numbers of bytes.
int64_t unit_width(std::initializer_list<int64_t> byte_counts);
// One element, as `dtype`, repeated to fill a unit.
kernels::Unit unit_of(const Tensor& scalar, DType dtype);

// One launch on these operands and the only result.
DeviceKernel launching(std::string_view name, const Site& site, const Launch& launch,
                       std::vector<size_t> operands = {0});

// (to): fills it with zeros.
RoutinePtr make_clearing(Device& device, int64_t words);

// The largest `k` of each row of float32 or int32, in order. NaN counts as the largest.
class TopK {
 public:
  TopK(Device& device, const kernels::Ranking& ranking, int64_t rows);
  void run(Lane& lane, const Tensor& x, const Tensor& values, const Tensor& indices) const;

 private:
  struct Pass {
    RoutinePtr routine;
    int64_t keys;  // that it leaves for the next
  };
  std::vector<Pass> passes_;
};

}  // namespace thaw::core::device
