#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "base/function_ref.h"

namespace thaw::core {

// A library is loaded for good, so a test that loads a fake one is a process.
inline void in_a_process(FunctionRef<void()> test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        test();
        const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
        for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
        std::_Exit(testing::Test::HasFailure());
      },
      testing::ExitedWithCode(0), "");
}

inline std::filesystem::path beside_test(const char* path) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / path;
}

}  // namespace thaw::core
