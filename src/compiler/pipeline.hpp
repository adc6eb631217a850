#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/passes.hpp"
#include "compiler/plan.hpp"

namespace dodiff::compiler {

// As much of a function as can be planned before it runs.
struct Segment {
  Plan plan;
  std::shared_ptr<const Remainder> rest;  // none if the plan's outputs are the function's
  std::size_t key = 0;                    // the cache's hash for it
};

// The passes that keep a function whole. It has been lowered, and every shape is static.
void optimize(SubgraphData& function);

// `updated` has, for each of the last outputs, the input whose new value it is.
Segment plan_segment(const SubgraphData& function, std::span<const Facts> inputs,
                     std::span<const std::size_t> updated = {});

// Plans the subgraphs of one step.
class BodyPlanner final : public SubgraphBinder {
 public:
  Kernel bind(const Subgraph& subgraph, const std::vector<Facts>& inputs,
              const std::vector<TensorType>& outputs) const override;

  // Whether the subgraphs have been through the passes already, as a shard has.
  bool is_optimized = false;
  mutable std::vector<std::shared_ptr<const Plan>> plans;
};

}  // namespace dodiff::compiler
