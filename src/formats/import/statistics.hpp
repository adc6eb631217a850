#pragma once

#include <string>

#include "formats/import/names.hpp"
#include "graph/builder.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff {

// Adds the state that holds a running statistic of a batch norm that was exported in training mode. It is at least
// float32, and belongs to the model's own graph, also if the layer is inside a subgraph.
inline Variable add_running_statistic(const Graph& graph, const std::string& name, const Tensor& value) {
  GraphData& root = Access::data(graph).outermost();
  return add_stored(root, VariableKind::state, ops::widened(value), free_name(root, name));
}

}  // namespace dodiff
