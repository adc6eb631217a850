#include "transforms/rule_scope.hpp"

#include "base/message.hpp"

namespace dodiff {
namespace {

// Enough for a decomposition or two at every level of the deepest subgraph.
constexpr int kMaxRuleDepth = 3 * kMaxNesting;

int& rule_depth() {
  thread_local int depth = 0;
  return depth;
}

Id origin_for(Place node, RuleScope::Kind kind) {
  const GraphData& target = node.graph->innermost();
  if (&target != node.graph) return target.origin;
  const Id origin = target.nodes[node.id].origin;
  return origin == kNoId && kind == RuleScope::Kind::derivative ? node.id : origin;
}

}  // namespace

RuleScope::RuleScope(Place node, Kind kind)
    : origin_(node.graph->innermost(), node.graph->nodes[node.id].location, origin_for(node, kind)) {
  if (rule_depth() == kMaxRuleDepth) fail("its rules or decomposition lead back to it without end");
  GraphData& target = node.graph->innermost();
  if (target.anonymous) target.label = node.graph->variables[node.graph->nodes[node.id].first_output].name;
  ++rule_depth();
}

RuleScope::~RuleScope() { --rule_depth(); }

}  // namespace dodiff
