#include "ops/index/indexing_sparsity.hpp"

#include <optional>

#include "ops/index/indexing_rules.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff::ops {
namespace {

// For each picked element, its position in the first input. Nothing if the indices are unknown or out of range.
std::optional<Sizes> known_picks(const SparsityContext& op, bool elements) {
  const Tensor value = op.known_value(1);
  if (!value.defined()) return std::nullopt;
  const kernels::Indexing indexing = indexing_of(op, elements);
  const auto [outer, size, inner] = around_axis(indexing.sizes, indexing.axis);
  Sizes indices = value.to_vector<std::int64_t>();
  for (std::int64_t& index : indices) {
    if (index < -size || index >= size) return std::nullopt;
    if (index < 0) index += size;
  }
  const Sizes& picked = indexing.picked_sizes;
  if (elements) {
    Sizes strides = broadcast_strides(indexing.sizes, row_major_strides(indexing.sizes), picked.size());
    strides[indexing.axis] = 0;
    Sizes picks = element_positions(picked, {.strides = strides});
    const Sizes in_indices = broadcast_positions(indexing.index_sizes, picked);
    for (std::size_t i = 0; i < picks.size(); ++i) picks[i] += indices[in_indices[i]] * inner;
    return picks;
  }
  Sizes picks(memory_for(product(picked)));
  const std::int64_t batches = product(std::span(indexing.sizes).first(indexing.batch_axes));
  const std::int64_t each = product(std::span(indexing.index_sizes).subspan(indexing.batch_axes));
  for (std::int64_t i = 0; i < std::ssize(picks); ++i) {
    const std::int64_t slab = i / inner / each;
    const std::int64_t index = indices[(slab / (outer / batches) * each) + (i / inner % each)];
    picks[i] = (((slab * size) + index) * inner) + (i % inner);
  }
  return picks;
}

// Matches the axes before the indexed one from the front, and those after it from the back.
void depends_around_axis(const SparsityContext& op, std::size_t input) {
  const int axis = axis_of(op);
  const int after = op.shape(0).rank() - axis - 1;
  const int rank = op.shape(input).rank();
  Sizes axes(rank, SparsityContext::kMixed);
  for (int i = 0; i < axis; ++i) axes[i] = i;
  for (int i = 1; i <= after; ++i) axes[rank - i] = op.output_type().shape.rank() - i;
  op.depends_along(input, axes);
}

}  // namespace

void sparsity_of_gather(const SparsityContext& op, bool elements) {
  const std::optional<Sizes> picks = known_picks(op, elements);
  if (!picks) {
    depends_around_axis(op, 0);
    return;
  }
  for (std::int64_t i = 0; i < std::ssize(*picks); ++i) op.add(i, op.of(0, (*picks)[i]));
}

void sparsity_of_scatter(const SparsityContext& op, bool elements, bool replaces) {
  op.depends_elementwise(0);
  const std::optional<Sizes> picks = known_picks(op, elements);
  if (!picks) {
    depends_around_axis(op, 2);
    return;
  }
  for (std::int64_t i = 0; i < std::ssize(*picks); ++i) {
    if (replaces) {
      op.set((*picks)[i], op.of(2, i));
    } else {
      op.add((*picks)[i], op.of(2, i));
    }
  }
}

}  // namespace dodiff::ops
