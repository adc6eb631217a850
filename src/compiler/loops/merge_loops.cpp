#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "ops/control/branches.hpp"
#include "ops/control/nested.hpp"

namespace dodiff::compiler {
namespace {

using ops::chained;
using ops::range_of;

// Scans that go through the same sequences from the same carries, or branches on the same predicate. The first member
// runs in place of them all, so the others may read only its operands and constants.
struct NodeGroup {
  std::vector<const NodeData*> members;
  // For scans, the body that does the work of them all. Its outputs are each member's in turn.
  Subgraph body{};
};

// The operands that all members of a group have in common, and the variables in their attributes.
Ids group_key(const NodeData& node) {
  const std::size_t shared = node.is(builtin::scan) ? ops::nested_of(node).front().first_invariant - 1 : 1;
  return chained(chained({node.is(builtin::scan) ? 0U : 1U}, range_of(node.inputs, 0, shared)),
                 ops::rest_of(node.inputs, node.operand_count));
}

bool reads_nothing_more(const GraphData& graph, const NodeData& first, const NodeData& later) {
  return std::ranges::all_of(later.operands(), [&](Id operand) {
    return graph.variables[operand].facts.value.defined() || std::ranges::count(first.operands(), operand) > 0;
  });
}

bool differs_only_in_body(const NodeData& a, const NodeData& b) {
  return a.context().attributes() == ops::with(b.context().attributes(), {{"body", a.context().attribute("body")}});
}

// Adds the scan to the group if it makes the same carries.
bool join_scans(const GraphData& graph, NodeGroup& group, const NodeData& node) {
  const NodeData& first = *group.members.front();
  if (!differs_only_in_body(first, node)) return false;
  const ops::Nested own = ops::nested_of(first).front();
  const ops::Nested other = ops::nested_of(node).front();
  // A constant may be an operand of one loop, and part of the other's body.
  const SubgraphData& body = Access::data(group.body);
  std::vector<Facts> facts;
  facts.reserve(body.inputs.size());
  for (const Id input : body.inputs) {
    const bool is_invariant = facts.size() >= own.first_invariant;
    facts.push_back(is_invariant ? graph.variables[own.operands[facts.size()]].facts
                                 : body.graph->variables[input].facts);
    if (is_invariant && is_floating(facts.back().type.dtype)) facts.back().value = {};
  }
  Rewriter rewriter(body, facts);
  for (const Id id : body.order) rewriter.copy_node(id);
  Variables arguments = rewriter[range_of(body.inputs, 0, own.first_invariant)];
  for (const Id operand : ops::rest_of(other.operands, other.first_invariant)) {
    const auto place = std::ranges::find(own.operands | std::views::drop(own.first_invariant), operand);
    const Tensor& value = graph.variables[operand].facts.value;
    if (place == own.operands.end() && !value.defined()) return false;
    arguments.push_back(place == own.operands.end() ? add_constant(rewriter.target(), value)
                                                    : rewriter[body.inputs[place - own.operands.begin()]]);
  }
  SubgraphData both = rewriter.finish();
  const std::size_t first_added = both.outputs.size();
  const Ids added = ids_in(*both.graph, other.subgraph(rewriter.graph(), arguments));
  both = {both.graph, both.inputs, chained(both.outputs, added)};
  merge(both);
  if (range_of(both.outputs, 0, own.carries) != range_of(both.outputs, first_added, own.carries)) return false;
  group.body = Access::subgraph(std::move(both));
  return true;
}

using MergedResults = std::unordered_map<const NodeData*, Variables>;

// Each adds the group's one node, and notes what stands for each member's results.
void add_merged_scan(const NodeGroup& group, ops::Scan loop, MergedResults& results) {
  const std::size_t carries = loop.carries.size();
  const Ids& all = Access::data(group.body).outputs;
  Ids outputs = range_of(all, 0, carries);
  std::size_t next = 0;
  for (const NodeData* member : group.members) {
    outputs = chained(outputs, range_of(all, next + carries, member->output_count - carries));
    next += member->output_count;
  }
  loop.body = ops::with_outputs(group.body, std::move(outputs));
  const ScanResult merged = loop.add();
  next = 0;
  for (const NodeData* member : group.members) {
    results[member] = chained(merged.carries, range_of(merged.outputs, next, member->output_count - carries));
    next += member->output_count - carries;
  }
}

void add_merged_cond(const NodeGroup& group, Rewriter& rewriter, MergedResults& results) {
  const auto side = [&](std::size_t which) {
    std::vector<std::pair<Subgraph, Variables>> calls;
    calls.reserve(group.members.size());
    for (const NodeData* member : group.members) {
      const ops::Nested branch = ops::nested_of(*member)[which];
      calls.emplace_back(branch.subgraph, rewriter[branch.operands]);
    }
    return trace_subgraph(rewriter.graph(), {}, [&](const Variables& /*none*/) {
      Variables all;
      for (const auto& [branch, operands] : calls) all = chained(std::move(all), branch(rewriter.graph(), operands));
      return all;
    });
  };
  const Closure first = side(0);
  const Variables merged = ops::add_cond(rewriter[group.members.front()->inputs.front()], first, side(1));
  std::size_t next = 0;
  for (const NodeData* member : group.members) {
    results[member] = range_of(merged, next, member->output_count);
    next += member->output_count;
  }
}

// A branch may be wrong for the shapes at hand, and then fails only if it runs. Such a one cannot be built again.
bool can_be_built(const GraphData& graph, const NodeData& node) {
  return std::ranges::all_of(ops::nested_of(node), [&](const ops::Nested& branch) {
    std::vector<Facts> facts;
    facts.reserve(branch.operands.size());
    for (const Id operand : branch.operands) facts.push_back(graph.variables[operand].facts);
    try {
      infer_subgraph(branch.subgraph, facts);
      return true;
    } catch (const Error&) {
      return false;
    }
  });
}

bool join_group(const GraphData& graph, NodeGroup& group, const NodeData& node) {
  const NodeData& first = *group.members.front();
  const bool joins = reads_nothing_more(graph, first, node) &&
                     (node.is(builtin::scan) ? join_scans(graph, group, node)
                                             : can_be_built(graph, first) && can_be_built(graph, node));
  if (joins) group.members.push_back(&node);
  return joins;
}

}  // namespace

bool merge_loops(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  std::map<Ids, std::vector<NodeGroup>> by_operands;
  bool found_any = false;
  for (const Id id : function.order) {
    const NodeData& node = graph->nodes[id];
    if (!node.is_any_of(builtin::scan, builtin::cond)) continue;
    std::vector<NodeGroup>& groups = by_operands[group_key(node)];
    auto recent = groups | std::views::reverse | std::views::take(tuning::kMostTriedGroups);
    if (std::ranges::any_of(recent, [&](NodeGroup& group) { return join_group(*graph, group, node); })) {
      found_any = true;
    } else {
      groups.push_back({.members = {&node}, .body = ops::nested_of(node).front().subgraph});
    }
  }
  if (!found_any) return false;
  MergedResults results;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (!node.is_any_of(builtin::scan, builtin::cond)) return {};
    for (const NodeGroup& group : by_operands[group_key(node)]) {
      if (group.members.size() == 1 || group.members.front() != &node) continue;
      if (node.is(builtin::cond)) {
        add_merged_cond(group, rewriter, results);
      } else {
        add_merged_scan(group, ops::Scan::of({node.context(), rewriter.graph(), operands}), results);
      }
    }
    return results[&node];
  });
}

}  // namespace dodiff::compiler
