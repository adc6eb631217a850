#pragma once

#include <span>

#include "graph/graph_data.hpp"

namespace dodiff {

// Throws unless each variable can hold a tensor of its type, with one size for each name among them all.
void check_feeds(const GraphData& graph, std::span<const Id> variables, std::span<const TensorType> types);

// Throws if a variable is listed twice.
void require_distinct(const GraphData& graph, Ids variables, std::string_view role);

// Whether any byte belongs to both.
bool overlap(const Tensor& a, const Tensor& b);

}  // namespace dodiff
