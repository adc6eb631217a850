#pragma once

#include <optional>
#include <string>

namespace dodiff::platform {

// How many cores' time the process's control groups allow it: the least quota of its own and those above it, in
// either version of cgroups. Nothing, if none has one. /proc and /sys are looked for under `root`.
std::optional<double> cpu_quota(const std::string& root = {});

}  // namespace dodiff::platform
