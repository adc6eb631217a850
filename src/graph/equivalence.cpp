#include "graph/equivalence.hpp"

#include <algorithm>

#include "graph/graph_data.hpp"

namespace dodiff {
namespace {

// Whether both are made of the same nodes in the same order, as two copies that were read from a file are.
bool same_function(const SubgraphData& a, const SubgraphData& b) {
  Ids twins(a.graph->variables.size(), kNoId);
  const auto define = [&](Id x, Id y) {
    twins[x] = y;
    return a.graph->type(x) == b.graph->type(y);
  };
  const auto same = [&](Id x, Id y) {
    if (twins[x] != kNoId) return twins[x] == y;
    const Tensor& value = a.graph->variables[x].facts.value;
    const Tensor& other = b.graph->variables[y].facts.value;
    return value.defined() && other.defined() && identical(value, other);
  };
  const auto same_node = [&](Id first, Id second) {
    const NodeData& x = a.graph->nodes[first];
    const NodeData& y = b.graph->nodes[second];
    return x.op == y.op && std::ranges::equal(x.inputs, y.inputs, same) &&
           std::ranges::equal(x.attributes, y.attributes, same_attribute) &&
           std::ranges::equal(x.outputs(), y.outputs(), define);
  };
  return std::ranges::equal(a.inputs, b.inputs, define) && std::ranges::equal(a.order, b.order, same_node) &&
         std::ranges::equal(a.outputs, b.outputs, same);
}

}  // namespace

bool same_attribute(const Attribute& a, const Attribute& b) {
  if (a == b) return true;
  return a.kind() == AttributeKind::subgraph && b.kind() == AttributeKind::subgraph &&
         same_function(Access::data(a.as<Subgraph>()), Access::data(b.as<Subgraph>()));
}

}  // namespace dodiff
