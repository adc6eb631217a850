#pragma once

#include <optional>

#include "dodiff/op.hpp"

// The OpDef::map_axis rules that several families share.
namespace dodiff::ops {

// For an op that works along its attribute "axis", and treats the positions of every other axis separately.
std::optional<AxisMap> map_other_axes(const AxisContext& op);
// For an op whose operands all start with a batch axis.
std::optional<AxisMap> map_batch_axis(const AxisContext& op);
// For an op on the matrices in the last two axes, whose leading axes are broadcast.
std::optional<AxisMap> map_leading_axes(const AxisContext& op);
// For a matrix product with the attributes "transpose_a" and "transpose_b".
std::optional<AxisMap> map_product_axis(const AxisContext& op);
// `map`, if the first axis is the one that is split.
std::optional<AxisMap> if_batch_axis(const AxisContext& op, AxisMap map);

// The OpDef::multiply_adds rule of a matrix product.
double product_multiply_adds(const InferContext& op, std::span<const TensorType> outputs);

}  // namespace dodiff::ops
