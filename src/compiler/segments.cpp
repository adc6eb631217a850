#include "compiler/segments.hpp"

#include <algorithm>
#include <utility>

#include "base/sizes.hpp"
#include "compiler/pool.hpp"
#include "dodiff/compile.hpp"
#include "kernels/gemm/precision.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff::compiler {
namespace {

// How far a call has come through what one segment left.
struct Progress {
  std::shared_ptr<const Segment> segment;
  std::vector<Tensor> values;
  std::size_t next_stage = 0;
};

// A loop may pass a carry as both an input and an output. It is copied if the plan turns out not to allow that.
void separate_arguments(runtime::Executor& executor, const runtime::Plan& plan) {
  for (std::size_t input = 0; input < executor.arguments.size(); ++input) {
    Tensor& argument = executor.arguments[input];
    for (std::size_t output = 0; output < executor.outputs.size(); ++output) {
      if (argument.bytes() == executor.outputs[output] &&
          std::ranges::count(plan.overwrites, Overwrite{.output = output, .input = input}) == 0) {
        argument = argument.clone();
      }
    }
  }
}

}  // namespace

std::shared_ptr<const Segment> run_to_last_segment(runtime::Executor& executor, PlanCache& plans) {
  std::vector<Tensor>& arguments = executor.arguments;
  std::vector<void*>& outputs = executor.outputs;
  std::shared_ptr<const Segment> segment = plans.find(arguments);
  // The remainders that have stages left, innermost last. A stage's own plan may leave a remainder too.
  std::vector<Progress> open;
  for (std::size_t count = 2; segment->rest || !open.empty(); ++count) {
    if (segment->rest) open.push_back({.segment = segment, .values = arguments});
    Progress& progress = open.back();
    outputs.clear();
    for (const TensorType& type : segment->executable.outputs()) {
      outputs.push_back(progress.values.emplace_back(Tensor::empty(type.dtype, type.shape.sizes())).bytes());
    }
    executor.run(segment->executable);
    const std::vector<Stage>& stages = progress.segment->rest->stages;
    arguments.clear();
    for (const auto& [place, is_last_read] : stages[progress.next_stage].sources) {
      arguments.push_back(is_last_read ? std::exchange(progress.values[place], {}) : progress.values[place]);
    }
    segment = plans.find(*progress.segment, progress.next_stage, arguments, count);
    // The last stage's outputs are those of the stage that left this remainder.
    if (++progress.next_stage == stages.size()) open.pop_back();
  }
  const runtime::Plan& last = segment->outline();
  executor.limit_arena(
      std::max(plans.most_bytes(), 2 * std::min(last.workspace_bytes + last.scratch_bytes, kMostMemory)));
  return segment;
}

Kernel segmented_kernel(SubgraphData function, const TensorTypes& outputs) {
  const auto plans = std::make_shared<PlanCache>(std::move(function), std::vector<std::size_t>{},
                                                 CompileOptions{}.cache_bytes, kernels::ProductPrecision::current());
  const auto executors = std::make_shared<Pool<runtime::Executor>>();
  // It cannot know its scratch beforehand, so it does not use the caller's threads, and starts none.
  return {.run = [plans, executors, outputs](const KernelCall& call) {
    // The kernel belongs to one function, so every call finds the same mode.
    const auto executor = executors->lease(1, runtime::FloatMode::is_flushing());
    const SubgraphData& whole = plans->whole()->function;
    executor->arguments.clear();
    for (const Id input : whole.inputs) {
      const TensorType& type = whole.graph->type(input);
      void* data = const_cast<void*>(call.inputs[executor->arguments.size()]);
      executor->arguments.push_back(Tensor::borrow(type.dtype, type.shape.sizes(), data));
    }
    const std::shared_ptr<const Segment> last = run_to_last_segment(*executor, *plans);
    require_outputs(last->executable, outputs);
    executor->outputs.assign(call.outputs, call.outputs + outputs.size());
    separate_arguments(*executor, last->outline());
    executor->run(last->executable);
  }};
}

}  // namespace dodiff::compiler
