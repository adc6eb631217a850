#include "ops/support/axis_maps.hpp"

#include <array>

#include "base/sizes.hpp"

namespace dodiff::ops {

std::optional<AxisMap> map_other_axes(const AxisContext& op) {
  if (op.axis() == normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank())) return std::nullopt;
  return op.same_axis();
}

std::optional<AxisMap> map_batch_axis(const AxisContext& op) { return if_batch_axis(op, op.same_axis()); }

std::optional<AxisMap> map_leading_axes(const AxisContext& op) {
  if (op.axis() >= op.shape(op.input()).rank() - 2) return std::nullopt;
  return op.broadcasting();
}

std::optional<AxisMap> map_product_axis(const AxisContext& op) {
  const std::array ranks{op.shape(0).rank(), op.shape(1).rank()};
  if (ranks[0] < 2 || ranks[1] < 2) return std::nullopt;
  if (op.axis() < ranks[op.input()] - 2) return op.broadcasting();
  const Sizes inner{ranks[0] - (op.attribute<bool>("transpose_a") ? 2 : 1),
                    ranks[1] - (op.attribute<bool>("transpose_b") ? 1 : 2)};
  if (op.axis() == inner[op.input()]) return AxisMap{inner, {AxisMap::kSummed}};
  const std::int64_t rank = op.output_shape().rank();
  return op.input() == 0 ? AxisMap{{op.axis(), AxisMap::kWhole}, {rank - 2}}
                         : AxisMap{{AxisMap::kWhole, op.axis()}, {rank - 1}};
}

std::optional<AxisMap> if_batch_axis(const AxisContext& op, AxisMap map) {
  return op.axis() == 0 ? std::optional(std::move(map)) : std::nullopt;
}

double product_multiply_adds(const InferContext& op, std::span<const TensorType> outputs) {
  const Shape& a = op.shape(0);
  const Dim depth = a[a.rank() > 1 && op.attribute<bool>("transpose_a") ? -2 : -1];
  return static_cast<double>(outputs[0].shape.element_count().size()) * static_cast<double>(depth.size());
}

}  // namespace dodiff::ops
