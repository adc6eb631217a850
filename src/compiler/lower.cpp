#include <algorithm>

#include "base/message.hpp"
#include "compiler/passes.hpp"
#include "compiler/rewriter.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "interpreter/binding.hpp"

namespace dodiff::compiler {
namespace {

// Each round expands one level, so this bounds how deeply decompositions and inlined blocks may nest.
constexpr int kMostRounds = 2 * kMaxNesting;

// Route::kernel stands for every route that leaves the node as it is.
Route route_to_take(const GraphData& graph, const NodeData& node) {
  if (waits_for_data(graph, node)) return Route::kernel;
  const NodeView view(graph, node);
  try {
    const Route route = route_of(view.context(), view.outputs());
    return route == Route::nothing || is_expanded(route) ? route : Route::kernel;
  } catch (const Error&) {
    rethrow_within(describe_node(graph, node));
  }
}

}  // namespace

bool lower(SubgraphData& function) {
  for (int round = 0;; ++round) {
    const std::shared_ptr<const GraphData> graph = function.graph;
    std::vector<Route> routes(graph->variables.size(), Route::kernel);  // by first output
    const NodeData* unfinished = nullptr;
    for (const Id id : function.order) {
      const NodeData& node = graph->nodes[id];
      routes[node.first_output] = route_to_take(*graph, node);
      if (routes[node.first_output] != Route::kernel) unfinished = &node;
    }
    if (unfinished == nullptr) return round > 0;
    if (round == kMostRounds) fail("{}: its decomposition never ends", describe_node(*graph, *unfinished));

    rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
      const Route route = routes[node.first_output];
      if (route == Route::kernel) return {};
      const NodeView view(*graph, node);
      if (is_expanded(route)) return expand(route, {node.context(), rewriter.graph(), operands}, view.outputs());
      Variables empty;
      for (const TensorType& type : view.outputs()) {
        empty.push_back(add_constant(rewriter.target(), Tensor::empty(type.dtype, type.shape.sizes())));
      }
      return empty;
    });
    function = specialize(function);
  }
}

}  // namespace dodiff::compiler
