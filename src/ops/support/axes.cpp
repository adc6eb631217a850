#include "ops/support/axes.hpp"

#include <algorithm>

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff::ops {

int axis_attribute(const BuildContext& op, const Variable& x, std::string_view name) {
  return normalize_axis(op.attribute<std::int64_t>(name), x.rank());
}

Variable lying_along(const Variable& vector, int axis, int rank) {
  return axis + 1 >= rank ? vector : expand_dims(vector, behind_batch(iota(rank - 1 - axis)));
}

Variable positions_along(const Variable& x, int axis) {
  return lying_along(arange(x.graph(), size_along(x, axis)), axis, x.rank());
}

Variable flat_positions(const Variable& x) { return reshape(arange(x.graph(), element_count(x)), sizes_of(x)); }

Variables broadcast_together(Variables parts) {
  const auto is_like_first = [&](const Variable& part) { return provably_equal(part.shape(), parts.front().shape()); };
  if (parts.size() < 2 || std::ranges::all_of(parts, is_like_first)) return parts;
  // Only the shape of this is read.
  Variable all;
  for (const Variable& part : parts) {
    const Variable like = full(part.graph(), boolean, sizes_of(part), 0);
    all = all.defined() ? logical_or(all, like) : like;
  }
  for (Variable& part : parts) part = broadcast_to(part, sizes_of(all));
  return parts;
}

}  // namespace dodiff::ops
