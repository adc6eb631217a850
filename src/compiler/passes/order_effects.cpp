#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "graph/builder.hpp"
#include "graph/nested_nodes.hpp"

namespace dodiff::compiler {

bool order_effects(SubgraphData& function) {
  const auto acts = [&](Id node) { return has_effect(function.graph->nodes[node]); };
  if (std::ranges::count_if(function.order, acts) < 2) return false;
  Variable previous;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, Variables operands) -> Variables {
    if (!has_effect(node)) return {};
    if (previous.defined() && !operands.empty()) {
      // A shape rule may need a constant's value, so any other operand is the better one to hold back.
      const auto is_computed = [](const Variable& operand) { return !Access::data(operand).facts.value.defined(); };
      const auto found = std::ranges::find_if(operands, is_computed);
      Variable& delayed = found == operands.end() ? operands.front() : *found;
      delayed = apply_op(builtin::after.name(), {delayed, previous});
    }
    Variables results = build_outputs(rewriter.target(), *node.op, operands, rewriter.attributes(node));
    previous = results.front();
    return results;
  });
}

}  // namespace dodiff::compiler
