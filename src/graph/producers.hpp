#pragma once

#include <cstddef>

#include "graph/graph_data.hpp"

// Walking back from a variable to the node that computes it.
namespace dodiff {

// Null for a variable that no node computes.
const NodeData* producer_of(const Variable& variable);
// The node that computes a variable, if it has this op.
const NodeData* computed_by(const Variable& variable, const BuiltinOp& op);
// An operand of the node that computes a variable.
Variable operand_of(const Variable& variable, std::size_t index = 0);

// Whether the node is a `full` of zeros. It may be null.
bool is_full_of_zeros(const NodeData* node);

}  // namespace dodiff
