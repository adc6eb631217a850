#pragma once

#include <vector>

#include "base/overwrite.hpp"
#include "graph/graph_data.hpp"

// What a graph alone tells about the tensors that its plan may change in place.
namespace dodiff::compiler {

// For each variable, whether some node could write part of it in place, directly or through views.
std::vector<bool> find_overwritten(const SubgraphData& function);
// The inputs from which a function's outputs come through such nodes alone.
Overwrites find_overwritten_inputs(const SubgraphData& function);

}  // namespace dodiff::compiler
