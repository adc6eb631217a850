#include "compiler/passes/regions.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

namespace dodiff::compiler {
namespace {

// For each node, its region's number or kNoId.
Ids region_numbers(const GraphData& graph, std::span<const Ids> regions) {
  Ids numbers(graph.nodes.size(), kNoId);
  for (Id region = 0; region < regions.size(); ++region) {
    for (const Id node : regions[region]) numbers[node] = region;
  }
  return numbers;
}

}  // namespace

// A node's level counts the changes of kind on the way to it, so the nodes of one kind and level form a region.
std::vector<Ids> group_by_kind(const SubgraphData& function, const Ids& kinds) {
  const GraphData& graph = *function.graph;
  const auto for_each_writer = [&](Id node, const auto& visit) {
    for (const Id input : graph.nodes[node].inputs) {
      if (const Id writer = graph.variables[input].node; writer != kNoId)
        visit(writer, Id{kinds[writer] != kinds[node]});
    }
  };
  Ids levels(graph.nodes.size());
  for (const Id node : function.order)
    for_each_writer(node, [&](Id writer, Id step) { levels[node] = std::max(levels[node], levels[writer] + step); });

  // A node then moves on to the earliest region that reads it, unless some other reader needs it before that.
  Ids latest(graph.nodes.size(), kNoId);
  Ids first_alike(graph.nodes.size(), kNoId);
  for (const Id node : std::views::reverse(function.order)) {
    if (kinds[node] != kNoId && first_alike[node] != kNoId && first_alike[node] == latest[node])
      levels[node] = latest[node];
    for_each_writer(node, [&](Id writer, Id step) {
      latest[writer] = std::min(latest[writer], levels[node] - step);
      if (step == 0) first_alike[writer] = std::min(first_alike[writer], levels[node]);
    });
  }

  std::map<std::pair<Id, Id>, std::size_t> numbers;
  std::vector<Ids> regions;
  for (const Id node : function.order) {
    if (kinds[node] == kNoId) continue;
    const auto [entry, is_new] = numbers.try_emplace({levels[node], kinds[node]}, regions.size());
    if (is_new) regions.emplace_back();
    regions[entry->second].push_back(node);
  }
  return regions;
}

std::vector<RegionEdge> edges_of(const SubgraphData& function, std::span<const Ids> regions) {
  const GraphData& graph = *function.graph;
  const Ids numbers = region_numbers(graph, regions);
  const auto home_of = [&](Id variable) {
    return graph.variables[variable].node == kNoId ? kNoId : numbers[graph.variables[variable].node];
  };
  std::vector<bool> leaves(graph.variables.size());
  for (const Id output : function.outputs) leaves[output] = true;
  for (const Id node : function.order) {
    for (const Id input : graph.nodes[node].inputs) leaves[input] = leaves[input] || home_of(input) != numbers[node];
  }
  std::vector<RegionEdge> edges(regions.size());
  Ids listed_by(graph.variables.size(), kNoId);
  for (Id region = 0; region < regions.size(); ++region) {
    for (const Id node : regions[region]) {
      for (const Id input : graph.nodes[node].inputs) {
        if (home_of(input) == region || graph.variables[input].facts.value.defined()) continue;
        if (std::exchange(listed_by[input], region) != region) edges[region].inputs.push_back(input);
      }
      std::ranges::copy_if(graph.nodes[node].outputs(), std::back_inserter(edges[region].outputs),
                           [&](Id output) { return leaves[output]; });
    }
  }
  return edges;
}

void replace_regions(SubgraphData& function, std::span<const Ids> regions,
                     const std::function<void(Rewriter&, std::size_t)>& add) {
  const GraphData& graph = *function.graph;
  const Ids numbers = region_numbers(graph, regions);
  // A unit is a node, or a region by its last node.
  const auto unit_of = [&](Id node) { return numbers[node] == kNoId ? node : regions[numbers[node]].back(); };
  Rewriter rewriter(function);
  std::vector<bool> is_done(graph.nodes.size());
  std::unordered_map<Id, Ids> waiting_for;
  Ids missing(graph.nodes.size());
  for (const Id unit : function.order) {
    if (unit_of(unit) != unit) continue;
    for (const Id node : numbers[unit] == kNoId ? std::span(&unit, 1) : std::span(regions[numbers[unit]])) {
      for (const Id input : graph.nodes[node].inputs) {
        const Id writer = graph.variables[input].node;
        if (writer == kNoId || unit_of(writer) == unit || is_done[unit_of(writer)]) continue;
        waiting_for[unit_of(writer)].push_back(unit);
        ++missing[unit];
      }
    }
    for (std::set<Id> ready = missing[unit] == 0 ? std::set{unit} : std::set<Id>{}; !ready.empty();) {
      const Id next = ready.extract(ready.begin()).value();
      if (numbers[next] == kNoId) {
        rewriter.copy_node(next);
      } else {
        rewriter.begin(graph.nodes[next]);
        add(rewriter, numbers[next]);
      }
      is_done[next] = true;
      const auto waiting = waiting_for.extract(next);
      for (const Id reader : waiting.empty() ? Ids() : waiting.mapped()) {
        if (--missing[reader] == 0) ready.insert(reader);
      }
    }
  }
  function = rewriter.finish();
}

}  // namespace dodiff::compiler
