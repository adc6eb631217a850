#include "formats/import/names.hpp"

#include "graph/builder.hpp"
#include "graph/name_index.hpp"

namespace dodiff {

std::string free_name(const GraphData& graph, std::string name) {
  while (has_variable(graph, name)) name += '_';
  return name;
}

void take_name(const Variable& variable, const std::string& name) {
  GraphData& graph = Access::graph_of(variable);
  if (const Id holder = find_variable(graph, name); holder != kNoId && holder != variable.id()) {
    set_name(graph, holder, free_name(graph, name));
  }
  set_name(graph, variable.id(), name);
}

}  // namespace dodiff
