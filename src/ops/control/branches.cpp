#include "ops/control/branches.hpp"

#include "ops/control/subgraph_rules.hpp"

namespace dodiff::ops {

Closure trace_branch(const Graph& graph, const std::function<Variables()>& branch) {
  return trace_subgraph(graph, {}, [&](const Variables& /*none*/) { return branch(); });
}

Variables add_cond(const Variable& predicate, const Closure& first, const Closure& second) {
  return add_node(predicate.graph(), "cond", chained(chained({predicate}, first.captures), second.captures),
                  {{"then", first.subgraph}, {"else", second.subgraph}});
}

Variables add_cond(const Variable& predicate, const std::function<Variables()>& first,
                   const std::function<Variables()>& second) {
  const Closure taken = trace_branch(predicate.graph(), first);
  return add_cond(predicate, taken, trace_branch(predicate.graph(), second));
}

}  // namespace dodiff::ops
