#include <algorithm>

#include "base/message.hpp"
#include "compiler/node_memo.hpp"
#include "compiler/passes/convolutions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/symbolic.hpp"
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
  const TypicalView view(graph, node);
  try {
    const Route route = route_of(view.context(), view.outputs());
    return route == Route::nothing || is_expanded(route) ? route : Route::kernel;
  } catch (const Error&) {
    rethrow_within(describe_node(graph, node));
  }
}

// Follows the results of ops that check indices, as long as those results are indices too or are empty. An empty result
// that comes from one is not a plain constant, as that would remove the check from the plan.
class PendingChecks {
 public:
  explicit PendingChecks(const GraphData& graph) : graph_(graph), marks_(graph.variables.size()) {}

  void visit(const NodeData& node) {
    const auto may_carry = [&](Id output) {
      const TensorType& type = graph_.type(output);
      return !is_floating(type.dtype) || (type.shape.is_static() && type.shape.element_count() == 0);
    };
    if (std::ranges::none_of(node.outputs(), may_carry) || waits_for_data(graph_, node)) return;
    if (inputs_of(node).empty() && !has_indices_to_check(NodeView(graph_, node).context())) return;
    for (const Id output : node.outputs()) marks_[output] = may_carry(output);
  }

  // The node's inputs that come from a check.
  Ids inputs_of(const NodeData& node) const {
    Ids inputs = node.inputs;
    std::erase_if(inputs, [&](Id input) { return !marks_[input]; });
    return inputs;
  }

  // Whether an earlier round has made the node to keep such inputs in the plan.
  bool are_kept_by(const NodeData& node) const {
    return node.is(builtin::after) && graph_.producer(node.inputs.front()) == nullptr && !inputs_of(node).empty();
  }

 private:
  const GraphData& graph_;
  std::vector<bool> marks_;  // by variable
};

}  // namespace

bool lower(SubgraphData& function) {
  for (int round = 0;; ++round) {
    const std::shared_ptr<const GraphData> graph = function.graph;
    std::vector<Route> routes(graph->variables.size(), Route::kernel);  // by first output
    const NodeData* unfinished = nullptr;
    bool convolves = false;
    PendingChecks checks(*graph);
    NodeMemo<Route> known_routes;
    for (const Id id : function.order) {
      const NodeData& node = graph->nodes[id];
      checks.visit(node);
      convolves = convolves || node.is(builtin::conv) || node.is(builtin::conv_transpose);
      routes[node.first_output] = checks.are_kept_by(node)
                                      ? Route::kernel
                                      : known_routes(*graph, node, [&] { return route_to_take(*graph, node); });
      if (routes[node.first_output] != Route::kernel) unfinished = &node;
    }
    if (unfinished == nullptr) return round > 0;
    if (round == kMostRounds) fail("{}: its decomposition never ends", describe_node(*graph, *unfinished));

    rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
      const Route route = routes[node.first_output];
      if (route == Route::kernel) return {};
      const NodeView view(*graph, node);
      if (is_expanded(route)) {
        if (Variables kernels = lower_batch_norm(*graph, node, operands, convolves); !kernels.empty()) return kernels;
        const std::vector<Attribute> attributes = spelled_attributes(rewriter.target(), node);
        return expand(route, {{*node.op, attributes}, rewriter.graph(), operands}, view.outputs());
      }
      Variables empty;
      for (const TensorType& type : view.outputs()) {
        Variables inputs = rewriter[checks.inputs_of(node)];
        inputs.insert(inputs.begin(), add_constant(rewriter.target(), Tensor::empty(type.dtype, type.shape.sizes())));
        empty.push_back(inputs.size() == 1 ? inputs.front() : apply_op(builtin::after.name(), inputs));
      }
      return empty;
    });
    function = specialize(function);
  }
}

}  // namespace dodiff::compiler
