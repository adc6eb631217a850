#include "compiler/passes/shapes.hpp"

#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "dodiff/ops/shape.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff::compiler {

Variable reshaped(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const Variable source = computed_by(x, builtin::reshape) != nullptr ? operand_of(x) : x;
  return source.shape() == shape ? source : reshape(source, shape);
}

Variable transposed(const Variable& x, const Sizes& axes) {
  const NodeData* earlier = computed_by(x, builtin::transpose);
  const Variable source = earlier != nullptr ? operand_of(x) : x;
  const Sizes order = earlier != nullptr ? permuted(transposed_axes(*earlier, x.rank()), axes) : axes;
  const Shape shape = source.shape();
  return keeps_order(shape, order) ? reshaped(source, permuted(shape.dims(), order)) : transpose(source, order);
}

bool keeps_order(const Shape& shape, const Sizes& axes) {
  Sizes moved = axes;
  std::erase_if(moved, [&](std::int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Sizes transposed_axes(const NodeData& node, int rank) {
  const auto& given = node.context().attribute<Sizes>("axes");
  if (!given.empty()) return normalize_axes(given, rank);
  Sizes axes = iota(rank);
  std::ranges::reverse(axes);
  return axes;
}

Sizes reduced_axes(const NodeData& node, int rank) {
  const auto& given = node.context().attribute<Sizes>("axes");
  return given.empty() ? iota(rank) : normalize_axes(given, rank);
}

std::optional<Layout> view_of(const InferContext& op, const TensorType& result, const Layout& input) {
  const Interpreter binder;
  return op.op().view({op, std::span(&result, 1), binder}, input);
}

}  // namespace dodiff::compiler
