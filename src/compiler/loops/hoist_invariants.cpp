#include <algorithm>

#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"

namespace dodiff::compiler {
namespace {

bool cannot_fail(const GraphData& graph, const NodeData& node) {
  const bool is_real = is_floating(graph.type(node.first_output).dtype);
  return node.op->view || node.is(builtin::matmul) || (node.op->has(Trait::infallible) && is_real);
}

std::optional<Closure> hoist_invariants_from(const RepeatedBody& loop) {
  const SubgraphData& body = Access::data(loop.subgraph);
  const GraphData& graph = *body.graph;
  ops::Mask stays = loop.varying();
  Ids hoisted;
  for (const Id id : body.order) {
    const NodeData& node = graph.nodes[id];
    const bool is_movable = std::ranges::none_of(node.inputs, [&](Id input) -> bool { return stays[input]; }) &&
                            is_plain(graph, node) && (loop.is_sure_to_run || cannot_fail(graph, node));
    for (const Id output : node.outputs()) {
      stays[output] = !is_movable;
      // A broadcast is free where it is read, but not across a loop's edge.
      if (is_movable && !node.is(builtin::broadcast_to)) hoisted.push_back(output);
    }
  }
  if (hoisted.empty()) return std::nullopt;
  const Variables values = loop.outside().build(hoisted);
  return loop.rebuilt([&](BodyCopy& copy) {
    copy.bind(hoisted, values);
    return copy.build(body.outputs);
  });
}

}  // namespace

bool hoist_invariants(SubgraphData& function) { return rewrite_bodies(function, hoist_invariants_from); }

}  // namespace dodiff::compiler
