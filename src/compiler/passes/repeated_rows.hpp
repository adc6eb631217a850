#pragma once

#include "compiler/passes/rewriter.hpp"

// What the passes share that are about large gathers and scatters in which each row is picked several times, as on the
// edges of a graph network.
namespace dodiff::compiler {

// The number of elements behind the first axis, or 0 if that is symbolic.
std::int64_t row_width(const Shape& shape);

// Whether the node is such a gather or scatter_add, along the first axis of a float32 or float64 tensor.
bool repeats_rows(const GraphData& graph, const NodeData& node);
// Whether it is such a gather that computes the variable.
bool is_repeated_rows(const Variable& variable);

// A vector of indices, grouped by the row that each picks.
struct Groups {
  // The numbers of the indices, stably sorted by their rows.
  Variable order;
  // Where each row's group starts in `order`, and then where the last one ends.
  Variable starts;
  // A column that says for each row whether any index picks it.
  Variable is_picked;
};
// Merging leaves one such node for all the scatters that have the same indices.
Groups group_indices(const Variable& indices, Dim rows);

}  // namespace dodiff::compiler
