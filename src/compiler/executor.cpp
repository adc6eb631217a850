#include "compiler/executor.hpp"

#include "base/serial_workers.hpp"
#include "base/sizes.hpp"
#include "compiler/pool.hpp"
#include "dodiff/compile.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff::compiler {

std::shared_ptr<const Segment> Executor::run_to_last_segment(PlanCache& plans) {
  std::shared_ptr<const Segment> segment = plans.find(plans.whole(), arguments);
  while (segment->rest) {
    std::vector<Tensor> available = arguments;
    outputs.clear();
    for (const TensorType& type : segment->plan.outputs) {
      outputs.push_back(available.emplace_back(Tensor::empty(type.dtype, type.shape.sizes())).bytes());
    }
    run(segment->plan);
    arguments.clear();
    for (const std::size_t source : segment->rest->sources) arguments.push_back(available[source]);
    segment = plans.find(segment->rest, arguments);
  }
  if (arena_.size() > std::max(plans.most_bytes(), 2 * (segment->plan.workspace_bytes + segment->plan.scratch_bytes)))
    arena_ = {};
  return segment;
}

void Executor::run(const Plan& plan, const std::function<void()>& commit) {
  const std::size_t workspace_bytes = aligned(plan.workspace_bytes);
  arena_.reserve(workspace_bytes + (plan.parallel ? 0 : plan.scratch_bytes));
  inputs_.clear();
  for (const Tensor& argument : arguments) inputs_.push_back(argument.bytes());
  const auto run_steps = [&](Workers& workers) {
    const KernelCall call{
        .inputs = inputs_.data(), .outputs = outputs.data(), .workspace = arena_.data(), .workers = &workers};
    plan.run(call, 0, plan.commit_step);
    if (commit) commit();
    plan.run(call, plan.commit_step, plan.steps.size());
  };
  if (plan.parallel) {
    team_.reserve_scratch(plan.scratch_bytes);
    team_.run({.parallel = true, .flush_subnormals = flush_subnormals_}, run_steps);
  } else {
    const runtime::FloatMode mode(flush_subnormals_);
    SerialWorkers workers(arena_.data() + workspace_bytes);
    run_steps(workers);
  }
}

Kernel segmented_kernel(SubgraphData function, const TensorTypes& outputs) {
  const auto plans =
      std::make_shared<PlanCache>(std::move(function), std::vector<std::size_t>{}, CompileOptions{}.cache_bytes);
  const auto executors = std::make_shared<Pool<Executor>>();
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
    const std::shared_ptr<const Segment> last = executor->run_to_last_segment(*plans);
    require_outputs(last->plan, outputs);
    executor->outputs.assign(call.outputs, call.outputs + outputs.size());
    executor->run(last->plan);
  }};
}

}  // namespace dodiff::compiler
