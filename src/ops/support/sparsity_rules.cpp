#include "ops/support/sparsity_rules.hpp"

#include <algorithm>

#include "base/sizes.hpp"

namespace dodiff::ops {
namespace {

// Makes the result depend elementwise on `input`, where the bool tensor `mask` has the value `wanted`.
void depends_where(const SparsityContext& op, std::size_t input, const Tensor& mask, bool wanted) {
  if (!op.varies(input)) return;
  const Elements<bool> flags = mask.values<bool>();
  if (std::ranges::count(flags, wanted) == 0) return;
  if (std::ranges::count(flags, !wanted) == 0) {
    op.depends_elementwise(input);
    return;
  }
  const Sizes in_mask = broadcast_positions(mask.shape(), op.output_sizes());
  const Sizes in_input = broadcast_positions(op.sizes(input), op.output_sizes());
  for (std::int64_t i = 0; i < std::ssize(in_mask); ++i) {
    if (flags[in_mask[i]] == wanted) op.add(i, op.of(input, in_input[i]));
  }
}

void depends_on_leading_axes(const SparsityContext& op, std::size_t input, int count) {
  Sizes mixed = iota(op.shape(input).rank());
  mixed.erase(mixed.begin(), mixed.begin() + count);
  depends_except_along(op, input, mixed);
}

}  // namespace

void depends_except_along(const SparsityContext& op, std::size_t input, const Sizes& mixed) {
  Sizes axes = iota(op.shape(input).rank());
  for (const std::int64_t axis : mixed) axes[axis] = SparsityContext::kMixed;
  op.depends_along(input, axes);
}

void sparsity_of_first_input(const SparsityContext& op) { op.depends_elementwise(0); }

void sparsity_of_product(const SparsityContext& op) {
  Tensor nonzero;
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    const Tensor value = op.known_value(input);
    if (!value.defined()) continue;
    const Tensor flags = value.cast(boolean);
    if (std::ranges::count(flags.values<bool>(), false) > 0) nonzero = flags;
  }
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    if (nonzero.defined()) {
      depends_where(op, input, nonzero, true);
    } else {
      op.depends_elementwise(input);
    }
  }
}

void sparsity_of_where(const SparsityContext& op) {
  const Tensor condition = op.known_value(0);
  for (const std::size_t input : {1U, 2U}) {
    if (condition.defined()) {
      depends_where(op, input, condition, input == 1);
    } else {
      op.depends_elementwise(input);
    }
  }
}

void sparsity_of_matrices(const SparsityContext& op) {
  for (std::size_t i = 0; i < op.input_count(); ++i) depends_on_leading_axes(op, i, op.shape(i).rank() - 2);
}

void sparsity_of_samples(const SparsityContext& op) {
  for (std::size_t i = 0; i < op.input_count(); ++i) depends_on_leading_axes(op, i, 1);
}

void sparsity_of_running(const SparsityContext& op, bool exclusive) {
  const auto [outer, size, inner] = around_axis(op.sizes(0), op.attribute<std::int64_t>("axis"));
  const bool reverse = op.attribute<bool>("reverse");
  for (std::int64_t line = 0; line < outer * inner; ++line) {
    Dependencies so_far = Dependencies::none;
    for (std::int64_t step = 0; step < size; ++step) {
      const std::int64_t element =
          (((line / inner * size) + (reverse ? size - 1 - step : step)) * inner) + (line % inner);
      const Dependencies before = so_far;
      for (std::size_t input = 0; input < op.input_count(); ++input) so_far = op.unite(so_far, op.of(input, element));
      op.add(element, exclusive ? before : so_far);
    }
  }
}

}  // namespace dodiff::ops
