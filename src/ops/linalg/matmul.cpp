#include "dodiff/ops/matmul.hpp"

#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/gemm/matmul.hpp"
#include "ops/linalg/matmul_sparsity.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff {
namespace ops {
namespace {

MatmulOptions options_of(const OpContext& op) {
  return {.transpose_a = op.attribute<bool>("transpose_a"), .transpose_b = op.attribute<bool>("transpose_b")};
}

// An operand's axes. A vector has no outer one.
struct Factor {
  Dims batch;
  Dim inner = 1;
  Dims outer;
};

Factor factor(const InferContext& op, std::size_t input, bool inner_is_last) {
  Dims dims = op.shape(input).dims();
  if (dims.empty()) fail("cannot multiply {} by {}: a scalar is not a matrix", op.describe(0), op.describe(1));
  if (dims.size() == 1) return {.batch = {}, .inner = dims[0], .outer = {}};
  const Dim last = dims.back();
  const Dim previous = dims[dims.size() - 2];
  dims.erase(dims.end() - 2, dims.end());
  return {.batch = dims, .inner = inner_is_last ? last : previous, .outer = {inner_is_last ? previous : last}};
}

TensorTypes infer_matmul(const InferContext& op) {
  require_numeric(op, 0);
  require_same_dtype(op, 0, 1);
  const MatmulOptions options = options_of(op);
  const Factor a = factor(op, 0, !options.transpose_a);
  const Factor b = factor(op, 1, options.transpose_b);
  if (provably_different(a.inner, b.inner)) {
    fail("cannot multiply {} by {}: {} != {}", op.describe(0), op.describe(1), a.inner, b.inner);
  }
  Dims dims = broadcast(Shape(a.batch), Shape(b.batch)).dims();
  dims.insert(dims.end(), a.outer.begin(), a.outer.end());
  dims.insert(dims.end(), b.outer.begin(), b.outer.end());
  return {{op.dtype(0), dims}};
}

// All but the last axis as one.
Variable stack_rows(Variable x) {
  while (x.rank() > 2) x = merge_leading_axes(x);
  return x;
}

// A vector as one row or one column, and anything else as it is, even if its rank is not yet known.
Variable as_matrix(const Variable& x, bool as_row) {
  if (x.shape().has_rank()) return x.rank() == 1 ? expand_dims(x, as_row ? 0 : 1) : x;
  const Variable sizes = shape_of(x);
  const Variable ones = full(x.graph(), int64, maximum(2 - shape_of(sizes), 0), 1);
  return reshape(x, concatenate(as_row ? Variables{ones, sizes} : Variables{sizes, ones}));
}

// The gradient of `x`, from that of as_matrix(x).
Variable from_matrix(const Variable& gradient, const Variable& x, const Variable& matrix) {
  return matrix.is_same(x) ? gradient : reshape(sum_to(gradient, sizes_of(matrix)), sizes_of(x));
}

Gradients differentiate_matmul(const DiffContext& op) {
  const MatmulOptions options = options_of(op);
  const auto [transpose_a, transpose_b] = options;
  const Variable a = as_matrix(op.input(0), !transpose_a);
  const Variable b = as_matrix(op.input(1), transpose_b);
  Variable gradient = op.gradient();
  if (!a.shape().has_rank() || !b.shape().has_rank()) {
    gradient = reshape(gradient, shape_of(matmul(a, b, options)));
  } else {
    if (!b.is_same(op.input(1))) gradient = expand_dims(gradient, -1);
    if (!a.is_same(op.input(0))) gradient = expand_dims(gradient, -2);
  }
  // The sum over the inner axis of x and y, which is their last or the one before. Where the operand is one matrix
  // for a whole batch, the batch joins that axis, so that no gradient is made for each entry.
  const auto contract = [](const Variable& operand, Variable x, bool x_inner_last, Variable y, bool y_inner_last) {
    const bool ranked = operand.shape().has_rank() && x.shape().has_rank() && y.shape().has_rank();
    if (!ranked || operand.rank() > 2 || x.rank() == 2) {
      return matmul(x, y, {.transpose_a = !x_inner_last, .transpose_b = y_inner_last});
    }
    if (x_inner_last) x = move_axis(x, -1, -2);
    if (y_inner_last) y = move_axis(y, -1, -2);
    return matmul(stack_rows(x), stack_rows(y), {.transpose_a = true});
  };
  Gradients gradients(2);
  if (op.wants(0)) {
    gradients[0] =
        transpose_a ? contract(a, b, !transpose_b, gradient, true) : contract(a, gradient, true, b, !transpose_b);
    gradients[0] = from_matrix(gradients[0], op.input(0), a);
  }
  if (op.wants(1)) {
    gradients[1] =
        transpose_b ? contract(b, gradient, false, a, transpose_a) : contract(b, a, transpose_a, gradient, false);
    gradients[1] = from_matrix(gradients[1], op.input(1), b);
  }
  return gradients;
}

std::vector<Batched> batch_matmul(const BatchContext& op) {
  MatmulOptions options = options_of(op);
  const Variable& a = op.input(0);
  const Variable& b = op.input(1);
  const int a_rank = a.rank() - (op.batched(0) ? 1 : 0);
  const int b_rank = b.rank() - (op.batched(1) ? 1 : 0);
  if (a_rank == 1) options.transpose_a = false;
  if (b_rank == 1) options.transpose_b = false;
  // With only the right side batched, swapping the sides makes one product of them all.
  if (!op.batched(0) && a_rank <= 2 && b_rank <= 2) {
    const Variable swapped =
        matmul(b, a, {.transpose_a = b_rank == 2 && !options.transpose_b, .transpose_b = !options.transpose_a});
    return {a_rank == 2 && b_rank == 2 ? move_axis(swapped, -1, -2) : swapped};
  }
  if (!op.batched(1) && b_rank <= 2) return {matmul(a, b, options)};

  const int rank = std::max({a_rank, b_rank, 2});
  const auto aligned_matrices = [&](Variable x, std::size_t input, int vector_axis) {
    if ((input == 0 ? a_rank : b_rank) == 1) x = expand_dims(x, vector_axis);
    while (op.batched(input) && x.rank() <= rank) x = expand_dims(x, 1);
    return x;
  };
  Variable result = matmul(aligned_matrices(a, 0, -2), aligned_matrices(b, 1, -1), options);
  if (a_rank == 1) result = squeeze(result, -2);
  if (b_rank == 1) result = squeeze(result, -1);
  return {result};
}

// Where an operand's elements lie, for each position of [batch..., outer, inner].
Sizes factor_positions(const InferContext& op, std::size_t input, bool inner_is_last, Sizes batch) {
  const Factor axes = factor(op, input, inner_is_last);
  const std::int64_t inner = axes.inner.size();
  const std::int64_t outer = axes.outer.empty() ? 1 : axes.outer.front().size();
  const Sizes own = Shape(axes.batch).sizes();
  Sizes strides = broadcast_strides(own, row_major_strides(own), batch.size());
  for (std::int64_t& stride : strides) stride *= outer * inner;
  strides.insert(strides.end(), {inner_is_last ? inner : 1, inner_is_last ? 1 : outer});
  batch.insert(batch.end(), {outer, inner});
  return element_positions(batch, {.strides = std::move(strides)});
}

Registers unroll_matmul(const UnrollContext& op) {
  const MatmulOptions options = options_of(op);
  const Factor first = factor(op, 0, !options.transpose_a);
  const Sizes batch = broadcast(Shape(first.batch), Shape(factor(op, 1, options.transpose_b).batch)).sizes();
  const Sizes a = factor_positions(op, 0, !options.transpose_a, batch);
  const Sizes b = factor_positions(op, 1, options.transpose_b, batch);
  const std::int64_t depth = first.inner.size();
  const std::int64_t rows = std::ssize(a) / product(batch) / depth;
  const std::int64_t columns = std::ssize(b) / product(batch) / depth;
  Registers result;
  for (std::int64_t element = 0; element < product(batch) * rows * columns; ++element) {
    const std::int64_t row = element / columns;
    const std::int64_t column = (row / rows * columns) + (element % columns);
    Registers terms(static_cast<std::size_t>(depth));
    for (std::int64_t k = 0; k < depth; ++k)
      terms[k] = op.input(0)[a[(row * depth) + k]] * op.input(1)[b[(column * depth) + k]];
    result.push_back(sum_of(std::move(terms)));
  }
  return result;
}

Kernel bind_matmul(const KernelContext& op) {
  const MatmulOptions options = options_of(op);
  return kernels::matmul_kernel(op.dtype(0), {op.sizes(0), op.strides(0), options.transpose_a},
                                {op.sizes(1), op.strides(1), options.transpose_b});
}

}  // namespace

void add_matmul_ops(OpDefs& all) {
  all.push_back({
      .name = "matmul",
      .summary = "The matrix product over the last two axes, with the others broadcast.",
      .onnx_name = "MatMul",
      .tensorflow_name = "MatMul",
      .other_onnx_names = {"Gemm"},
      .other_tensorflow_names = {"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"},
      .samediff_names = {"SDBaseOps.mmul", "SDBaseOps.batchMmul", "SDLinalg.matmul", "SDLinalg.mmul"},
      .inputs = 2,
      .attributes = {{"transpose_a", false}, {"transpose_b", false}},
      .traits = Trait::strided | Trait::tiled | Trait::costly,
      .infer = infer_matmul,
      .doDiff = differentiate_matmul,
      .batch = batch_matmul,
      .map_axis = map_product_axis,
      .multiply_adds = product_multiply_adds,
      .sparsity = sparsity_of_matmul,
      .unroll = unroll_matmul,
      .kernel = bind_matmul,
  });
}

}  // namespace ops

Variable matmul(const Input& a, const Input& b, const MatmulOptions& options) {
  return apply_op("matmul", {a, b}, {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}});
}

}  // namespace dodiff
