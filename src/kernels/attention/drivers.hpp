#pragma once

#include "kernels/attention/problem.hpp"

// The loop nests of attention. None stores more scores than those of one block.
namespace dodiff::kernels {

// With a query in each vector lane.
Kernel attention_by_panels(const Attention& problem, bool with_statistics);
// It needs the result and the statistics, which only attention_by_panels gives.
Kernel attention_bp_by_panels(const Attention& problem, const AttentionGradient& given);

// For too few queries to fill the lanes, as in decoding. Query heads that share their keys read them once.
bool has_few_queries(const Attention& problem);
Kernel attention_by_rows(const Attention& problem);

}  // namespace dodiff::kernels
