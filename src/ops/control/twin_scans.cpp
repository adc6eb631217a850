#include "ops/control/twin_scans.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "graph/equivalence.hpp"
#include "ops/control/nested.hpp"
#include "ops/control/saved_rows.hpp"

namespace dodiff::ops {
namespace {

// Whether two inputs or constants of the bodies hold the same value, given that the carries do.
bool are_same_leaves(const Nested& a, Id x, const Nested& b, Id y) {
  const auto place_of = [](const Nested& loop, Id leaf) {
    return static_cast<std::size_t>(std::ranges::find(loop.data().inputs, leaf) - loop.data().inputs.begin());
  };
  const std::size_t i = place_of(a, x);
  const std::size_t j = place_of(b, y);
  if (i < a.first_invariant || j < b.first_invariant) return i == j;
  if (i < a.operands.size() && j < b.operands.size()) return a.operands[i] == b.operands[j];
  const Tensor& first = a.data().graph->variables[x].facts.value;
  const Tensor& second = b.data().graph->variables[y].facts.value;
  return first.defined() && second.defined() && identical(first, second);
}

bool compute_same_carries(const Nested& a, const Nested& b) {
  std::vector<std::pair<Id, Id>> pending;
  pending.reserve(a.carries);
  for (std::size_t i = 0; i < a.carries; ++i) pending.emplace_back(a.data().outputs[i], b.data().outputs[i]);
  std::set<std::pair<Id, Id>> seen;
  while (!pending.empty()) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (!seen.emplace(x, y).second) continue;
    const NodeData* p = a.data().graph->producer(x);
    const NodeData* q = b.data().graph->producer(y);
    if (p == nullptr || q == nullptr) {
      if (p != q || !are_same_leaves(a, x, b, y)) return false;
      continue;
    }
    if (p->op != q->op || x - p->first_output != y - q->first_output || p->inputs.size() != q->inputs.size() ||
        !std::ranges::equal(p->attributes, q->attributes, same_attribute)) {
      return false;
    }
    for (std::size_t i = 0; i < p->inputs.size(); ++i) pending.emplace_back(p->inputs[i], q->inputs[i]);
  }
  return true;
}

bool is_twin(const NodeData& first, const NodeData& later) {
  const auto is_read_by_first = [&](Id input) { return std::ranges::count(first.inputs, input) > 0; };
  const auto agrees = [&](std::string_view name) {
    return same_attribute(first.context().attribute(name), later.context().attribute(name));
  };
  return agrees("carries") && agrees("reverse") && agrees("length") &&
         rest_of(first.inputs, first.operand_count) == rest_of(later.inputs, later.operand_count) &&
         std::ranges::all_of(later.inputs, is_read_by_first) &&
         compute_same_carries(nested_of(first).front(), nested_of(later).front());
}

}  // namespace

std::unordered_map<Id, Id> find_twin_scans(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  // The first scan on each list of carries and sequences.
  std::map<Ids, Id> firsts;
  std::unordered_map<Id, Id> twins;
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    if (!node.is(builtin::scan)) continue;
    const Nested loop = nested_of(node).front();
    const auto is_table = [&](Id carry) { return may_be_table(graph.type(carry).shape); };
    if (std::ranges::none_of(node.operands().first(loop.carries), is_table)) continue;
    const auto [first, is_new] = firsts.emplace(range_of(loop.operands, 0, loop.first_invariant), id);
    if (!is_new && !twins.contains(first->second) && is_twin(graph.nodes[first->second], node))
      twins.emplace(first->second, id);
  }
  return twins;
}

}  // namespace dodiff::ops
