#include "kernels/attention/attention.hpp"

#include <algorithm>
#include <array>

#include "base/sizes.hpp"
#include "kernels/attention/drivers.hpp"

namespace dodiff::kernels {
namespace {

std::size_t input_count(const Attention& problem, const AttentionGradient& given) {
  std::size_t last = std::max({problem.query.input, problem.key.input, problem.value.input, given.gradient.input});
  for (const auto* operand : {&problem.starts, &problem.stops, &problem.inside.bias, &problem.inside.kept,
                              &problem.outside.bias, &problem.outside.kept, &problem.factors}) {
    if (*operand) last = std::max(last, (*operand)->input);
  }
  return last + 1;
}

Sizes sizes_by_query(const Attention& problem, std::int64_t columns) {
  Sizes sizes = problem.batch;
  sizes.insert(sizes.end(), {problem.queries, columns});
  return sizes;
}

}  // namespace

// The backward pass must find the very same scores again, so the statistics come from products like its own.
Kernel attention(const Attention& problem, bool with_statistics) {
  return !with_statistics && !problem.has_factors() && has_few_queries(problem)
             ? attention_by_rows(problem)
             : attention_by_panels(problem, with_statistics);
}

Kernel attention_bp(const Attention& problem, const AttentionGradient& given) {
  if (given.result) return attention_bp_by_panels(problem, given);
  // The forward pass writes to the workspace, from which the backward pass reads two more inputs.
  const std::size_t count = input_count(problem, given);
  const Sizes result = sizes_by_query(problem, problem.values);
  const Sizes statistics = sizes_by_query(problem, 2);
  const std::size_t result_bytes = aligned(byte_count({problem.dtype, result}));
  const std::size_t own_bytes = result_bytes + aligned(byte_count({problem.dtype, statistics}));
  AttentionGradient complete = given;
  complete.result = {.input = count, .strides = row_major_strides(result)};
  complete.statistics = {.input = count + 1, .strides = row_major_strides(statistics)};
  const Kernel forward = attention_by_panels(problem, true);
  const Kernel backward = attention_bp_by_panels(problem, complete);
  const auto run = [=](const KernelCall& call) {
    const std::array<void*, 2> outputs{call.workspace, call.workspace + result_bytes};
    forward.run({.inputs = call.inputs, .outputs = outputs.data(), .workers = call.workers});
    std::array<const void*, Attention::kMostInputs> inputs{};
    std::ranges::copy(outputs, std::copy_n(call.inputs, count, inputs.begin()));
    backward.run({.inputs = inputs.data(),
                  .outputs = call.outputs,
                  .workspace = call.workspace + own_bytes,
                  .workers = call.workers});
  };
  return {.run = run,
          .workspace_bytes = sum_of_bytes({own_bytes, backward.workspace_bytes}),
          .scratch_bytes = std::max(forward.scratch_bytes, backward.scratch_bytes),
          .parallel = forward.parallel || backward.parallel,
          .flops = forward.flops + backward.flops};
}

}  // namespace dodiff::kernels
