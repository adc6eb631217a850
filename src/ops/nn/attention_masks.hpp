#pragma once

#include "dodiff/ops/attention.hpp"
#include "ops/support/arguments.hpp"

// How attention and multi_head_attention place their masks and their heads.
namespace dodiff::ops {

// The records' default is first_key, which graph files that lack the attribute mean.
inline constexpr Choice<CausalAlignment, 2> kAlignment{"alignment", {"first_key", "last_key"}};

// Returns the mask in a shape that broadcasts against scores [..., samples, heads, queries, keys], where `leading` are
// the sizes before the last two. A mask for each sample gains an axis of heads. Throws if it could as well be a mask
// for each head.
Variable mask_for_heads(const Variable& mask, const Shape& leading);

// The sizes to which the axes before the last two of the query, the key and the value broadcast. It has no rank if they
// do not broadcast, which the op's shape rule reports.
Shape leading_shape(const Variables& sequences);

// Adds an `attention` node whose key and value may have fewer heads than its query, on the third axis from the end.
// Each serves a group of consecutive query heads.
Variable grouped_attention(Variables inputs, const Attributes& attributes);

}  // namespace dodiff::ops
