#include "platform/cpu_quota.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace dodiff::platform {
namespace {

// No quota is "max" in version 2, which reads as 0, and -1 in version 1.
std::optional<double> quota_of_group(const std::string& folder, bool unified) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (unified) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string top = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may be told its path on the host and yet see its own group at the top, so folders may be missing.
    for (std::string folder = top + path; folder.size() >= top.size(); folder.resize(folder.rfind('/'))) {
      if (const auto quota = quota_of_group(folder, unified)) least = std::min(least.value_or(*quota), *quota);
    }
  }
  return least;
}

}  // namespace dodiff::platform
