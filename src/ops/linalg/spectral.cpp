#include <algorithm>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "kernels/linalg/factorizations.hpp"
#include "ops/linalg/degeneracy.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

// Eigenvalues, singular values, and the pseudo-inverse that is made of those.
namespace dodiff {
namespace ops {
namespace {

using kernels::Vectors;

Variable as_row(const Variable& values) { return expand_dims(values, -2); }
Variable as_column(const Variable& values) { return expand_dims(values, -1); }

constexpr const char* kEqualEigenvalues =
    "eigh has equal eigenvalues, so this derivative cannot be taken through its vectors. For a function of the matrix, "
    "use symmetric_sqrt, symmetric_rsqrt, symmetric_power, symmetric_exp or symmetric_log";
constexpr const char* kEqualSingularValues =
    "svd has equal or zero singular values, so this derivative cannot be taken through its vectors. Use pinv, or apply "
    "symmetric_sqrt, symmetric_rsqrt or symmetric_power to the product of the matrix and its transpose";

// Divides parts of the vectors' gradient by gaps between the values. Where a gap vanishes, the quotient is 0 if the
// dividend is 0 and stays so as the values move, and is an error otherwise.
struct GapDivision {
  // `follows` tells for which vectors the gradient follows the values, and `scale` is that gradient.
  Variable operator()(const Variable& dividend, const Variable& divisor, const Variable& vanishes,
                      const Variable& follows, const Variable& scale) const {
    const Variable quotient = where(vanishes, 0, chain_divide(dividend, where(vanishes, 1, divisor)));
    return refused_if(quotient, logical_and(vanishes, logical_or(follows, is_significant(dividend, scale))), complaint);
  }

  // Row i and column j turn two vectors into each other, over `sign` times value i plus value j.
  Variable pairwise(const Variable& dividend, int sign, const Variable& follows, const Variable& scale) const {
    const Variable divisor = sign > 0 ? as_row(values) + as_column(values) : as_row(values) - as_column(values);
    const Variable is_diagonal = eye(values.graph(), boolean, Size(values, -1));
    const Variable vanishes =
        logical_and(is_vanishing(precision_of(op), divisor, as_row(values), values), logical_not(is_diagonal));
    const Variable quotient =
        (*this)(dividend, where(is_diagonal, 1, divisor), vanishes, logical_or(follows, flipped(follows)), scale);
    return only_outside(quotient, vanishes, complaint);
  }

  const DiffContext& op;
  Variable values;
  const char* complaint;
};

// How far a gradient would turn each of the orthonormal columns towards each other one.
Variable turns(const Variable& vectors, const Variable& gradient) {
  const Variable products = inner_products(vectors, gradient);
  return 0.5 * (products - flipped(products));
}

// left diag(values) right.
Variable recomposed(const Variable& left, const Variable& values, const Variable& right) {
  return matmul(left * as_row(values), right);
}

Gradients differentiate_eigh(const DiffContext& op) {
  const Variable values = op.output(0);
  const Variable vectors = op.output(1);
  if (!op.has_gradient(1)) return {recomposed(vectors, op.gradient(0), flipped(vectors))};
  const Variable gradient = op.gradient(1);
  const Variable follows = any(follows_values(op, 1, {1}), -2, true);
  const Variable middle =
      GapDivision{op, values, kEqualEigenvalues}.pairwise(turns(vectors, gradient), -1, follows, gradient);
  return {outer_products(matmul(vectors, middle + diag_embed(op.gradient(0))), vectors)};
}

// One side of a singular value decomposition: its first k vectors, as columns, and their gradient.
struct Side {
  Side(const Variable& all, const Variable& given, const Variable& following, const Size& rank, bool full)
      : vectors(all), gradient(given), follows(any(following, -2, true)) {
    const Size size(all, -2);
    may_be_tall = !(size - rank).is(0);
    if (!full || !may_be_tall) return;
    vectors = sliced(all, -1, 0, rank);
    gradient = with_further_columns(vectors, sliced(given, -1, 0, rank), sliced(all, -1, rank, size),
                                    sliced(given, -1, rank, size));
    further_follow = any(sliced(follows, -1, rank, size), -1, true);
    follows = sliced(follows, -1, 0, rank);
  }

