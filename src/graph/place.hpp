#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "graph/graph_data.hpp"

namespace dodiff {

// A variable or a node, in one of the graphs that are open while lambdas are traced.
struct Place {
  GraphData* graph;
  Id id;
  bool operator==(const Place&) const = default;
};

struct PlaceHash {
  std::size_t operator()(const Place& place) const noexcept { return std::hash<void*>()(place.graph) + place.id; }
};

// The variable for which a capture stands.
inline Place home_of(Place variable) {
  while (variable.graph->parent && variable.graph->variables[variable.id].captured) {
    const auto& captures = variable.graph->captures;
    const auto found = std::ranges::lower_bound(captures, variable.id, {}, &std::pair<Id, Id>::second);
    if (found == captures.end() || found->second != variable.id) break;
    variable = {.graph = variable.graph->parent.get(), .id = found->first};
  }
  return variable;
}

inline Place home_of(const Variable& variable) {
  return home_of(Place{.graph = &Access::graph_of(variable), .id = variable.id()});
}

}  // namespace dodiff
