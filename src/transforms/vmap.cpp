#include "dodiff/vmap.hpp"

#include <algorithm>

#include "dodiff/grad.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/literals.hpp"
#include "graph/random_state.hpp"
#include "ops/support/shape_rules.hpp"
#include "transforms/batch.hpp"

namespace dodiff {
namespace {

Dim leading_size(const Variable& variable) {
  const Shape shape = variable.shape();
  return shape.has_rank() ? shape[0] : Dim::unknown();
}

void require_axis(const Variable& variable, std::int64_t axis) {
  if (axis == 0 && !variable.shape().has_rank()) return;
  if (axis < -variable.rank() || axis >= variable.rank()) fail("vmap: {} has no axis {}", variable, axis);
}

std::vector<Batched> with_samples_in_front(const Variables& inputs, const VmapOptions& options) {
  if (!options.input_axes.empty() && options.input_axes.size() != inputs.size()) {
    fail("vmap: {} inputs need as many axes, not {}", inputs.size(), options.input_axes.size());
  }
  std::vector<Batched> arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<std::int64_t> axis = options.input_axes.empty() ? 0 : options.input_axes[i];
    if (axis) require_axis(inputs[i], *axis);
    arguments.emplace_back(axis.value_or(0) == 0 ? inputs[i] : move_axis(inputs[i], *axis, 0), axis.has_value());
  }
  return arguments;
}

// Makes the arguments agree on the number of samples. Where that is not yet known, a reshape checks it in the run;
// broadcasting would let a single sample pass.
Batch common_batch(std::vector<Batched>& arguments, const Variables& inputs) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].batched && (!best || leading_size(arguments[i].variable).is_static())) best = i;
  }
  if (!best) fail("vmap: at least one input must have an axis of samples");
  const Dim size = leading_size(arguments[*best].variable);
  Batch batch(arguments[*best].variable);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Variable& variable = arguments[i].variable;
    if (i == *best || !arguments[i].batched || provably_equal(leading_size(variable), size)) continue;
    if (provably_different(leading_size(variable), size)) {
      fail("vmap: {} has {} samples, but {} has {}", inputs[i], leading_size(variable), inputs[*best], size);
    }
    variable = reshape(variable, batch.in_front_of(slice(shape_of(variable), 1, ops::kToEnd)));
  }
  return batch;
}

}  // namespace

Variables vmap(const GraphFunction& function, const Variables& inputs, const VmapOptions& options,
               SourceLocation where) {
  if (inputs.empty()) fail("vmap: there must be at least one input");
  if (has_literals(inputs)) {
    return using_constants(inputs, {}, [&](const Variables& typed) { return vmap(function, typed, options, where); });
  }
  const Graph graph = inputs.front().graph();
  require_readable(Access::data(graph), inputs);
  note_location(Access::data(graph), where);
  Transaction transaction(Access::data(graph));
  std::vector<Batched> arguments = with_samples_in_front(inputs, options);
  const Batch batch = common_batch(arguments, inputs);
  arguments.emplace_back(arange(graph, batch.size()));
  const auto with_own_draws = [&](const Variables& sample) {
    const LoopIndexScope draws(graph, [&] { return sample.back(); });
    return with_constants(Access::data(graph), function({sample.begin(), sample.end() - 1}), sample);
  };
  Variables results;
  for (const Batched& result : batch.map(with_own_draws, arguments)) {
    const Variable stacked = batch.spread(result);
    require_axis(stacked, options.output_axis);
    results.push_back(options.output_axis == 0 ? stacked : move_axis(stacked, 0, options.output_axis));
  }
  transaction.keep(results);
  return results;
}

Variables per_sample_grad(const std::function<Variable(const Variables&)>& loss, const Variables& inputs,
                          const Variables& xs, const VmapOptions& options, SourceLocation where) {
  return vmap([&](const Variables& sample) { return grad(loss(sample), xs); }, inputs, options, where);
}

}  // namespace dodiff
