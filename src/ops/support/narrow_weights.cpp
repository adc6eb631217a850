#include "ops/support/narrow_weights.hpp"

#include <bit>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/graph_data.hpp"
#include "graph/producers.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

bool is_made_by(const Variable& x, const BuiltinOp& op) {
  const NodeData* node = computed_by(x, op);
  return node != nullptr && !node->has_variable_attributes();
}
Variable before_transposes(Variable x, bool& transposed) {
  for (;; x = operand_of(x)) {
    if (is_made_by(x, builtin::transpose)) {
      const auto& axes = producer_of(x)->context().attribute<Sizes>("axes");
      if (axes.empty() || normalize_axis(axes[0], 2) == 1) transposed = !transposed;
    } else if (!is_made_by(x, builtin::identity) && !is_made_by(x, builtin::stop_gradient)) {
      return x;
    }
  }
}

bool is_view_of_leaf(Variable x) {
  while (producer_of(x) != nullptr && producer_of(x)->op->view && !producer_of(x)->is(builtin::broadcast_to))
    x = operand_of(x);
  return producer_of(x) == nullptr;
}

// The rows and columns of a setting that is broadcast against a matrix, if it is the same along one of its axes.
std::optional<Sizes> setting_sizes(const Variable& setting) {
  if (!setting.defined()) return Sizes{1, 1};
  if (!setting.shape().is_static()) return std::nullopt;
  Sizes sizes = setting.shape().sizes();
  sizes.insert(sizes.begin(), 2 - sizes.size(), 1);
  return sizes[0] == 1 || sizes[1] == 1 ? std::optional(sizes) : std::nullopt;
}

// (cast(bytes) - zero points) * scales, where either step may be missing.
std::optional<NarrowWeights> spelled_codes(Variable x) {
  const Sizes sizes = x.shape().sizes();
  const auto is_whole = [&](const Variable& part) { return part.shape() == Shape(sizes); };
  NarrowWeights weights;
  if (is_made_by(x, builtin::multiply)) {
    const std::size_t codes = is_whole(operand_of(x, 0)) ? 0 : 1;
    weights.scales = operand_of(x, 1 - codes);
    x = operand_of(x, codes);
  }
  if (is_made_by(x, builtin::subtract)) {
    weights.zero_points = operand_of(x, 1);
    x = operand_of(x, 0);
  }
  if (!is_made_by(x, builtin::cast) || !is_whole(x)) return std::nullopt;
  weights.stored = operand_of(x);
  const std::optional<Sizes> scales = setting_sizes(weights.scales);
  const std::optional<Sizes> zeros = setting_sizes(weights.zero_points);
  if ((weights.stored.dtype() != int8 && weights.stored.dtype() != uint8) || !scales || !zeros) return std::nullopt;
  const Sizes blocks{std::max((*scales)[0], (*zeros)[0]), std::max((*scales)[1], (*zeros)[1])};
  if (blocks[0] > 1 && blocks[1] > 1) return std::nullopt;

  const auto for_blocks = [&](const Variable& setting, double otherwise) {
    if (!setting.defined()) return x.graph().constant(Tensor::full(float32, blocks, otherwise));
    return setting.shape().element_count() == product(blocks) ? reshape(setting, blocks)
                                                              : broadcast_to(setting, blocks);
  };
  weights.scales = for_blocks(weights.scales, 1);
  if (weights.zero_points.defined() || weights.stored.dtype() == uint8) {
    weights.zero_points = for_blocks(weights.zero_points, 0);
  }
  weights.layout = {
      .bits = 8, .block_size = sizes[1] / blocks[1], .block_rows = sizes[0] / blocks[0], .columns = sizes[1]};
  return weights;
}

std::optional<NarrowWeights> codes_of(const Variable& x) {
  if (!is_made_by(x, builtin::dequantize)) return x.dtype() == float32 ? spelled_codes(x) : std::nullopt;
  const auto setting = [&](std::size_t input) {
    const Variable given = operand_of(x, input);
    return given.dtype() == float32 && is_made_by(given, builtin::cast) && is_half(operand_of(given).dtype())
               ? operand_of(given)
               : given;
  };
  NarrowWeights weights{.stored = operand_of(x), .scales = setting(1), .layout = layout_of(producer_of(x)->context())};
  if (producer_of(x)->operand_count > 2) weights.zero_points = setting(2);
  weights.layout.columns = x.shape()[1].size();
  const auto is_fixed = [](const Variable& input) { return input.shape().is_static() && input.dtype() != float64; };
  return std::ranges::all_of(weights.inputs(), is_fixed) ? std::optional(weights) : std::nullopt;
}

}  // namespace

