#include "dodiff/ops/quantization.hpp"

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/narrow/products.hpp"
#include "kernels/narrow/rounding.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/narrow_weights.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

void require_block_size(std::string_view name, std::int64_t size) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 31;
  if (size < 1 || size > kLargest) fail("the {} must be from 1 to {}, not {}", name, kLargest, size);
}

void require_bytes(const InferContext& op, std::size_t input) {
  if (op.dtype(input) != int8 && op.dtype(input) != uint8) fail("{} must be int8 or uint8", op.describe(input));
}

// For a size that must be a number, where a symbol would not do.
Dim blocks_along(Dim size, std::int64_t block) {
  if (block == 1) return size;
  return can_check(size.is_static()) ? Dim(ceil_divide(size.size(), block)) : Dim::unknown();
}

TensorTypes infer_dequantize(const InferContext& op) {
  const Quantization layout = layout_of(op);
  if (layout.bits != 4 && layout.bits != 8) fail("a code has 4 or 8 bits, not {}", layout.bits);
  require_block_size("block size", layout.block_size);
  require_block_size("number of rows in a block", layout.block_rows);
  if (layout.columns < 0) fail("the number of columns cannot be {}", layout.columns);
  require_bytes(op, 0);
  require_floating(op, 1);
  const Dims dims = op.shape(0).dims();
  if (dims.size() < 2) fail("the codes {} need an axis for the rows and one for their bytes", op.describe(0));
  const Dim room = Shape(Dims(dims.begin() + 1, dims.end())).element_count() * (8 / layout.bits);
  if (can_check(room.is_static()) && layout.columns > room.size()) {
    fail("a row of {} holds {} codes, not {}", op.describe(0), room, layout.columns);
  }
  const Dim columns = layout.columns > 0 ? Dim(layout.columns) : room;
  const Shape blocks{blocks_along(dims[0], layout.block_rows), blocks_along(columns, layout.block_size)};
  for (std::size_t input = 1; input < op.input_count(); ++input) {
    if (!is_floating(op.dtype(input))) require_same_dtype(op, 0, input);
    require_shape(op, input, blocks);
  }
  return {{op.dtype(1), {dims[0], columns}}};
}

Variable decompose_dequantize(const BuildContext& op) {
  const Quantization layout = layout_of(op);
  const DType real = computing_type(op.input(1).dtype());
  const bool is_signed = op.input(0).dtype() == int8;
  Variable codes = cast(flatten(op.input(0)), real);
  if (layout.bits == 4) {
    const Variable high = floor(codes / 16);
    const Variable low = codes - 16 * high;
    codes = flatten(stack({is_signed ? where(low < 8, low, low - 16) : low, high}, -1));
  }
  if (layout.columns > 0) codes = slice(codes, 0, layout.columns, 1);
  const auto for_each_code = [&](const Variable& setting) {
    const auto repeated = [&](const Variable& x, int axis, std::int64_t block) {
      return block == 1 ? x : gather(x, floor_divide(arange(op.graph(), Size(codes, axis)), block), axis);
    };
    return repeated(repeated(cast(setting, real), 1, layout.block_size), 0, layout.block_rows);
  };
  if (op.inputs().size() > 2) return (codes - for_each_code(op.input(2))) * for_each_code(op.input(1));
  return (is_signed ? codes : codes - (1 << (layout.bits - 1))) * for_each_code(op.input(1));
}

// Any rows can be computed alone, if each has its own blocks.
std::optional<AxisMap> map_quantized_rows(const AxisContext& op) {
  return op.axis() == 0 && layout_of(op).block_rows == 1 ? std::optional(op.same_axis()) : std::nullopt;
}

Variable decompose_round_to_int8(const BuildContext& op) {
  const Variable& x = op.input(0);
  const auto block = op.attribute<std::int64_t>("block_size");
  const Size length(x, -1);
  const Size blocks = (length + (block - 1)) / block;
  const SizeList leading = axis_sizes(x, 0, -1);
  const Size padding = blocks * block - length;
  const Variable whole = padding.is(0) ? x : concatenate({x, filled(x, leading | SizeList{padding}, 0)}, -1);
  const Variable parts = reshaped(whole, leading | SizeList{blocks, block});
  const Variable largest = max(abs(parts), -1, true);
  const Variable factor = where(largest < kernels::kLeastRounded, 0, kernels::kLargestLevel / largest);
  const Variable rounded = round(parts * factor) * (largest / kernels::kLargestLevel);
  return sliced(reshaped(rounded, leading | SizeList{blocks * block}), -1, 0, length);
}

// Plans fuse the op into products, so it has a kernel that keeps it whole until they have.
Kernel bind_round_to_int8(const KernelContext& op) {
  const Sizes sizes = op.sizes(0);
  return kernels::rounding_kernel(product(sizes) / sizes.back(), sizes.back(),
                                  op.attribute<std::int64_t>("block_size"));
}

