// The real cuDNN, which can plan for a GPU that is only described to it.

#include "cuda/cudnn.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "cuda/process.h"

#if CUDNN_VERSION >= 90800

namespace thaw::core::device::cuda {
namespace {

Descriptor describe_gpu(int capability) {
  const int shared_kilobytes = capability == 75 ? 64 : capability == 90 || capability == 100 ? 227 : 99;
  const std::string json = fmt::format(
      R"({{"deviceVer": {}, "maxSharedMemoryPerBlockOptin": {}, "multiProcessorCount": 68, "warpSize": 32,
      "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536,
      "maxCtasPerSM": 16, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 1536, "regsPerBlock": 65536,
      "totalGlobalMem": 17000000000, "smClockRateKHz": 1700000, "memClockRateKHz": 2600000,
      "l2CacheSize": 6291456, "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
      "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "driverVer": 13000, "cudaDeviceId": 0,
      "deviceName": "GPU"}})",
      capability * 10, shared_kilobytes * 1024);
  return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, json.size(), json.data())
      .finalize();
}

struct Case {
  // With TensorFlow's SAME padding.
  Convolution describe(DType dtype) const {
    const auto channels_last = [&](int64_t first, int64_t channels, int64_t side) {
      Layout layout{{first, channels}, {channels, 1}};
      for (int i = 0; i < axes; ++i, layout.strides[0] *= side) {
        layout.dims.push_back(side);
        layout.strides.insert(layout.strides.begin() + 2, layout.strides[0]);
      }
      return layout;
    };
    const auto each = [&](int64_t value) { return std::vector<int64_t>(axes, value); };
    const int64_t padding = std::max<int64_t>(taps - stride, 0);
    Convolution c{dtype,
                  is_transposed,
                  channels_last(out, in / groups, taps),
                  channels_last(1, in, size),
                  channels_last(1, out, size / stride),
                  each(stride),
                  each(1),
                  each(padding / 2),
                  each(padding - padding / 2),
                  epilogue};
    if (is_transposed) std::swap(c.x, c.y);
    return c;
  }

  int64_t size, in, out, taps, stride;
  Epilogue epilogue{true, false, Epilogue::relu};
  int64_t groups = 1;
  int axes = 2;
  bool is_transposed = false;
};

std::optional<Plan> first_plan(const auto& work, const Descriptor& gpu, size_t workspace_limit = 1 << 30) {
  std::optional<Plan> first;
  offer_plans(work, {nullptr, &gpu, workspace_limit},
              [&](const Plan& plan) { return (first = plan).has_value(); });
  return first;
}

TEST(Cudnn, HasPrecompiledEnginesForOurGraphsOnEveryGpu) {
  const std::vector<Case> cases{
      {224, 3, 64, 7, 2},
      {56, 64, 64, 3, 1, {true, true, Epilogue::relu}},
      {56, 256, 512, 1, 2, {true, true}},
      {28, 128, 128, 3, 2},
      {40, 256, 36, 3, 1, {true}},
      {28, 128, 128, 3, 1, {true}, 32},
      {8, 32, 32, 3, 1, {}, 1, 3},
      {32, 32, 64, 4, 2, {}, 1, 2, true},
  };
  for (const int capability : {75, 86, 90, 100, 120}) {
    const Descriptor gpu = describe_gpu(capability);
    for (Case c : cases) {
      SCOPED_TRACE(fmt::format("sm_{}, {} to {} channels", capability, c.in, c.out));
      const std::optional<Plan> half = first_plan(c.describe(DType::float16), gpu);
      EXPECT_TRUE(half && (half->uses_tensor_cores || c.is_transposed));
      c.epilogue = {};
      const std::optional<Plan> single = first_plan(c.describe(DType::float32), gpu);
      EXPECT_TRUE(single && !single->uses_tensor_cores);
    }
  }
}

// As BERT's, whose heads lie side by side. No two lengths are equal, so a swapped axis is refused.
TEST(Cudnn, PlansAttention) {
  if (std::min<size_t>(CUDNN_VERSION, cudnn().cudnnGetVersion()) < 91301)
    GTEST_SKIP() << "it needs cuDNN 9.13.1";
  const auto heads = [](int64_t positions) {
    return Layout{{2, 12, positions, 64}, {positions * 768, 64, 768, 1}};
  };
  const Attention attention{heads(128), heads(384), heads(384), heads(128), 0.125F};
  in_a_process([&] {
    // cuDNN compiles this kernel as it plans, and hands it to the driver.
    ASSERT_TRUE(dlopen(beside_test("fake-loader/libcuda.so.1").c_str(), RTLD_NOW)) << dlerror();
    for (const int capability : {86, 90, 100, 120}) {
      const std::optional<Plan> plan = first_plan(attention, describe_gpu(capability));
      EXPECT_TRUE(plan && plan->uses_tensor_cores) << "sm_" << capability;
    }
  });
}

TEST(Cudnn, KeepsToTheWorkspaceLimit) {
  const Convolution convolution = Case{56, 64, 64, 3, 1, {}}.describe(DType::float32);
  const Descriptor gpu = describe_gpu(90);
  EXPECT_EQ(first_plan(convolution, gpu, 0).value().workspace_bytes, 0);
}

}  // namespace
}  // namespace thaw::core::device::cuda

#endif
