// What a function tells about its plans and its speed.
#include "function/implementation.hpp"

namespace dodiff {

std::size_t Function::peak_memory(const std::vector<TensorType>& inputs) const {
  const compiler::Segment segment = implementation().plan_for(inputs);
  const runtime::Plan& plan = segment.outline();
  const int threads = plan.parallel ? implementation().threads() : 1;
  std::size_t bytes = sum_of_bytes({plan.workspace_bytes, memory_for(threads, aligned(plan.scratch_bytes))});
  const TensorTypes& outputs = segment.executable.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i)
    bytes = sum_of_bytes({bytes, plan.in_place[i] ? 0 : byte_count(outputs[i])});
  return bytes;
}

std::string Function::describe_plan(const std::vector<TensorType>& inputs, Flag with_buffers) const {
  const compiler::Segment segment = implementation().plan_for(inputs);
  if (!segment.rest) return describe(segment.plan(), with_buffers);
  return message("{}and then {} nodes, which are planned once their sizes are known\n",
                 describe(segment.plan(), with_buffers), segment.rest->function.order.size());
}

std::string Function::describe_graph(const std::vector<TensorType>& inputs, std::string_view after_pass) const {
  return implementation().graph_after(inputs, after_pass);
}

Profile Function::profile(std::span<const Tensor> inputs, int calls) const {
  if (calls < 1) fail("profile: the number of calls must be at least 1, not {}", calls);
  runtime::Stopwatch stopwatch;
  for (int call = 0; call < calls; ++call) {
    implementation().call(inputs, nullptr);
    stopwatch.rethrow_failure();
  }
  return {.calls = calls, .events = std::move(stopwatch.events)};
}

}  // namespace dodiff
