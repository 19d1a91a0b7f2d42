#include "device/check.h"
#include "ops/list.h"
#include "ops/shape.h"

namespace thaw::core::device {
namespace {

TEST(DeviceViews, ReshapeWhatIsOnTheDevice) {
  const auto kernels =
      check([](Builder& b) { return Vals{reshape(float_input(b, {kUnknown, 4}), {2, -1})}; });
  EXPECT_EQ(kernels, std::set<std::string>{"view"});
}

TEST(DeviceViews, StackAListWithRowsThatAreUnalignedOrUnwritten) {
  const auto kernels = check([](Builder& b) {
    const Val shape = element_shape(b, {3});
    Val list = list_new(DType::float32, b.number(7, DType::int32), shape);
    list = list_scatter(list, float_input(b, {4, 3}), b.ints({5, 0, 2, 3}), false);
    return Vals{list_stack(list, DType::float32, shape),
                reshape(list_get(list, b.number(0, DType::int32), DType::float32, shape), {1, 3})};
  });
  EXPECT_TRUE(kernels.contains("copies"));
}

}  // namespace
}  // namespace thaw::core::device
