#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "compiler/schedule/tasks.hpp"
#include "runtime/executor.hpp"

namespace dodiff::compiler {

// A group of tasks with its kernel, before its buffers have places.
struct BoundStep {
  struct Read {
    Id buffer;
    std::int64_t offset;  // in elements
  };

  Kernel kernel{};
  std::vector<Read> inputs{};
  Ids outputs{};
  Overwrites overwrites{};  // that the kernel allows
  // Whether working in place spares it the elements that do not change.
  bool writes_in_part = false;
  // It follows a barrier or has an effect, so it must not run earlier.
  bool keeps_its_place = false;
  // Makes a kernel that can take its writes back, if the op has one.
  std::function<UndoableKernel()> undoable{};
  // Its operands have no buffers yet.
  runtime::Plan::Step data{};
};

// Which passes a subgraph still needs.
enum class BodyPasses : std::uint8_t {
  all,
  optimizing,  // it has been lowered, and stays on one thread
  none,
};
// The kernel of a step's subgraph, and its plan unless that is made only when the step runs.
struct PlannedBody {
  Kernel kernel;
  std::shared_ptr<const runtime::Plan> plan{};
  Overwrites overwrites{};
};
using BodyPlanner = std::function<PlannedBody(const SubgraphData& body, const std::vector<Facts>& inputs,
                                              const TensorTypes& outputs, BodyPasses passes)>;

// Does what resolve_views does, but for a long function only some thousand nodes at a time. `bind` makes the steps of
// the tasks that are then in `work`, and returns those steps. Afterwards `work` keeps only the buffers that steps need.
void resolve_views_in_parts(const SubgraphData& function, Work& work,
                            const std::function<std::span<BoundStep>()>& bind);

// Gives each buffer its place, sharing the arena between those that are not alive at once. `updated` has, for each
// of the last outputs, the input whose new value it is.
runtime::Executable place_buffers(const Work& work, std::vector<BoundStep> steps, TensorTypes outputs,
                                  std::span<const std::size_t> updated);

}  // namespace dodiff::compiler
