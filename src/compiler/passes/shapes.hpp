#pragma once

#include <optional>

#include "graph/graph_data.hpp"

// Rearranging variables of plannable shape with as few nodes as will do.
namespace dodiff::compiler {

Variable reshaped(const Variable& x, const Shape& shape);
Variable transposed(const Variable& x, const Sizes& axes);

// Whether a transposition moves only axes of size 1, and so no element.
bool keeps_order(const Shape& shape, const Sizes& axes);
// A transpose node's axes, each counted from the front.
Sizes transposed_axes(const NodeData& node, int rank);
// The same for a reduction's.
Sizes reduced_axes(const NodeData& node, int rank);

// Where a view op's result lies, given where its first input does.
std::optional<Layout> view_of(const InferContext& op, const TensorType& result, const Layout& input);

}  // namespace dodiff::compiler