TensorTypes infer_integer_matmul(const InferContext& op) {
  for (const std::size_t input : {0, 1}) {
    require_bytes(op, input);
    require_same_dtype(op, input, input + 2);
  }
  require_shape(op, 1, {Dim::unknown(), Dim::unknown()});
  require_shape(op, 2, Shape());
  if (op.shape(3).rank() != 0) require_shape(op, 3, {op.shape(1)[1]});
  return infer_op("matmul", {{int32, op.shape(0)}, {int32, op.shape(1)}});
}

Kernel bind_integer_matmul(const KernelContext& op) {
  const Sizes sizes = op.sizes(1);
  return kernels::integer_matmul_kernel(product(op.sizes(0)) / sizes[0], op.dtype(0) == int8,
                                        {.encoding = kernels::Encoding::bytes,
                                         .is_signed = op.dtype(1) == int8,
                                         .rows = sizes[0],
                                         .columns = sizes[1],
                                         .row_bytes = sizes[1],
                                         .block_rows = sizes[0],
                                         .block_columns = op.shape(3).rank() == 0 ? sizes[1] : 1,
                                         .zero_type = op.dtype(3)});
}

}  // namespace

void add_quantization_ops(OpDefs& all) {
  all.push_back({
      .name = "dequantize",
      .summary =
          "The matrix (code - zero point) * scale, from codes of 4 or 8 bits and each block's scale and zero point.",
      .inputs = {2, 3},
      .attributes = layout_attributes(),
      .traits = Trait::infallible,
      .infer = infer_dequantize,
      .dtypes = [](const InferContext& op) { return std::vector{op.dtype(1)}; },
      .map_axis = map_quantized_rows,
      .decompose =
          [](const BuildContext& op) { return Variables{cast(decompose_dequantize(op), op.input(1).dtype())}; },
      .kernel = [](const KernelContext& op) { return kernels::widen_kernel(stored_matrix(op, 0)); },
      .accepts =
          [](const InferContext& op) { return op.dtype(1) != float64 && op.dtype(op.input_count() - 1) != float64; },
  });
  all.push_back({
      .name = "round_to_int8",
      .summary = "Rounds each block of the last axis to 255 levels. The gradient passes through unchanged.",
      .attributes = {{"block_size", 32}},
      .traits = Trait::infallible,
      .infer =
          [](const InferContext& op) {
            require_floating(op, 0);
            require_axis(op.shape(0), -1);
            require_block_size("block size", op.attribute<std::int64_t>("block_size"));
            return same_as_input(op);
          },
      .doDiff = [](const DiffContext& op) { return Gradients{op.gradient()}; },
      .map_axis =
          [](const AxisContext& op) {
            return op.axis() < op.shape(0).rank() - 1 ? std::optional(op.same_axis()) : std::nullopt;
          },
      .decompose = [](const BuildContext& op) { return Variables{decompose_round_to_int8(op)}; },
      .kernel = bind_round_to_int8,
      .accepts =
          [](const InferContext& op) {
            const auto block = op.attribute<std::int64_t>("block_size");
            return op.dtype(0) == float32 && block % 16 == 0 && block <= 4096;
          },
  });
  all.back().batch = [](const BatchContext& op) {
    return std::vector<Batched>{apply_op(op.op().name, op.inputs(), op.attributes())};
  };
  all.push_back({
      .name = "integer_matmul",
      .summary = "Given bytes a and b and their zero points, the int32 product (a - a_zero) (b - b_zero).",
      .inputs = 4,
      .traits = Trait::not_differentiable | Trait::tiled | Trait::costly | Trait::infallible,
      .infer = infer_integer_matmul,
      .dtypes = [](const InferContext& /*op*/) { return std::vector{int32}; },
      .decompose =
          [](const BuildContext& op) {
            const auto centered = [&](std::size_t i) {
              return cast(op.input(i), int32) - cast(op.input(i + 2), int32);
            };
            return Variables{matmul(centered(0), centered(1))};
          },
      .kernel = bind_integer_matmul,
      .accepts = [](const InferContext& op) { return op.shape(1).element_count() != 0; },
  });
}

}  // namespace ops

Variable dequantize(const Input& codes, const Input& scales, const Quantization& layout, const Variable& zero_points) {
  return apply_op("dequantize",
                  zero_points.defined() ? Variables{codes, scales, zero_points} : Variables{codes, scales},
                  ops::attributes_of(layout));
}

Variable dequantize(const Graph& graph, const QuantizedMatrix& matrix) {
  const Variable codes = graph.constant(matrix.codes);
  const Variable scales = graph.constant(matrix.scales);
  return dequantize(codes, scales, matrix.layout,
                    matrix.zero_points.defined() ? graph.constant(matrix.zero_points) : Variable());
}

Variable quantized_matmul(const Input& x, const Input& codes, const Input& scales, const Quantization& layout,
                          const Variable& zero_points) {
  if (!is_floating(x.dtype())) fail("quantized_matmul: {} must have a floating-point type", Variable(x));
  const Variable wide = ops::widened(x);
  const Variable weights = cast(dequantize(codes, ops::widened(scales), layout, zero_points), wide.dtype());
  return cast(matmul(wide, weights, {.transpose_b = true}), x.dtype());
}

Variable round_to_int8(const Input& x, Integer block_size) {
  return apply_op("round_to_int8", {x}, {{"block_size", block_size}});
}

}  // namespace dodiff
