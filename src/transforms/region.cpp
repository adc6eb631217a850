#include "transforms/region.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "graph/builder.hpp"

namespace dodiff {
namespace {

int depth_of(const GraphData* graph) {
  int depth = 0;
  for (; graph->parent; graph = graph->parent.get()) ++depth;
  return depth;
}

// An enclosing graph comes before the graphs that it holds open.
bool is_older(Place a, Place b) { return a.graph == b.graph ? a.id < b.id : depth_of(a.graph) < depth_of(b.graph); }

}  // namespace

Place next_place(GraphData& graph) {
  GraphData& target = graph.innermost();
  return {.graph = &target, .id = static_cast<Id>(target.variables.size())};
}

void require_readable(GraphData& graph, const Variables& variables) {
  for (const Variable& variable : variables) {
    GraphData& home = Access::graph_of(variable);
    if (home.closed) fail("{} was made inside a branch, loop or other lambda, and is used after it", variable);
    if (&home.innermost() != &graph.innermost()) fail("{} belongs to another graph", variable);
  }
}

Region::Region(const Variables& results, const Variables& sources, const RegionOptions& options)
    : derivatives_only_(options.derivatives_only), since_(options.since) {
  if (sources.empty()) return;
  Place oldest = home_of(sources.front());
  for (const Variable& source : sources) {
    const Place home = home_of(source);
    if (!derivatives_only_ || is_floating(source.dtype())) add_slot(home);
    if (is_older(home, oldest)) oldest = home;
  }
  source_count_ = slot_count_;
  // Nothing older than every source depends on one, unless an edit has made it so.
  if (oldest.graph->reordered) oldest.id = 0;
  search(results, since_.value_or(oldest));
  if (std::ranges::none_of(nodes_, [](Place node) { return node.graph->reordered; })) {
    if (!std::ranges::is_sorted(nodes_, is_older)) std::ranges::sort(nodes_, is_older);
  }
}

Region::Marks& Region::marks_of(const GraphData* graph) {
  const auto found = std::ranges::find(marks_, graph, &Marks::graph);
  return found != marks_.end() ? *found : marks_.emplace_back(Marks{.graph = graph});
}

void Region::add_slot(Place variable) {
  IdTable& slots = marks_of(variable.graph).slots;
  if (!slots.contains(variable.id)) slots.set(variable.id, slot_count_++);
}

std::optional<std::size_t> Region::slot(Place variable) const {
  const Place home = home_of(variable);
  const auto marks = std::ranges::find(marks_, home.graph, &Marks::graph);
  const Id found = marks == marks_.end() ? kNoId : marks->slots[home.id];
  return found == kNoId ? std::nullopt : std::optional<std::size_t>(found);
}

std::optional<std::size_t> Region::slot(const Variable& variable) const { return slot(home_of(variable)); }

bool Region::may_pass(Place variable) const {
  const bool is_result = variable.graph->variables[variable.id].node != kNoId;
  return !is_source(variable) && !(since_ && is_result && is_older(variable, *since_));
}

bool Region::is_source(Place variable) const { return slot(variable).value_or(source_count_) < source_count_; }

void Region::search(const Variables& results, Place floor) {
  struct Visit {
    Place node;
    std::span<const Id> inputs_left;
  };
  std::vector<Visit> path;
  const auto enter = [&](Place variable) {
    const VariableData& data = variable.graph->variables[variable.id];
    if (data.node == kNoId || is_older(variable, floor)) return;
    if ((derivatives_only_ && !is_floating(data.facts.type.dtype)) || (since_ && is_source(variable))) return;
    const Place node{.graph = variable.graph, .id = data.node};
    IdTable& seen = marks_of(node.graph).seen;
    if (seen.contains(node.id)) return;
    seen.set(node.id, 0);
    path.push_back({.node = node, .inputs_left = followed_inputs(node.graph->nodes[node.id])});
  };
  for (const Variable& result : results) {
    enter(home_of(result));
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.inputs_left.empty()) {
        add_if_dependent(visit.node);
        path.pop_back();
      } else {
        const Id input = visit.inputs_left.front();
        visit.inputs_left = visit.inputs_left.subspan(1);
        enter(home_of({.graph = visit.node.graph, .id = input}));
      }
    }
  }
}

std::span<const Id> Region::followed_inputs(const NodeData& node) const {
  if (!derivatives_only_) return node.inputs;
  return node.op->has(Trait::not_differentiable) ? std::span<const Id>() : node.operands();
}

void Region::add_if_dependent(Place node) {
  const NodeData& data = node.graph->nodes[node.id];
  const auto depends = [&](Id input) { return slot({.graph = node.graph, .id = input}).has_value(); };
  if (std::ranges::none_of(followed_inputs(data), depends)) return;
  nodes_.push_back(node);
  for (const Id output : data.outputs()) {
    if (derivatives_only_ && !is_floating(node.graph->type(output).dtype)) continue;
    add_slot({.graph = node.graph, .id = output});
  }
}

}  // namespace dodiff
