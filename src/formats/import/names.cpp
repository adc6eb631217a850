#include "formats/import/names.hpp"

#include "graph/builder.hpp"

namespace dodiff {

std::string free_name(const GraphData& graph, std::string name) {
  while (graph.names.contains(name)) name += '_';
  return name;
}

void take_name(const Variable& variable, const std::string& name) {
  GraphData& graph = Access::graph_of(variable);
  if (const auto holder = graph.names.find(name); holder != graph.names.end() && holder->second != variable.id()) {
    set_name(graph, holder->second, free_name(graph, name));
  }
  set_name(graph, variable.id(), name);
}

}  // namespace dodiff
