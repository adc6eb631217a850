#include "kernels/linalg/factorizations.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/matrices.hpp"
#include "ops/linalg/degeneracy.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/size.hpp"

// Factorisations into triangles.
namespace dodiff {
namespace ops {
namespace {

// The symmetric matrix that has x's lower triangle.
Variable mirrored(const Variable& x) { return tril(x) + flipped(tril(x, -1)); }

Gradients differentiate_cholesky(const DiffContext& op) {
  const Variable lower = op.output();
  const Variable middle = mirrored(0.5 * inner_products(lower, tril(op.gradient())));
  return {left_divided(lower, Triangle::lower, flipped(left_divided(lower, Triangle::lower, middle, true)), true)};
}

// A matrix [m, n] is a square [k, k] with more rows below it or more columns beside it. Both may be empty.
struct Corner {
  explicit Corner(const Variable& a) : rows(a, -2), columns(a, -1), size(least(rows, columns)) {
    const bool square = provably_equal(a.shape()[-2], a.shape()[-1]);
    tall = !square && !(rows - size).is(0);
    wide = !square && !(columns - size).is(0);
  }
  Variable top(const Variable& x) const { return tall ? sliced(x, -2, 0, size) : x; }
  Variable bottom(const Variable& x) const { return sliced(x, -2, size, rows); }
  Variable left(const Variable& x) const { return wide ? sliced(x, -1, 0, size) : x; }
  Variable right(const Variable& x) const { return sliced(x, -1, size, columns); }

  Size rows;
  Size columns;
  Size size;
  // Whether there may be any such rows, or columns.
  bool tall;
  bool wide;
};

Gradients differentiate_lu(const DiffContext& op) {
  const Corner corner(op.input(0));
  const Variable lower = corner.top(op.output(0));
  const Variable upper = corner.left(op.output(1));
  Variable at_lower = corner.top(op.gradient(0));
  Variable at_upper = corner.left(op.gradient(1));
  Variable beside;
  Variable below;
  if (corner.wide) {
    beside = left_divided(lower, Triangle::unit_lower, corner.right(op.gradient(1)), true);
    at_lower -= outer_products(beside, corner.right(op.output(1)));
  }
  if (corner.tall) {
    below = right_divided_by_transpose(corner.bottom(op.gradient(0)), upper, Triangle::upper);
    at_upper -= inner_products(corner.bottom(op.output(0)), below);
  }
  const Variable middle = tril(inner_products(lower, at_lower), -1) + triu(outer_products(at_upper, upper));
  Variable gradient =
      left_divided(lower, Triangle::unit_lower, right_divided_by_transpose(middle, upper, Triangle::upper), true);
  if (corner.wide) gradient = concatenate({gradient, beside}, -1);
  if (corner.tall) {
    // If there are rows below, there are no columns beside.
    const SizeList sizes = axis_sizes(below, 0, -1) | SizeList{corner.columns};
    gradient = concatenate({gradient, reshaped(below, sizes)}, -2);
  }
  return {unpermuted_rows(gradient, op.output(2))};
}

Gradients differentiate_qr(const DiffContext& op) {
  const Corner corner(op.input(0));
  Variable q = op.output(0);
  Variable r = op.output(1);
  const Variable is_deficient = has_dependent_column(precision_of(op), corner.left(sliced(r, -2, 0, corner.size)));
  const auto checked = [&](const Variable& gradient) {
    return only_outside(gradient, is_deficient,
                        "the columns of qr's matrix are not independent, so its factors have no derivative");
  };
  Variable at_q = checked(op.gradient(0));
  Variable at_r = checked(triu(op.gradient(1)));
  if (op.attribute<bool>("full") && corner.tall) {
    const auto first = [&](const Variable& x) { return sliced(x, -1, 0, corner.size); };
    const auto further = [&](const Variable& x) { return sliced(x, -1, corner.size, corner.rows); };
    at_q = with_further_columns(first(q), first(at_q), further(q), further(at_q));
    q = first(q);
    r = corner.top(r);
    at_r = corner.top(at_r);
  }
  if (corner.wide) at_q += outer_products(corner.right(op.input(0)), corner.right(at_r));
  const Variable middle = mirrored(outer_products(corner.left(r), corner.left(at_r)) - inner_products(at_q, q));
  const Variable gradient = right_divided_by_transpose(at_q + matmul(q, middle), corner.left(r), Triangle::upper);
  return {corner.wide ? concatenate({gradient, matmul(q, corner.right(at_r))}, -1) : gradient};
}

}  // namespace

void add_factorization_ops(OpDefs& all) {
  all.push_back({
      .name = "cholesky",
      .summary = "The lower triangular L for which L L^T is the symmetric part of a positive definite matrix. "
                 "Without `check`, any other matrix gives NaN.",
      .tensorflow_name = "Cholesky",
      .samediff_names = {"SDLinalg.cholesky"},
      .attributes = {{"check", true}},
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        MatrixDims::square(op);
        return {op.type(0)};
      },
      .doDiff = sparing_masked(differentiate_cholesky),
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::cholesky(checked_matrices_of(op)); },
  });
  all.push_back({
      .name = "lu",
      .summary = "A unit lower and an upper triangle, and the order of the rows whose product they are.",
      .tensorflow_name = "Lu",
      .samediff_names = {"SDLinalg.lu"},
      .outputs = 3,
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a(op);
        return {a.with({a.rows, a.least()}), a.with({a.least(), a.columns}), {int64, a.with({a.rows}).shape}};
      },
      .dtypes = [](const InferContext& op) { return std::vector{op.dtype(0), op.dtype(0), int64}; },
      .doDiff = sparing_masked(differentiate_lu),
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::lu(matrices_of(op)); },
  });
  all.push_back({
      .name = "qr",
      .summary = "Orthonormal columns and an upper triangle whose product is the matrix.",
      .tensorflow_name = "Qr",
      .samediff_names = {"SDLinalg.qr"},
      .outputs = 2,
      .attributes = {{"full", false}},
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a(op);
        const Dim kept = op.attribute<bool>("full") ? a.rows : a.least();
        return {a.with({a.rows, kept}), a.with({kept, a.columns})};
      },
      .doDiff = sparing_masked(differentiate_qr),
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::qr(matrices_of(op), op.attribute<bool>("full")); },
  });
}

}  // namespace ops

Variable cholesky(const Input& a) { return apply_op("cholesky", {a}); }

Lu lu(const Input& a) {
  const Variables results = add_node(a.graph(), "lu", {a});
  return {.lower = results[0], .upper = results[1], .permutation = results[2]};
}

Qr qr(const Input& a, const QrOptions& options) {
  const Variables results = add_node(a.graph(), "qr", {a}, {{"full", options.full}});
  return {.q = results[0], .r = results[1]};
}

}  // namespace dodiff
