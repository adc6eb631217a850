#include "compiler/passes/overwritten.hpp"

#include <algorithm>
#include <ranges>

namespace dodiff::compiler {
namespace {

bool writes_at_indices(const NodeData& node) {
  return node.op->has(Trait::in_place) && node.op->has(Trait::checks_indices);
}

// The operand of which an output is a new version, or kNoId.
Id earlier_version(const NodeData& node, std::size_t output) {
  std::size_t versions = writes_at_indices(node) || node.is(builtin::reshape) ? 1 : 0;
  if (node.is(builtin::scan)) versions = static_cast<std::size_t>(node.context().attribute<std::int64_t>("carries"));
  if (node.is(builtin::while_loop)) versions = node.output_count - 1;
  return output < versions ? node.inputs[output] : kNoId;
}

}  // namespace

std::vector<bool> find_overwritten(const SubgraphData& function) {
  std::vector<bool> marks(function.graph->variables.size());
  for (const Id id : std::views::reverse(function.order)) {
    const NodeData& node = function.graph->nodes[id];
    if (node.op->view ? marks[node.first_output] : writes_at_indices(node)) marks[node.inputs.front()] = true;
    if (!node.has_subgraph()) continue;
    for (const Id input : node.operands()) {
      const auto is_alike = [&](Id output) { return function.graph->type(output) == function.graph->type(input); };
      marks[input] = marks[input] || std::ranges::any_of(node.outputs(), is_alike);
    }
  }
  return marks;
}

Overwrites find_overwritten_inputs(const SubgraphData& function) {
  Overwrites pairs;
  for (std::size_t output = 0; output < function.outputs.size(); ++output) {
    Id variable = function.outputs[output];
    while (variable != kNoId && function.graph->producer(variable) != nullptr) {
      const NodeData& node = *function.graph->producer(variable);
      variable = earlier_version(node, variable - node.first_output);
    }
    const auto input = static_cast<std::size_t>(std::ranges::find(function.inputs, variable) - function.inputs.begin());
    if (input < function.inputs.size()) pairs.push_back({.output = output, .input = input});
  }
  return pairs;
}

}  // namespace dodiff::compiler
