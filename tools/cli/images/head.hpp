#pragma once

#include <cstdint>
#include <dodiff/graph.hpp>

// A classifier's head: its last matrix product or convolution, and the ops behind that.
namespace dodiff::tools {

// Gives the head new weights for this number of classes, and returns the new output. All names stay, and so do the
// ops, such as a softmax or a pooling. A head with one score keeps it for two classes.
Variable replace_head(const Variable& output, std::int64_t classes, std::uint64_t seed);

// The parameters that come before the head.
Variables backbone_parameters(const Variable& output);

}  // namespace dodiff::tools
