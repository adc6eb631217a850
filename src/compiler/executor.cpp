#include "compiler/executor.hpp"

#include <utility>

#include "base/serial_workers.hpp"
#include "base/sizes.hpp"
#include "compiler/pool.hpp"
#include "dodiff/compile.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff::compiler {
namespace {

// How far a call has come through what one segment left.
struct Progress {
  std::shared_ptr<const Segment> segment;
  std::vector<Tensor> values;
  std::size_t next_stage = 0;
};

}  // namespace

std::shared_ptr<const Segment> Executor::run_to_last_segment(PlanCache& plans) {
  std::shared_ptr<const Segment> segment = plans.find(arguments);
  // The remainders that have stages left, innermost last. A stage's own plan may leave a remainder too.
  std::vector<Progress> open;
  for (std::size_t count = 2; segment->rest || !open.empty(); ++count) {
    if (segment->rest) open.push_back({.segment = segment, .values = arguments});
    Progress& progress = open.back();
    outputs.clear();
    for (const TensorType& type : segment->plan.outputs) {
      outputs.push_back(progress.values.emplace_back(Tensor::empty(type.dtype, type.shape.sizes())).bytes());
    }
    run(segment->plan);
    const std::vector<Stage>& stages = progress.segment->rest->stages;
    arguments.clear();
    for (const auto& [place, is_last_read] : stages[progress.next_stage].sources) {
      arguments.push_back(is_last_read ? std::exchange(progress.values[place], {}) : progress.values[place]);
    }
    segment = plans.find(*progress.segment, progress.next_stage, arguments, count);
    // The last stage's outputs are those of the stage that left this remainder.
    if (++progress.next_stage == stages.size()) open.pop_back();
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
