#include "transforms/sparsity/analysis.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff::sparsity {
namespace {

// Either branch may run, unless constants decide which.
void follow_cond(Frame& frame, const NodeData& node) {
  const Tensor predicate = frame.values.value(node.inputs[0]);
  std::span<const Id> operands = node.operands().subspan(1);
  for (const bool side : {true, false}) {
    const SubgraphData& branch = Access::data(node.context().attribute<Subgraph>(side ? "then" : "else"));
    if (!predicate.defined() || predicate.item<bool>() == side) {
      Id output = node.first_output;
      for (const Dependence& result : frame.call(branch, operands.first(branch.inputs.size()))) {
        frame.add(output++, result);
      }
    }
    operands = operands.subspan(branch.inputs.size());
  }
}

}  // namespace

Sizes extent_of(const TensorType& type) {
  Sizes extent;
  if (!type.shape.has_rank()) return extent;
  extent.reserve(type.shape.dims().size());
  for (const Dim dim : type.shape.dims()) extent.push_back(dim.is_static() ? dim.size() : 1);
  return extent;
}

SetArray Analysis::fitted(const Dependence& dependence, const Sizes& extent) {
  const Sizes& from = dependence.extent;
  if (from.size() == extent.size()) return arrays.broadcast(dependence.array, from, extent);
  return arrays.filled(arrays.total(dependence.array), product(extent));
}

Frame::Frame(Analysis& shared, const SubgraphData& analysed, std::vector<LazyValue> inputs)
    : analysis(shared),
      function(analysed),
      graph(*analysed.graph),
      values(analysed, std::move(inputs)),
      arrays(graph.variables.size()) {}

std::vector<Dependence> Frame::run(std::span<const Dependence> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) add(function.inputs[i], inputs[i]);
  for (const Id node : function.order) run_node(node);
  std::vector<Dependence> results;
  results.reserve(function.outputs.size());
  for (const Id output : function.outputs) results.push_back(dependence(output));
  return results;
}

void Frame::run_node(Id id) {
  const NodeData& node = graph.nodes[id];
  for (const Id output : node.outputs()) arrays[output] = {};
  const auto varies = [&](Id operand) { return !arrays[operand].empty(); };
  if (std::ranges::none_of(node.operands(), varies) || node.is(builtin::shape_of)) return;
  try {
    if (node.is(builtin::cond)) {
      follow_cond(*this, node);
    } else if (node.is(builtin::scan)) {
      follow_scan(*this, node);
    } else if (node.is(builtin::while_loop)) {
      follow_while_loop(*this, node);
    } else {
      follow_op(*this, node);
    }
  } catch (const Error&) {
    rethrow_within("cannot find the sparsity of " + describe_node(graph, node));
  }
}

void Frame::add(Id variable, const Dependence& more) {
  if (more.array.empty()) return;
  arrays[variable] = analysis.arrays.unite(arrays[variable], analysis.fitted(more, extent(variable)));
}

std::vector<Dependence> Frame::call(const SubgraphData& callee, std::span<const Id> arguments) {
  std::vector<LazyValue> known;
  std::vector<Dependence> inputs;
  known.reserve(arguments.size());
  inputs.reserve(arguments.size());
  for (const Id argument : arguments) {
    known.push_back(values.lazy(argument));
    inputs.push_back(dependence(argument));
  }
  return Frame(analysis, callee, std::move(known)).run(inputs);
}

}  // namespace dodiff::sparsity
