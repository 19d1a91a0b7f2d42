#include "base/cpu_quota.h"

#include <filesystem>
#include <fstream>

#include "base/shape.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

// Version 2 of control groups has both numbers in one file, and version 1 a file for each.
int64_t quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT64_MAX;
}

}  // namespace

int64_t cores_in_quota(const std::string& root) {
  int64_t cores = INT64_MAX;
  std::ifstream groups(fs::path(root) / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // A container may see its own group at the top, whatever the path says.
    fs::path group = fs::path(root) / "sys/fs/cgroup" / controllers;
    for (const fs::path& part : fs::path(path)) {
      if (!part.has_root_directory()) group /= part;
      cores = std::min(cores, quota_of(group));
    }
  }
  return cores;
}

}  // namespace thaw::core
