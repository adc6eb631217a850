#include "compiler/pipeline.hpp"

#include "base/message.hpp"
#include "compiler/executor.hpp"
#include "compiler/steps.hpp"

namespace dodiff::compiler {
namespace {

void optimize_loops(SubgraphData& function) {
  merge_loops(function);
  const bool has_loops = specialize_loops(function);
  prune_loops(function);
  if (!has_loops) return;
  hoist_invariants(function);
  hoist_projections(function);
  if (sink_products(function)) prune_loops(function);
  pack_weights(function);
  split_scans(function);
  function = specialize(function);
  lower(function);
  merge(function);
}

Plan plan_of(const SubgraphData& function, std::span<const std::size_t> updated = {}) {
  const Work work = resolve_views(function);
  std::vector<BoundStep> steps;
  for (const Ids& group : fuse(work)) steps.push_back(bind_step(work, group));
  TensorTypes outputs;
  for (const Id output : function.outputs) outputs.push_back(function.graph->type(output));
  return place_buffers(work, std::move(steps), std::move(outputs), updated);
}

}  // namespace

void optimize(SubgraphData& function) {
  merge(function);
  optimize_loops(function);
  simplify(function);
  if (join_slices(function)) simplify(function);
  if (choose_layouts(function)) simplify(function);
  join_products(function);
  function = specialize(function);
  lower(function);
  merge(function);
  pack_shared_weights(function);
}

Segment plan_segment(const SubgraphData& function, std::span<const Facts> inputs,
                     std::span<const std::size_t> updated) {
  SubgraphData first = specialize(function, inputs);
  fuse_idioms(first);
  lower(first);
  std::optional<Remainder> rest = split_dynamic(first);
  optimize(first);
  shard(first);
  if (!rest) return {.plan = plan_of(first, updated), .rest = nullptr};
  return {.plan = plan_of(first), .rest = std::make_shared<const Remainder>(std::move(*rest))};
}

Kernel BodyPlanner::bind(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                         const std::vector<TensorType>& outputs) const {
  const SubgraphData& body = Access::data(subgraph);
  if (inputs.size() != body.inputs.size() || outputs.size() != body.outputs.size()) {
    fail("its subgraph has {} inputs and {} outputs, not {} and {}", body.inputs.size(), body.outputs.size(),
         inputs.size(), outputs.size());
  }
  Segment segment =
      is_optimized ? Segment{.plan = plan_of(specialize(body, inputs)), .rest = nullptr} : plan_segment(body, inputs);
  if (segment.rest) return segmented_kernel(specialize(body, inputs), outputs);
  require_outputs(segment.plan, outputs);
  return as_kernel(plans.emplace_back(std::make_shared<const Plan>(std::move(segment.plan))));
}

}  // namespace dodiff::compiler
