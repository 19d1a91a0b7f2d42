#include "base/cpu_quota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace thaw::core {
namespace {

int64_t cores_with(const std::string& groups, const std::map<std::string, std::string>& settings) {
  std::string name = testing::TempDir() + "thaw-XXXXXX";
  const std::filesystem::path root = mkdtemp(name.data());
  const auto write = [](const std::filesystem::path& file, const std::string& text) {
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [file, text] : settings) write(root / "sys/fs/cgroup" / file, text);
  const int64_t cores = cores_in_quota(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST(CpuQuota, IsTheSmallestOnTheWayToTheGroup) {
  EXPECT_EQ(cores_with("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(cores_with("0::/a/b", {{"a/cpu.max", "200000 100000"}, {"a/b/cpu.max", "max 100000"}}), 2);
  EXPECT_EQ(cores_with("0::/a", {{"a/cpu.max", "max 100000"}, {"b/cpu.max", "1 100000"}}), INT64_MAX);
}

TEST(CpuQuota, IsReadFromTheFirstVersionToo) {
  const std::string groups = "3:cpuset:/other\n2:cpu,cpuacct:/docker/1f\n0::/";
  const auto quota = [&](const std::string& text) {
    return cores_with(groups,
                      {{"cpu,cpuacct/cpu.cfs_quota_us", text}, {"cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(quota("400000"), 4);
  EXPECT_EQ(quota("-1"), INT64_MAX);
}

}  // namespace
}  // namespace thaw::core
