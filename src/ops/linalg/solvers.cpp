#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matrices.hpp"
#include "kernels/linalg/substitution.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"
#include "ops/support/sparsity_rules.hpp"

// Systems of linear equations.
namespace dodiff {
namespace ops {
namespace {

Attributes transposed(const OpContext& op) {
  return with(op.attributes(), {{"transpose", !op.attribute<bool>("transpose")}});
}

// The gradient of a in a x = b, or in a^T x = b, given that of b.
Variable at_matrix(const OpContext& op, const Variable& x, const Variable& at_b) {
  return op.attribute<bool>("transpose") ? outer_products(-x, at_b) : outer_products(at_b, -x);
}

TensorTypes infer_substitute(const InferContext& op) {
  const MatrixDims a = MatrixDims::square(op);
  require_same_dtype(op, 0, 1);
  require_shape(op, 1, a.with({a.rows, Dim::unknown()}).shape);
  return {op.type(1)};
}

Gradients differentiate_substitute(const DiffContext& op) {
  const auto spared = [&](const Variable& x) {
    return unless_masked_out(x, {op.gradient()}, {op.input(0), op.output()});
  };
  const Variable at_b = spared(apply_op("substitute", {op.input(0), op.gradient()}, transposed(op)));
  if (!op.wants(0)) return {{}, at_b};
  const Variable whole = spared(at_matrix(op, op.output(), at_b));
  const int gap = op.attribute<bool>("unit_diagonal") ? 1 : 0;
  return {op.attribute<bool>("lower") ? tril(whole, -gap) : triu(whole, gap), at_b};
}

Kernel substitute_kernel(const KernelContext& op) {
  const kernels::Matrices matrices = matrices_of(op);
  return kernels::substitute({.dtype = matrices.dtype,
                              .count = matrices.count,
                              .size = matrices.rows,
                              .columns = op.sizes(1).back(),
                              .lower = op.attribute<bool>("lower"),
                              .transpose = op.attribute<bool>("transpose"),
                              .unit_diagonal = op.attribute<bool>("unit_diagonal")});
}

void expect_square(const Variable& a) {
  expect_rank("the matrix", a, 2);
  if (provably_different(a.shape()[-2], a.shape()[-1])) fail("{} must be square", a);
}

// The right-hand side, as matrices even if it is a vector.
struct RightSide {
  explicit RightSide(const BuildContext& op) : is_vector(op.input(1).rank() == 1) {
    const Variable& a = op.input(0);
    const Variable& b = op.input(1);
    expect_rank("the matrix", a, 2);
    expect_rank("the right-hand side", b, 1);
    if (a.dtype() != b.dtype()) fail("{} and {} must have the same type; cast one of them", a, b);
    columns = is_vector ? expand_dims(b, -1) : b;
    if (provably_different(a.shape()[-2], columns.shape()[-2]))
      fail("{} and the right-hand side {} differ in their rows", a, b);
  }
  Variable as_columns(const Variable& x) const { return is_vector ? expand_dims(x, -1) : x; }
  Variable as_given(const Variable& x) const { return is_vector ? squeeze(x, -1) : x; }

