#include <algorithm>

#include "base/size_symbols.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"

namespace dodiff::compiler {
namespace {

// The body for these shapes and constants, tidy enough for the other passes to see what it reads and does.
Subgraph specialized(const Subgraph& body, const Variables& carries, const Variables& sequences,
                     const Variables& invariants) {
  std::vector<Facts> inputs{{.type = ops::index_type()}};
  for (const Variable& carry : carries) inputs.push_back({.type = carry.type()});
  for (const Variable& sequence : sequences) {
    inputs.push_back({.type = {.dtype = sequence.dtype(), .shape = ops::rest_of(sequence.shape().dims(), 1)}});
  }
  for (const Variable& invariant : invariants) inputs.push_back(Access::data(invariant).facts);
  SubgraphData function = specialize(Access::data(body), inputs);
  lower(function);
  const auto is_told = [&](Id node) {
    const GraphData& graph = *function.graph;
    return !waits_for_data(graph, graph.nodes[node]) &&
           std::ranges::all_of(graph.nodes[node].outputs(),
                               [&](Id output) { return is_plannable(graph.type(output).shape); });
  };
  if (std::ranges::all_of(function.order, is_told)) {
    simplify(function);
    merge(function);
    merge_loops(function);
    specialize_loops(function);
    prune_loops(function);
    // What an inner loop hoists may be invariant in this one too.
    hoist_invariants(function);
  }
  return Access::subgraph(std::move(function));
}

}  // namespace

bool specialize_loops(SubgraphData& function) {
  if (!uses_op(function, builtin::scan) && !uses_op(function, builtin::while_loop)) return false;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (node.is(builtin::scan)) {
      ops::Scan loop = ops::Scan::of({node.context(), rewriter.graph(), operands});
      if (steps_of(loop) == 0) return {};
      loop.body = specialized(loop.body, loop.carries, loop.sequences, loop.invariants);
      return ops::all_of(loop.add());
    }
    if (!node.is(builtin::while_loop)) return {};
    ops::While loop = ops::While::of({node.context(), rewriter.graph(), operands});
    loop.condition = specialized(loop.condition, loop.carries, {}, loop.condition_invariants);
    loop.body = specialized(loop.body, loop.carries, {}, loop.body_invariants);
    return loop.add();
  });
}

}  // namespace dodiff::compiler
