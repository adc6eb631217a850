#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "dodiff/kernel.hpp"

namespace dodiff {

// Says that a kernel or a plan is still right if this output has the very same memory as this input. It then leaves
// alone the elements that do not change. It is right with separate memory too.
struct Overwrite {
  std::size_t output;
  std::size_t input;
  bool operator==(const Overwrite&) const = default;
};
using Overwrites = std::vector<Overwrite>;

// A kernel that writes nothing if it throws, and otherwise keeps in its workspace what it has overwritten. Given the
// same outputs and workspace, `undo` puts that back.
struct UndoableKernel {
  Kernel kernel;
  std::function<void(const KernelCall&)> undo;
};

}  // namespace dodiff
