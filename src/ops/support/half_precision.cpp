#include "ops/support/half_precision.hpp"

#include "dodiff/ops/logic.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::ops {

Variable widened(const Variable& x) { return cast(x, computing_type(x.dtype())); }

Variables widened(Variables all) {
  for (Variable& x : all) x = widened(x);
  return all;
}

Tensor widened(const Tensor& x) { return is_half(x.dtype()) ? x.cast(float32) : x; }

std::optional<DType> half_type(const Variables& all) {
  std::optional<DType> found;
  for (const Variable& x : all) {
    if (!is_floating(x.dtype())) continue;
    if (!is_half(x.dtype()) || found.value_or(x.dtype()) != x.dtype()) return std::nullopt;
    found = x.dtype();
  }
  return found;
}

Variable unrounded(const Variable& gradient) {
  if (!is_half(gradient.dtype())) return gradient;
  GraphData& graph = Access::graph_of(gradient);
  const NodeData* node = graph.producer(gradient.id());
  const bool was_rounded =
      node != nullptr && node->is(builtin::cast) && graph.type(node->inputs.front()).dtype == float32;
  return was_rounded ? Access::variable(graph, node->inputs.front()) : widened(gradient);
}

}  // namespace dodiff::ops