Variables NarrowWeights::inputs() const {
  Variables all{stored, scales, zero_points};
  std::erase_if(all, [](const Variable& input) { return !input.defined(); });
  return all;
}

Variable NarrowWeights::widened() const {
  const Variable matrix =
      has_codes() ? dequantize(stored, cast(scales, float32), layout, zero_points) : cast(stored, float32);
  return transposed ? transpose(matrix) : matrix;
}

Variable NarrowWeights::rows(const Variable& indices) const {
  if (!has_codes()) return cast(gather(stored, indices), float32);
  const Variable flat = reshape(indices, {-1});
  Variable blocks = flat;
  if (layout.block_rows > 1) blocks = floor_divide(mod(as_int64(flat), stored.shape()[0].size()), layout.block_rows);
  Quantization by_row = layout;
  by_row.block_rows = 1;
  const Variable picked = dequantize(gather(stored, flat), cast(gather(scales, blocks), float32), by_row,
                                     zero_points.defined() ? gather(zero_points, blocks) : Variable());
  return reshaped(picked, axis_sizes(indices) | SizeList{layout.columns});
}

std::optional<NarrowWeights> narrow_weights_of(const Variable& matrix) {
  const Shape& shape = Access::data(matrix).facts.type.shape;
  if (matrix.dtype() != float32 || !shape.is_static() || shape.rank() != 2 || shape.element_count() == 0) {
    return std::nullopt;
  }
  bool transposed = false;
  Variable x = before_transposes(matrix, transposed);
  if (is_made_by(x, builtin::cast) && is_half(operand_of(x).dtype())) x = before_transposes(operand_of(x), transposed);
  std::optional<NarrowWeights> weights;
  if (is_view_of_leaf(x)) {
    weights = NarrowWeights{.stored = x, .layout = {.columns = x.shape()[1].size()}};
  } else {
    // A half-precision model rounds its dequantised weights, which a product can do without.
    if (is_half(x.dtype()) && is_made_by(x, builtin::cast)) x = before_transposes(operand_of(x), transposed);
    if (is_floating(x.dtype())) weights = codes_of(x);
  }
  if (weights) weights->transposed = transposed;
  return weights;
}

Variable before_rounding(const Variable& x, const NarrowWeights& weights) {
  constexpr std::int64_t kShortest = 16;
  constexpr std::int64_t kLongest = 256;
  const std::int64_t block = weights.layout.block_size;
  const bool suits = weights.has_codes() && weights.transposed && weights.layout.block_rows == 1 &&
                     block >= kShortest && block <= kLongest && std::has_single_bit(static_cast<std::uint64_t>(block));
  const bool is_rounded = suits && is_made_by(x, builtin::round_to_int8) &&
                          producer_of(x)->context().attribute<std::int64_t>("block_size") == block;
  return is_rounded ? operand_of(x) : Variable();
}

std::vector<AttributeDef> layout_attributes() {
  std::vector<AttributeDef> all;
  for (const auto& [name, value] : attributes_of({})) all.emplace_back(name, value);
  return all;
}

Attributes attributes_of(const Quantization& layout) {
  return {{"bits", layout.bits},
          {"block_size", layout.block_size},
          {"block_rows", layout.block_rows},
          {"columns", layout.columns}};
}

Quantization layout_of(const OpContext& op) {
  return {.bits = op.attribute<std::int64_t>("bits"),
          .block_size = op.attribute<std::int64_t>("block_size"),
          .block_rows = op.attribute<std::int64_t>("block_rows"),
          .columns = op.attribute<std::int64_t>("columns")};
}

kernels::NarrowMatrix stored_matrix(const KernelContext& op, std::size_t first) {
  const Sizes sizes = op.sizes(first);
  const DType dtype = op.dtype(first);
  const std::int64_t row = product(std::span(sizes).subspan(1));
  kernels::NarrowMatrix matrix{.encoding = kernels::encoding_of(dtype),
                               .is_signed = dtype != uint8,
                               .rows = sizes[0],
                               .columns = row,
                               .row_bytes = row * static_cast<std::int64_t>(size_of(dtype)),
                               .block_rows = sizes[0],
                               .block_columns = row};
  if (is_floating(dtype)) return matrix;
  const Quantization layout = layout_of(op);
  if (layout.bits == 4) matrix.encoding = kernels::Encoding::nibbles;
  matrix.columns = layout.columns > 0 ? layout.columns : row * 8 / layout.bits;
  matrix.block_rows = layout.block_rows;
  matrix.block_columns = layout.block_size;
  matrix.scale_type = op.dtype(first + 1);
  if (op.input_count() > first + 2) matrix.zero_type = op.dtype(first + 2);
  return matrix;
}

}  // namespace dodiff::ops
