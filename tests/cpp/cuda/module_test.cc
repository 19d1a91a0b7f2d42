// The real module, on fakes of NVIDIA's libraries.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <filesystem>
#include <thread>

#include "cuda/process.h"
#include "device/chain.h"
#include "device/library_work.h"

namespace thaw::core::device {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The module then finds them by their names, among what is loaded.
void load_fakes() {
  for (const auto& file : std::filesystem::directory_iterator(beside_test("fake-nvidia")))
    ASSERT_TRUE(dlopen(file.path().c_str(), RTLD_NOW)) << dlerror();
}

std::unique_ptr<Device> open(const DeviceOptions& options = {}, const char* version = THAW_VERSION) {
  return std::unique_ptr<Device>(reinterpret_cast<OpenDevice*>(
      dlsym(dlopen(beside_test("../../libthaw-cuda.so").c_str(), RTLD_NOW), kOpenDevice))(version, options));
}

std::string fault_of(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::internal);
    return error.what();
  }
  return "no fault";
}

// d [2, 1] = relu(a [3, 2]' b [3, 1] + bias + residual)
Product small_product() {
  return {DType::float32,
          DType::float32,
          {3, 2, 3, true},
          {3, 1, 3},
          {2, 1, 2},
          {},
          {true, true, Epilogue::relu}};
}

TEST(CudaModule, NamesAMissingDriverBeforeItLoadsAnyLibrary) {
  in_a_process([] {
    if (dlopen("libcuda.so.1", RTLD_LAZY)) return;
    EXPECT_THAT(fault_of([] { open(); }),
                AllOf(HasSubstr("NVIDIA driver cannot be loaded"), HasSubstr("--device cpu")));
    EXPECT_FALSE(dlopen("libcudnn_graph.so.9", RTLD_LAZY | RTLD_NOLOAD));
  });
}

TEST(CudaModule, NamesWhatIsWrongWithTheMachine) {
  const std::vector<std::array<const char*, 3>> cases{
      {"FAKE_VERSION", "11080", "driver is too old, as it supports only CUDA 11.8; install one for CUDA"},
      {"FAKE_INIT", "100", "there is no CUDA device; check nvidia-smi"},
      {"FAKE_INIT", "999", "cuInit failed with FAKE_ERROR (its meaning)"},
      {"FAKE_CAPABILITY", "61", "Fake GPU is sm_61, and Thaw needs sm_75"},
      {"FAKE_CUBLAS", "3", "too little free memory for cublasLtCreate"},
      {"FAKE_CUBLAS", "1", "cublasLtCreate failed with FAKE_STATUS"},
  };
  in_a_process([&] {
    load_fakes();
    for (const auto& [name, value, message] : cases) {
      setenv(name, value, 1);
      EXPECT_THAT(fault_of([] { open()->make(small_product()); }), HasSubstr(message));
      unsetenv(name);
    }
    EXPECT_THAT(fault_of([] { open({.ordinal = 2}); }),
                HasSubstr("no device cuda:2, as this process sees 2"));
    EXPECT_THAT(fault_of([] { open({}, "0.0.1"); }), HasSubstr("this is Thaw 0.0.1"));
    const Layout one{{1, 1, 1, 1}, {1, 1, 1, 1}};
    EXPECT_THAT(fault_of([&] { open()->make(Attention{one, one, one, one}); }),
                AllOf(HasSubstr("cuDNN is too old, as it lacks cudnn"), HasSubstr("thaw-engine[cuda]")));
    EXPECT_EQ(open()->allocate(size_t{1} << 40), nullptr);
  });
}

TEST(CudaModule, RefusesAForkedChildWhichCanStillLetGo) {
  in_a_process([] {
    load_fakes();
    const std::unique_ptr<Device> device = open();
    std::shared_ptr<void> memory = device->allocate(8);
    if (fork() == 0) {
      memory.reset();
      std::_Exit(fault_of([&] { device->allocate(8); }).find("forked") == std::string::npos);
    }
    int status = -1;
    wait(&status);
    EXPECT_EQ(status, 0);
    EXPECT_NE(device->allocate(8), nullptr);
  });
}

TEST(CudaModule, RecoversFromAFailedCapture) {
  in_a_process([] {
    load_fakes();
    const std::unique_ptr<Device> device = open();
    const std::unique_ptr<Stream> stream = device->make_stream();
    int from = 1, to = 0;
    const auto copy = [&] { stream->copy(&to, &from, sizeof to); };
    EXPECT_NE(stream->capture(copy), nullptr);
    EXPECT_THROW(stream->capture([] { throw std::bad_alloc(); }), std::bad_alloc);
    setenv("FAKE_NO_CAPTURE", "1", 1);
    EXPECT_EQ(stream->capture(copy), nullptr);
    copy();
    stream->synchronize();
    EXPECT_EQ(to, 1);
  });
}

TEST(CudaModule, CompilesAndLaunchesAChainAlsoAfterAFailure) {
  in_a_process([] {
    load_fakes();
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    const std::unique_ptr<Device> device = open();
    Chain chain{.lanes = 4, .source = "void body(uint32_t, const Arguments&) {}"};
    chain.arguments.count = 1025;
    std::array<uint32_t, 2> result{};
    const auto launch = [&] {
      device->make(chain)->enqueue(*device->make_stream(), std::array{Buffer{&result, sizeof result}}, {});
    };
    setenv("FAKE_NO_LOAD", "1", 1);
    EXPECT_THAT(fault_of(launch), HasSubstr("cuModuleLoadData failed"));
    unsetenv("FAKE_NO_LOAD");
    launch();
    EXPECT_THAT(result, testing::ElementsAre(512, 257));
    chain.source = "nonsense";
    EXPECT_THAT(fault_of(launch), AllOf(HasSubstr("NVRTC failed"), HasSubstr("nonsense")));
  });
}

TEST(CudaModule, MultipliesOnAnyThreadWithTheFirstChoiceThatWorks) {
  in_a_process([] {
    load_fakes();
    const std::unique_ptr<Device> device = open();
    const RoutinePtr routine = device->make(small_product());
    ASSERT_NE(routine, nullptr);
    EXPECT_EQ(device->make(small_product()), routine);
    std::vector<std::vector<float>> numbers{
        {1, 2, 3, -4, -5, -6}, {1, 10, 100}, {1000, 2}, {20000, 3}, {0, -1}};
    std::vector<Buffer> buffers;
    for (std::vector<float>& part : numbers) buffers.push_back({part.data(), part.size() * sizeof(float)});
    std::vector<char> workspace(routine->workspace_bytes());
    std::thread([&] {
      routine->enqueue(*device->make_stream(), buffers, {workspace.data(), workspace.size()});
      EXPECT_EQ(reinterpret_cast<int (*)()>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "fake_contexts"))(), 0);
    }).join();
    EXPECT_EQ(numbers.back(), (std::vector<float>{21321, 0}));

    setenv("FAKE_LOSES_NAN", "1", 1);
    EXPECT_EQ(open()->make(small_product()), nullptr);
  });
}

}  // namespace
}  // namespace thaw::core::device
