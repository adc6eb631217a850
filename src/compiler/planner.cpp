#include "compiler/planner.hpp"

#include "base/message.hpp"
#include "compiler/passes/overwritten.hpp"
#include "compiler/pipeline.hpp"
#include "compiler/schedule/in_place.hpp"
#include "compiler/schedule/step_kernels.hpp"
#include "compiler/segments.hpp"
#include "runtime/plan_verifier.hpp"

namespace dodiff::compiler {
namespace {

runtime::Executable schedule(const SubgraphData& function, std::span<const std::size_t> updated = {}) {
  Work work;
  std::vector<BoundStep> steps;
  KernelMaker maker(work, plan_body);
  resolve_views_in_parts(function, work, [&] {
    const std::size_t earlier = steps.size();
    for (const Ids& group : fuse(work)) {
      Recipe recipe = make_recipe(work, group);
      steps.push_back(maker.bind_step(group, recipe));
    }
    return std::span(steps).subspan(earlier);
  });
  order_readers_first(work, steps);
  runtime::Executable executable = place_buffers(work, std::move(steps), result_types(function), updated);
  if (verifies()) runtime::verify(executable.plan());
  return executable;
}

}  // namespace

PlannedBody plan_body(const SubgraphData& body, const std::vector<Facts>& inputs, const TensorTypes& outputs,
                      BodyPasses passes) {
  if (inputs.size() != body.inputs.size() || outputs.size() != body.outputs.size()) {
    fail("its subgraph has {} inputs and {} outputs, not {} and {}", body.inputs.size(), body.outputs.size(),
         inputs.size(), outputs.size());
  }
  SubgraphData function = body;
  if (passes == BodyPasses::optimizing) optimize(function);
  Segment segment = passes == BodyPasses::all ? plan_segment(function, inputs)
                                              : Segment{.executable = schedule(specialize(function, inputs))};
  if (segment.rest) {
    SubgraphData whole = specialize(function, inputs);
    SubgraphData lowered = whole;
    lower(lowered);
    return {.kernel = segmented_kernel(std::move(whole), outputs), .overwrites = find_overwritten_inputs(lowered)};
  }
  require_outputs(segment.executable, outputs);
  const auto executable = std::make_shared<const runtime::Executable>(std::move(segment.executable));
  return {.kernel = runtime::as_kernel(executable),
          .plan = {executable, &executable->plan()},
          .overwrites = executable->plan().overwrites};
}

Segment plan_segment(const SubgraphData& function, std::span<const Facts> inputs,
                     std::span<const std::size_t> updated) {
  Compilation compilation{.function = function, .inputs = inputs};
  run_passes(compilation);
  if (!compilation.rest) return {.executable = schedule(compilation.function, updated)};
  return {.executable = schedule(compilation.function),
          .rest = std::make_shared<const Remainder>(std::move(*compilation.rest))};
}

void require_outputs(const runtime::Executable& executable, const TensorTypes& types) {
  const TensorTypes& outputs = executable.outputs();
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (outputs[i] != types[i]) fail("a result is {}, where {} is needed", outputs[i], types[i]);
  }
}

}  // namespace dodiff::compiler
