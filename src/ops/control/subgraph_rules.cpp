#include "ops/control/subgraph_rules.hpp"

#include <algorithm>
#include <utility>

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/absent_gradient.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::ops {
namespace {

// The inputs of a node from which something flows to its results.
std::span<const Id> sources_of(const NodeData& node, Flow flow) {
  if (flow == Flow::anything) return node.inputs;
  if (node.is(builtin::shape_of) || (flow == Flow::gradients && node.op->has(Trait::not_differentiable))) return {};
  return node.is(builtin::after) ? node.operands().first(1) : node.inputs;
}

class Marks {
 public:
  Marks(const GraphData& graph, Flow flow) : graph_(graph), flow_(flow), marks_(graph.variables.size()) {}

  void mark(Id variable) {
    if (flow_ != Flow::gradients || is_floating(graph_.type(variable).dtype)) marks_[variable] = true;
  }
  template <class From, class To>
  void pass(const From& from, const To& to) {
    if (std::ranges::none_of(from, [&](Id variable) -> bool { return marks_[variable]; })) return;
    for (const Id variable : to) mark(variable);
  }
  Mask take() { return std::move(marks_); }

 private:
  const GraphData& graph_;
  Flow flow_;
  Mask marks_;
};

}  // namespace

Variables spread(const Variables& items, const Mask& mask) {
  Variables result(mask.size());
  for (std::size_t i = 0, next = 0; i < mask.size(); ++i) {
    if (mask[i]) result[i] = items[next++];
  }
  return result;
}

std::size_t count_of(const Mask& mask) { return static_cast<std::size_t>(std::count(mask.begin(), mask.end(), true)); }

TensorTypes types_of(const Variables& variables) {
  TensorTypes types;
  for (const Variable& variable : variables) types.push_back(variable.type());
  return types;
}

TensorTypes types_of(const std::vector<Facts>& facts) {
  TensorTypes types;
  for (const Facts& each : facts) types.push_back(each.type);
  return types;
}

std::size_t input_count(const Subgraph& subgraph) { return Access::data(subgraph).inputs.size(); }

std::size_t output_count(const Subgraph& subgraph) { return Access::data(subgraph).outputs.size(); }

std::size_t count_attribute(const OpContext& op, std::string_view name, std::size_t most) {
  if (op.attribute(name).kind() != AttributeKind::integer) fail("attribute \"{}\" cannot come from a variable", name);
  const auto count = op.attribute<std::int64_t>(name);
  if (count < 0 || std::cmp_greater(count, most)) {
    fail("attribute \"{}\" must be from 0 to {}, not {}", name, most, count);
  }
  return static_cast<std::size_t>(count);
}

void require_input_count(const InferContext& op, std::size_t count) {
  if (op.input_count() != count) fail("its subgraphs call for {} inputs, but it has {}", count, op.input_count());
}

void require_predicate(const TensorType& type, std::string_view what) {
  const auto is_not_one = [](Dim dim) { return provably_different(dim, 1); };
  if (type.dtype != boolean) fail("{} must be bool; compare it with something", what);
  if (type.shape.has_rank() && std::ranges::any_of(type.shape.dims(), is_not_one)) {
    fail("{} must have one element; reduce it with any or all, or choose elements with where", what);
  }
}

bool provably_different(const TensorType& a, const TensorType& b) {
  return a.dtype != b.dtype || provably_different(a.shape, b.shape);
}

bool is_spelled_out(const Shape& shape) {
  return shape.has_rank() && std::ranges::none_of(shape.dims(), &Dim::is_unknown);
}

std::vector<Facts> input_facts(const InferContext& op, std::size_t first, std::size_t count) {
  std::vector<Facts> facts;
  for (std::size_t i = first; i < first + count; ++i) facts.push_back(op.facts(i));
  return facts;
}

TensorTypes output_types(const KernelContext& op) {
  TensorTypes types;
  for (std::size_t i = 0; i < op.output_count(); ++i) types.push_back(op.output_type(i));
  return types;
}

Mask reached_from(const SubgraphData& subgraph, const Mask& inputs, Flow flow) {
  Marks marks(*subgraph.graph, flow);
  for (const Id input : chosen(subgraph.inputs, inputs)) marks.mark(input);
  for (const Id id : subgraph.order) {
    const NodeData& node = subgraph.graph->nodes[id];
    marks.pass(sources_of(node, flow), node.outputs());
  }
  return marks.take();
}

Mask leading_to(const SubgraphData& subgraph, const Mask& outputs, Flow flow) {
  Marks marks(*subgraph.graph, flow);
  for (const Id output : chosen(subgraph.outputs, outputs)) marks.mark(output);
  for (const Id id : std::views::reverse(subgraph.order)) {
    const NodeData& node = subgraph.graph->nodes[id];
    marks.pass(node.outputs(), sources_of(node, flow));
  }
  return marks.take();
}

Mask marks_of(const Mask& by_id, const Ids& variables) {
  Mask marks;
  for (const Id variable : variables) marks.push_back(by_id[variable]);
  return marks;
}

Subgraph with_outputs(const Subgraph& subgraph, Ids outputs) {
  const SubgraphData& data = Access::data(subgraph);
  return Access::subgraph({data.graph, data.inputs, std::move(outputs)});
}

Pullback::Pullback(const DiffContext& op) : op_(op) {
  const Variables& inputs = op.inputs();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool is_first = std::ranges::none_of(std::span(inputs).first(i),
                                               [&](const Variable& earlier) { return earlier.is_same(inputs[i]); });
    wanted_.push_back(is_first && op.wants(i) && is_floating(inputs[i].dtype()));
  }
  const std::size_t outputs = Access::data(op.output().node()).output_count;
  for (std::size_t i = 0; i < outputs; ++i) {
    seeded_.push_back(op.has_gradient(i));
    if (seeded_.back()) cotangents_.push_back(op.gradient(i));
  }
}

