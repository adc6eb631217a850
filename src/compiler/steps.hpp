#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/plan.hpp"
#include "compiler/tasks.hpp"

namespace dodiff::compiler {

// A group of tasks with its kernel, before its buffers have places.
struct BoundStep {
  struct Read {
    Id buffer;
    std::int64_t offset;  // in elements
  };
  struct Overwrite {
    std::size_t output;
    std::size_t input;
  };

  Kernel kernel{};
  std::vector<Read> inputs{};
  Ids outputs{};
  std::vector<Overwrite> overwrites{};  // that the kernel allows
  bool infallible = true;
  Plan::Label label{};
};

// `group` is one of those that fuse gives.
BoundStep bind_step(const Work& work, const Ids& group);

// Gives each buffer its place, sharing the arena between those that are not alive at once. `updated` has, for each
// of the last outputs, the input whose new value it is.
Plan place_buffers(const Work& work, std::vector<BoundStep> steps, TensorTypes outputs,
                   std::span<const std::size_t> updated);

}  // namespace dodiff::compiler
