#pragma once

#include "kernels/attention/problem.hpp"

namespace dodiff::kernels {

// The optional second output is [..., queries, 2]: each query's greatest score, and the reciprocal of the sum of the
// exponentials that are shifted by it.
Kernel attention(const Attention& problem, bool with_statistics = false);
// The gradients of the query, the key and the value.
Kernel attention_bp(const Attention& problem, const AttentionGradient& given);

}  // namespace dodiff::kernels