Variables Pullback::operator()(const GraphFunction& function) const {
  return backpropagate_all(op_, chosen(function(op_.inputs()), seeded_), chosen(op_.inputs(), wanted_), cotangents_);
}

Gradients Pullback::placed(Variables gradients) const {
  // Zeros that went on to earlier ops would look like a gradient to an optimiser.
  std::ranges::replace_if(gradients, is_absent, Variable());
  return spread(gradients, wanted_);
}

Variables backpropagate_all(const DiffContext& op, const Variables& ys, const Variables& xs,
                            const Variables& cotangents) {
  Variables gradients = op.backpropagate(ys, xs, cotangents);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    // A subgraph must give every result, so an absent gradient takes the form that is_absent knows.
    gradients[i] = gradients[i].defined()
                       ? unrounded(gradients[i])
                       : stop_gradient(full(op.graph(), computing_type(xs[i].dtype()), sizes_of(xs[i]), 0));
  }
  return gradients;
}

Mask batched_inputs(const BatchContext& op) {
  Mask batched;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) batched.push_back(op.batched(i));
  return batched;
}

std::vector<Batched> as_batched(const Variables& variables, const Mask& batched) {
  std::vector<Batched> result;
  result.reserve(variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) result.emplace_back(variables[i], batched[i]);
  return result;
}

Variables map_over_batch(const BatchContext& op, const GraphFunction& function, const std::vector<Batched>& arguments,
                         const Mask& batched_results) {
  Variables results;
  for (const auto& [variable, batched] : op.vmap(function, arguments)) {
    const bool lacks_axis = batched_results[results.size()] && !batched;
    results.push_back(lacks_axis ? broadcast_to(variable, op.with_batch(sizes_of(variable))) : variable);
  }
  return results;
}

Mask batched_results(const Subgraph& subgraph, const Mask& batched_arguments) {
  const SubgraphData& data = Access::data(subgraph);
  return marks_of(reached_from(data, batched_arguments, Flow::elements), data.outputs);
}

bool widen(Mask& mask, const Mask& more) {
  const std::size_t before = count_of(mask);
  for (std::size_t i = 0; i < std::min(mask.size(), more.size()); ++i) mask[i] = mask[i] || more[i];
  return count_of(mask) != before;
}

GraphFunction function_of(const Graph& graph, const Subgraph& subgraph) {
  return [graph, subgraph](const Variables& arguments) { return subgraph(graph, arguments); };
}

}  // namespace dodiff::ops