  bool is_vector;
  Variable columns;
};

Variable if_regular(const Variable& x, const Variable& triangle) {
  return refused_if(x, equal(diagonal(triangle), 0), "the matrix is singular");
}

Variable decompose_triangular_solve(const BuildContext& op) {
  RightSide b(op);
  Variable a = op.input(0);
  expect_square(a);
  if (op.attribute<bool>("check") && !op.attribute<bool>("unit_diagonal")) b.columns = if_regular(b.columns, a);
  Attributes triangle = op.attributes();
  triangle.erase("check");
  broadcast_leading(a, 2, b.columns, 2);
  return b.as_given(apply_op("substitute", {a, b.columns}, triangle));
}

Variable decompose_cholesky_solve(const BuildContext& op) {
  const RightSide b(op);
  const auto divided = [&](const Variable& x, bool transpose) {
    return apply_op("triangular_solve", {op.input(0), x}, with(op.attributes(), {{"transpose", transpose}}));
  };
  return b.as_given(divided(divided(b.columns, false), true));
}

// Solves by the factors of `a`, which plans share between a solve and its gradient.
Variable solved(const Variable& a, Variable b, bool transpose, bool check) {
  expect_square(a);
  auto [lower, upper, permutation] = lu(a);
  if (check) permutation = if_regular(permutation, upper);
  broadcast_leading(lower, 2, b, 2);
  broadcast_leading(upper, 2, b, 2);
  broadcast_leading(permutation, 1, b, 2);
  if (!transpose)
    return left_divided(upper, Triangle::upper,
                        left_divided(lower, Triangle::unit_lower, permuted_rows(b, permutation)));
  return unpermuted_rows(left_divided(lower, Triangle::unit_lower, left_divided(upper, Triangle::upper, b, true), true),
                         permutation);
}

Variable decompose_solve(const BuildContext& op) {
  const RightSide b(op);
  return b.as_given(solved(op.input(0), b.columns, op.attribute<bool>("transpose"), op.attribute<bool>("check")));
}

Gradients differentiate_solve(const DiffContext& op) {
  const RightSide b(op);
  const Variable x = b.as_columns(op.output());
  const Variable at_x = b.as_columns(op.gradient());
  const auto spared = [&](const Variable& gradient) { return unless_masked_out(gradient, {at_x}, {op.input(0), x}); };
  const Variable at_b = spared(apply_op("solve", {op.input(0), at_x}, transposed(op)));
  return {spared(at_matrix(op, x, at_b)), b.as_given(at_b)};
}

Variable decompose_inverse(const BuildContext& op) {
  const Variable& a = op.input(0);
  expect_square(a);
  return solved(a, eye(op.graph(), a.dtype(), Size(a, -1)), false, op.attribute<bool>("check"));
}

Variable decompose_lstsq(const BuildContext& op) {
  const RightSide b(op);
  const Variable& a = op.input(0);
  const auto inverted = [&](const Variable& x) { return apply_op("pinv", {x}, {{"cutoff", op.attribute("cutoff")}}); };
  const double l2 = not_negative(op, "l2");
  if (l2 == 0) return b.as_given(matmul(inverted(a), b.columns));
  // Further rows ask each unknown to be 0. Those of a^T a + l2 would square the condition number.
  const auto damped = [&](const Variable& x) {
    const Size unknowns(x, -1);
    const Variable rows =
        eye(op.graph(), x.dtype(), integers_of(axis_sizes(x, 0, -2) | SizeList{unknowns, unknowns})) * std::sqrt(l2);
    return sliced(inverted(concatenate({x, rows}, -2)), -1, 0, Size(x, -2));
  };
  const Size excess = Size(a, -1) - Size(a, -2);
  return b.as_given(
      matmul(excess.is_known() && excess.number() > 0 ? flipped(damped(flipped(a))) : damped(a), b.columns));
}

}  // namespace

void add_solver_ops(OpDefs& all) {
  const std::vector<AttributeDef> triangle{{"lower", true}, {"transpose", false}, {"unit_diagonal", false}};
  all.push_back({
      .name = "substitute",
      .summary = "triangular_solve for matrices with the same leading axes, where a singular one gives infinities.",
      .inputs = 2,
      .attributes = triangle,
      .traits = Trait::costly | Trait::infallible,
      .infer = infer_substitute,
      .doDiff = differentiate_substitute,
      .batch = batch_matrices,
      .sparsity = sparsity_of_matrices,
      .kernel = substitute_kernel,
  });
  add_composite(
      all,
      {"triangular_solve",
       "The x with a x = b, where only one triangle of a is read. Without `check`, a singular one is no error.",
       "",
       "MatrixTriangularSolve",
       {"SDLinalg.triangularSolve"}},
      {.inputs = 2, .takes = Takes::reals}, decompose_triangular_solve)
      .attributes = triangle;
  all.back().attributes.emplace_back("check", true);
  add_composite(
      all, {"cholesky_solve", "The x with L L^T x = b, given cholesky's L. Without `check`, a singular L is no error."},
      {.inputs = 2, .attributes = {{"check", true}}, .takes = Takes::reals}, decompose_cholesky_solve);
  add_composite(all,
                {"solve",
                 "The x with a x = b, or with a^T x = b. Without `check`, a singular matrix is no error.",
                 "",
                 "MatrixSolve",
                 {"SDLinalg.solve"}},
                {.inputs = 2, .attributes = {{"transpose", false}, {"check", true}}, .takes = Takes::reals},
                decompose_solve)
      .doDiff = differentiate_solve;
  add_composite(all,
                {"inverse",
                 "The inverse. Without `check`, a singular matrix gives infinities instead of an error.",
                 "",
                 "MatrixInverse",
                 {"SDMath.matrixInverse"}},
                {.attributes = {{"check", true}}, .takes = Takes::reals}, decompose_inverse)
      .doDiff = sparing_masked([](const DiffContext& op) -> Gradients {
    return {-inner_products(op.output(), outer_products(op.gradient(), op.output()))};
  });
  add_composite(all,
                {"lstsq",
                 "The least x that minimises the norm of a x - b, with any penalty `l2` on its own square.",
                 "",
                 "MatrixSolveLs",
                 {"SDLinalg.lstsq"}},
                {.inputs = 2, .attributes = {{"l2", 0.0}, {"cutoff", std::vector<double>()}}, .takes = Takes::reals},
                decompose_lstsq);
}

}  // namespace ops

Variable solve(const Input& a, const Input& b) { return apply_op("solve", {a, b}); }
Variable inverse(const Input& a) { return apply_op("inverse", {a}); }
Variable cholesky_solve(const Input& lower, const Input& b) { return apply_op("cholesky_solve", {lower, b}); }

Variable triangular_solve(const Input& a, const Input& b, const TriangularOptions& options) {
  return apply_op(
      "triangular_solve", {a, b},
      {{"lower", options.lower}, {"transpose", options.transpose}, {"unit_diagonal", options.unit_diagonal}});
}

Variable lstsq(const Input& a, const Input& b, const LstsqOptions& options) {
  Attributes attributes{{"l2", options.l2}};
  if (options.cutoff) attributes.emplace("cutoff", *options.cutoff);
  return apply_op("lstsq", {a, b}, attributes);
}

}  // namespace dodiff
