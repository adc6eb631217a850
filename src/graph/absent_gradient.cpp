#include "graph/absent_gradient.hpp"

#include <algorithm>

#include "graph/graph_data.hpp"
#include "graph/producers.hpp"

namespace dodiff {
namespace {

// How many products in a row the search follows, each of which may double its work.
constexpr int kMostProducts = 4;

bool is_absent_in(const GraphData& graph, Id gradient, int products_left = kMostProducts);

// Whether result `index` is absent whichever of the node's subgraphs gives it.
bool is_absent_in_subgraphs(const NodeData& node, Id index) {
  return std::ranges::all_of(node.attributes, [&](const Attribute& attribute) {
    const SubgraphData& body = Access::data(attribute.as<Subgraph>());
    return is_absent_in(*body.graph, body.outputs[index]);
  });
}

// Whether a clip's bounds have 0 between them: they are -c and c, or each is a constant on its side of 0.
bool keeps_zero(const GraphData& graph, const NodeData& clip) {
  const NodeData* low = graph.producer(clip.inputs[1]);
  if (low != nullptr && low->is(builtin::negative) && low->inputs[0] == clip.inputs[2]) return true;
  const auto is_on_side = [&](Id bound, double side) {
    const Tensor& value = graph.variables[bound].facts.value;
    return value.defined() &&
           std::ranges::all_of(value.to_vector<double>(), [&](double element) { return side * element >= 0; });
  };
  return is_on_side(clip.inputs[1], -1) && is_on_side(clip.inputs[2], 1);
}

// An absent gradient is zeros behind stop_gradient. Plain zeros do not count: jvp differentiates with respect to such
// zeros, so dropping them would lose a derivative.
bool is_absent_in(const GraphData& graph, Id gradient, int products_left) {
  for (Ids pending{gradient}; !pending.empty();) {
    const Id variable = pending.back();
    pending.pop_back();
    const NodeData* node = graph.producer(variable);
    if (node == nullptr) return false;
    if (node->is(builtin::stop_gradient)) {
      if (!is_full_of_zeros(graph.producer(node->inputs[0]))) return false;
    } else if (node->is(builtin::cond) || node->is(builtin::counted_block)) {
      if (!is_absent_in_subgraphs(*node, variable - node->first_output)) return false;
    } else if (node->is(builtin::multiply)) {
      const auto is_absent_factor = [&](Id factor) { return is_absent_in(graph, factor, products_left - 1); };
      if (products_left == 0 || std::ranges::none_of(node->operands(), is_absent_factor)) return false;
    } else if (node->is(builtin::divide) || (node->is(builtin::clip) && keeps_zero(graph, *node))) {
      pending.push_back(node->inputs[0]);
    } else if (node->is_any_of(builtin::add, builtin::negative, builtin::identity, builtin::cast, builtin::sum_to)) {
      pending.insert(pending.end(), node->operands().begin(), node->operands().end());
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

bool is_absent(const Variable& gradient) { return is_absent_in(Access::graph_of(gradient), gradient.id()); }

}  // namespace dodiff
