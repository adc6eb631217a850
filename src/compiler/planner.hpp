#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/passes/passes.hpp"
#include "compiler/schedule/steps.hpp"
#include "runtime/executor.hpp"

// From a function to a plan: the passes, and then views, kernel fusion and memory planning.
namespace dodiff::compiler {

// As much of a function as can be planned before it runs.
struct Segment {
  runtime::Executable executable;
  std::shared_ptr<const Remainder> rest{};  // none if the plan's outputs are the function's
  std::size_t key = 0;                      // the cache's hash for it

  const runtime::Plan& plan() const { return executable.plan(); }
  const runtime::Plan& outline() const { return executable.outline(); }
};

// `updated` has, for each of the last outputs, the input whose new value it is.
Segment plan_segment(const SubgraphData& function, std::span<const Facts> inputs,
                     std::span<const std::size_t> updated = {});

// Plans a step's subgraph for inputs whose sizes are all numbers.
PlannedBody plan_body(const SubgraphData& body, const std::vector<Facts>& inputs, const TensorTypes& outputs,
                      BodyPasses passes);

// Throws unless the plan's outputs have these types.
void require_outputs(const runtime::Executable& executable, const TensorTypes& types);

}  // namespace dodiff::compiler