  // The part of the gradient that leaves the vectors' span, over the singular values.
  Variable leaving(const GapDivision& divide) const {
    const Variable values = as_row(divide.values);
    const Variable is_tall = Size(vectors, -2).scalar(values.graph()) > Size(vectors, -1).scalar(values.graph());
    const Variable is_zero = is_vanishing(precision_of(divide.op), values, values, divide.values);
    const Variable vanishes = logical_and(is_zero, is_tall);
    const Variable quotient =
        divide(gradient - matmul(vectors, inner_products(vectors, gradient)), where(is_zero, 1, values), vanishes,
               further_follow.defined() ? logical_or(follows, further_follow) : follows, gradient);
    return only_outside(quotient, vanishes, divide.complaint);
  }

  Variable vectors;
  Variable gradient;
  // For each vector, and for those that complete the basis: whether its gradient follows the values.
  Variable follows;
  Variable further_follow;
  bool may_be_tall;
};

Gradients differentiate_svd(const DiffContext& op) {
  const Variable values = op.output(1);
  const Size rank(values, -1);
  const bool full = op.attribute<bool>("full");
  const Side u(op.output(0), op.gradient(0), follows_values(op, 0, {0, 2}), rank, full);
  const Side v(flipped(op.output(2)), flipped(op.gradient(2)), flipped(follows_values(op, 2, {0, 2})), rank, full);
  if (!op.has_gradient(0) && !op.has_gradient(2)) return {recomposed(u.vectors, op.gradient(1), flipped(v.vectors))};

  // Turning both sides alike divides by the values' differences, and turning them apart by their sums.
  const GapDivision divide{op, values, kEqualSingularValues};
  const Variable left = turns(u.vectors, u.gradient);
  const Variable right = turns(v.vectors, v.gradient);
  const Variable follows = logical_or(u.follows, v.follows);
  const Variable scale = concatenate({u.gradient, v.gradient}, -2);
  const Variable middle =
      divide.pairwise(left + right, -1, follows, scale) + divide.pairwise(left - right, 1, follows, scale);
  Variable columns = matmul(u.vectors, middle + diag_embed(op.gradient(1)));
  if (u.may_be_tall && op.has_gradient(0)) columns += u.leaving(divide);
  Variable gradient = outer_products(columns, v.vectors);
  return {v.may_be_tall && op.has_gradient(2) ? gradient + outer_products(u.vectors, v.leaving(divide)) : gradient};
}

// What each position of the longer side adds to the default cutoff.
double cutoff_per_position(DType dtype) {
  return dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

Kernel pinv_kernel(const KernelContext& op) {
  const kernels::Matrices a = matrices_of(op);
  const auto& given = op.attribute<std::vector<double>>("cutoff");
  return kernels::pinv(a, given.empty()
                              ? static_cast<double>(std::max(a.rows, a.columns)) * cutoff_per_position(a.dtype)
                              : given.front());
}

Variable decompose_pinv(const BuildContext& op) {
  const Variable& a = op.input(0);
  const auto& given = op.attribute<std::vector<double>>("cutoff");
  if (given.size() > 1 || (!given.empty() && !(given.front() >= 0)))
    fail("the cutoff must be one number, and not negative");
  const auto [u, s, vt] = svd(a);
  const Variable cutoff =
      given.empty() ? greatest(Size(a, -2), Size(a, -1)).scalar(op.graph(), a.dtype()) * cutoff_per_position(a.dtype())
                    : scalar_like(a, given.front());
  const Variable dropped = s <= cutoff * sliced(s, -1, 0, 1);
  return recomposed(flipped(vt), where(dropped, 0, 1 / s), flipped(u));
}

// Unlike the decomposition's, this rule holds where singular values are equal.
Gradients differentiate_pinv(const DiffContext& op) {
  const Variable& a = op.input(0);
  const Variable p = op.output();
  const Variable g = op.gradient();
  // The products are grouped so that none is square in the longer side.
  const auto of_tall = [](const Variable& x, const Variable& inverse, const Variable& at_inverse) {
    const Variable left = inner_products(at_inverse, outer_products(inverse, inverse));
    const Variable right = outer_products(inverse, at_inverse);
    const Variable within = right - matmul(right, matmul(inverse, x)) - flipped(right);
    return left - matmul(x, matmul(inverse, left)) + inner_products(inverse, within);
  };
  const Size excess = Size(a, -1) - Size(a, -2);
  return {excess.is_known() && excess.number() > 0 ? flipped(of_tall(flipped(a), flipped(p), flipped(g)))
                                                   : of_tall(a, p, g)};
}

// The rule of an op that gives only the values. It factorises in the node's own precision, so that higher derivatives
// see which values are equal after rounding.
Gradients differentiate_values(const DiffContext& op) {
  const Variable& a = op.input(0);
  const Variable values = op.op().decompose({op, op.graph(), {cast(a, precision_of(op))}}).front();
  return op.backpropagate({cast(values, a.dtype())}, {a}, {op.gradient()});
}

void add_eigenvalues(OpDefs& all) {
  all.push_back({
      .name = "eigh",
      .summary = "The eigenvalues, in rising order, and the eigenvectors of a matrix's symmetric part. Without "
                 "`check`, a matrix for which they do not converge gives NaN.",
      .tensorflow_name = "SelfAdjointEigV2",
      .outputs = 2,
      .attributes = {{"check", true}},
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a = MatrixDims::square(op);
        return {a.with({a.rows}), op.type(0)};
      },
      .doDiff = sparing_masked(differentiate_eigh),
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::eigh(checked_matrices_of(op), Vectors::thin); },
  });
  all.push_back({
      .name = "eigvalsh",
      .summary = "eigh's values alone.",
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a = MatrixDims::square(op);
        return {a.with({a.rows})};
      },
      .doDiff = differentiate_values,
      .batch = batch_matrices,
      .decompose = [](const BuildContext& op) -> Variables { return {eigh(op.input(0)).values}; },
      .kernel = [](const KernelContext& op) { return kernels::eigh(matrices_of(op), Vectors::none); },
  });
}

void add_singular_values(OpDefs& all) {
  all.push_back({
      .name = "svd",
      .summary = "The singular value decomposition: u, the values in falling order, and the transpose of v. Without "
                 "`check`, a matrix for which they do not converge gives NaN.",
      .tensorflow_name = "Svd",
      .samediff_names = {"SDLinalg.svd"},
      .outputs = 3,
      .attributes = {{"full", false}, {"check", true}},
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a(op);
        const bool full = op.attribute<bool>("full");
        return {a.with({a.rows, full ? a.rows : a.least()}), a.with({a.least()}),
                a.with({full ? a.columns : a.least(), a.columns})};
      },
      .doDiff = sparing_masked(differentiate_svd),
      .batch = batch_matrices,
      .kernel =
          [](const KernelContext& op) {
            return kernels::svd(checked_matrices_of(op), op.attribute<bool>("full") ? Vectors::full : Vectors::thin);
          },
  });
  all.push_back({
      .name = "svdvals",
      .summary = "svd's values alone.",
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a(op);
        return {a.with({a.least()})};
      },
      .doDiff = differentiate_values,
      .batch = batch_matrices,
      .decompose = [](const BuildContext& op) -> Variables { return {svd(op.input(0)).s}; },
      .kernel = [](const KernelContext& op) { return kernels::svd(matrices_of(op), Vectors::none); },
  });
  add_composite(all, {"pinv", "The pseudo-inverse, without the singular values up to `cutoff` times the greatest."},
                {.attributes = {{"cutoff", std::vector<double>()}}, .takes = Takes::reals}, decompose_pinv)
      .doDiff = sparing_masked(differentiate_pinv);
  all.back().traits = Trait::costly;
  all.back().batch = batch_matrices;
  all.back().kernel = pinv_kernel;
}

}  // namespace

void add_spectral_ops(OpDefs& all) {
  add_eigenvalues(all);
  add_singular_values(all);
}

}  // namespace ops

Eigh eigh(const Input& a) {
  const Variables results = add_node(a.graph(), "eigh", {a});
  return {.values = results[0], .vectors = results[1]};
}

Variable eigvalsh(const Input& a) { return apply_op("eigvalsh", {a}); }

Svd svd(const Input& a, const SvdOptions& options) {
  const Variables results = add_node(a.graph(), "svd", {a}, {{"full", options.full}});
  return {.u = results[0], .s = results[1], .vt = results[2]};
}

Variable svdvals(const Input& a) { return apply_op("svdvals", {a}); }

Variable pinv(const Input& a, std::optional<double> cutoff) {
  return apply_op("pinv", {a}, cutoff ? Attributes{{"cutoff", *cutoff}} : Attributes{});
}

}  // namespace dodiff
