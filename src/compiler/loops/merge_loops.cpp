#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"

namespace dodiff::compiler {
namespace {

using ops::range_of;

// Scans that read the same operands in the same way, and the body that does the work of them all: its outputs are
// each member's in turn.
struct LoopGroup {
  std::vector<const NodeData*> members;
  Subgraph body;
};

const Subgraph& loop_body(const NodeData& node) { return node.context().attribute<Subgraph>("body"); }

std::size_t carries_of(const NodeData& node) {
  return static_cast<std::size_t>(node.context().attribute<std::int64_t>("carries"));
}

bool differs_only_in_body(const NodeData& a, const NodeData& b) {
  return a.context().attributes() == ops::with(b.context().attributes(), {{"body", loop_body(a)}});
}

// Adds the node to the group if it makes the same carries.
bool join_group(LoopGroup& group, const NodeData& node) {
  if (!differs_only_in_body(*group.members.front(), node)) return false;
  Rewriter rewriter(Access::data(group.body));
  for (const Id id : Access::data(group.body).order) rewriter.copy_node(id);
  SubgraphData both = rewriter.finish();
  const Ids added = ids_in(*both.graph, loop_body(node)(rewriter.graph(), Access::variables(*both.graph, both.inputs)));
  const std::size_t first_added = both.outputs.size();
  both = {both.graph, both.inputs, ops::chained(both.outputs, added)};
  merge(both);
  if (range_of(both.outputs, 0, carries_of(node)) != range_of(both.outputs, first_added, carries_of(node)))
    return false;
  group.members.push_back(&node);
  group.body = Access::subgraph(std::move(both));
  return true;
}

// Adds the group's one node, and notes what stands for each member's results.
void add_merged(const LoopGroup& group, ops::Scan loop, std::unordered_map<const NodeData*, Variables>& results) {
  const std::size_t carries = loop.carries.size();
  const Ids& all = Access::data(group.body).outputs;
  Ids outputs = range_of(all, 0, carries);
  std::size_t next = 0;
  for (const NodeData* member : group.members) {
    outputs = ops::chained(outputs, range_of(all, next + carries, member->output_count - carries));
    next += member->output_count;
  }
  loop.body = ops::with_outputs(group.body, std::move(outputs));
  const ScanResult merged = loop.add();
  next = 0;
  for (const NodeData* member : group.members) {
    results[member] = ops::chained(merged.carries, range_of(merged.outputs, next, member->output_count - carries));
    next += member->output_count - carries;
  }
}

}  // namespace

bool merge_loops(SubgraphData& function) {
  std::map<Ids, std::vector<LoopGroup>> by_operands;
  bool found_any = false;
  for (const Id id : function.order) {
    const NodeData& node = function.graph->nodes[id];
    if (!node.is(builtin::scan)) continue;
    std::vector<LoopGroup>& groups = by_operands[node.inputs];
    if (std::ranges::any_of(groups, [&](LoopGroup& group) { return join_group(group, node); })) {
      found_any = true;
    } else {
      groups.push_back({.members = {&node}, .body = loop_body(node)});
    }
  }
  if (!found_any) return false;
  std::unordered_map<const NodeData*, Variables> results;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (!node.is(builtin::scan)) return {};
    for (const LoopGroup& group : by_operands[node.inputs]) {
      if (group.members.size() == 1 || group.members.front() != &node) continue;
      add_merged(group, ops::Scan::of({node.context(), rewriter.graph(), operands}), results);
    }
    return results[&node];
  });
}

}  // namespace dodiff::compiler
