#include "tools/verify/trace.h"

#include "ops/elementwise.h"
#include "runtime/backend.h"
#include "support/graphs.h"
#include "tools/verify/matching.h"

namespace thaw::core {
namespace {

// The reference kernels, except that the node with one mark adds 1 to an element.
class WrongBackend : public Backend {
 public:
  explicit WrongBackend(std::string mark) : mark_(std::move(mark)) {}

  std::vector<Rules> phases() const override { return {}; }
  Kernel choose_kernel(const KernelSite& site) const override {
    if (std::ranges::count(site.node.output()->marks, mark_) == 0) return {};
    return {"wrong", [&op = site.node.op()](KernelCall& call) {
              op.reference(call);
              call.output().data<float>()[5] += 1;
            }};
  }

 private:
  std::string mark_;
};

constexpr int kLayers = 6;

std::unique_ptr<Graph> chain() {
  return make_graph([](Builder& builder) {
    const Val input = float_input(builder, {4, 8});
    Val x = input;
    for (int i = 0; i < kLayers; ++i) {
      x = x + input;
      x.value()->marks = {fmt::format("layer{}:0", i)};
    }
    return Vals{x};
  });
}

Side side_of(const Executable& executable, int& runs) {
  return [&](std::span<const WantedTensor>, Visit visit) {
    ++runs;
    MarkObserver observer(visit);
    return NamedArrays{{"y", executable.run({Random(1).floats({4, 8})}, {.observer = &observer})[0]}};
  };
}

TEST(Trace, NamesTheNodeThatABackendGetsWrongHoweverLittleItMayKeep) {
  const Executable reference(chain(), nullptr);
  for (const size_t most_bytes : {size_t{1}, size_t{1} << 20}) {
    for (int wrong = 0; wrong <= kLayers; ++wrong) {
      const std::string mark = fmt::format("layer{}:0", wrong);
      const Executable subject(chain(), std::make_shared<WrongBackend>(mark));
      int subject_runs = 0;
      int reference_runs = 0;
      const Trace found = trace(side_of(subject, subject_runs), side_of(reference, reference_runs),
                                {.most_bytes = most_bytes});
      EXPECT_EQ(reference_runs, 1);
      EXPECT_EQ(subject_runs, most_bytes == 1 ? kLayers : 1);
      EXPECT_EQ(std::ssize(found.agreed), wrong);
      ASSERT_EQ(std::ssize(found.differences), kLayers - wrong);
      if (wrong == kLayers) continue;
      EXPECT_EQ(found.differences[0].mark, mark);
      EXPECT_EQ(found.differences[0].kernel, "wrong");
      EXPECT_NEAR(found.differences[0].agreement.error, 1, 1e-5);
    }
  }
}

bool holds(const std::vector<float>& got, const std::vector<float>& expected) {
  return compare(Tensor::of<float>({std::ssize(got)}, got),
                 Tensor::of<float>({std::ssize(expected)}, expected))
      .holds;
}

TEST(Agreement, IsRelativeToTheLargestFiniteMagnitude) {
  EXPECT_TRUE(holds({100, 0.019F}, {100, 0}));
  EXPECT_FALSE(holds({100, 0.021F}, {100, 0}));
  EXPECT_FALSE(holds({2e-9F}, {1e-9F}));
  EXPECT_TRUE(holds({NAN, INFINITY, 1}, {NAN, INFINITY, 1}));
  EXPECT_FALSE(holds({INFINITY, 2}, {INFINITY, 1}));
  EXPECT_FALSE(holds({NAN, 1}, {1, 1}));
  EXPECT_FALSE(holds({1, 1}, {NAN, 1}));
  EXPECT_FALSE(holds({-INFINITY}, {INFINITY}));
  EXPECT_FALSE(holds({1}, {1, 1}));
  EXPECT_TRUE(holds({}, {}));
  EXPECT_TRUE(compare(Tensor::of_number(1.005, DType::float16), Tensor::of_number(1, DType::float16)).holds);
  EXPECT_FALSE(compare(Tensor::scalar<int32_t>(100000), Tensor::scalar<int32_t>(100001)).holds);
  EXPECT_FALSE(compare(Tensor::scalar<int32_t>(1), Tensor::scalar<int64_t>(1)).holds);
}

TEST(Matching, KeepsEachDetectionInItsOwnPicture) {
  const Detector detector{.form = Detector::Form::boxes, .boxes = 0, .scores = 1};
  const auto outputs = [](int64_t images) {
    return [images](const std::vector<float>& boxes) {
      return NamedArrays{{"boxes", Tensor::of<float>({images, 2 / images, 4}, boxes)},
                         {"scores", Tensor::of<float>({images, 2 / images}, {0.9F, 0.9F})}};
    };
  };
  for (const int64_t images : {1, 2}) {
    const NamedArrays got = outputs(images)({0, 0, 9, 9, 20, 20, 30, 30});
    const NamedArrays expected = outputs(images)({20, 20, 30, 30, 0, 0, 9, 9});
    EXPECT_EQ(identical(in_matching_order(detector, got, expected)[0].tensor, expected[0].tensor),
              images == 1);
  }
}

}  // namespace
}  // namespace thaw::core
