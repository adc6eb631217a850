#include <algorithm>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matrices.hpp"
#include "kernels/factorizations.hpp"
#include "ops/arguments.hpp"
#include "ops/composite.hpp"
#include "ops/linalg_rules.hpp"
#include "ops/size.hpp"

// Eigenvalues, singular values, and the pseudo-inverse that is made of those.
namespace dodiff {
namespace ops {
namespace {

using kernels::Vectors;

Variable as_row(const Variable& values) { return expand_dims(values, -2); }
Variable as_column(const Variable& values) { return expand_dims(values, -1); }

// a / b, and 0 where b is.
Variable quotient_or_zero(const Variable& a, const Variable& b) {
  const Variable zero = equal(b, 0);
  return where(zero, 0, chain_divide(a, where(zero, 1, b)));
}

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
  const Variable middle = quotient_or_zero(turns(vectors, op.gradient(1)), as_row(values) - as_column(values));
  return {outer_products(matmul(vectors, set_diagonal(middle, op.gradient(0))), vectors)};
}

// One side of a singular value decomposition: its first k vectors, as columns, and their gradient.
struct Side {
  Side(const Variable& all, const Variable& given, const Size& rank, bool full) : vectors(all), gradient(given) {
    const Size size(all, -2);
    may_be_tall = !(size - rank).is(0);
    if (!full || !may_be_tall) return;
    vectors = sliced(all, -1, 0, rank);
    gradient = with_further_columns(vectors, sliced(given, -1, 0, rank), sliced(all, -1, rank, size),
                                    sliced(given, -1, rank, size));
  }

  // The part of the gradient that leaves the vectors' span, over the singular values.
  Variable leaving(const Variable& values) const {
    return quotient_or_zero(gradient - matmul(vectors, inner_products(vectors, gradient)), as_row(values));
  }

  Variable vectors;
  Variable gradient;
  bool may_be_tall;
};

Gradients differentiate_svd(const DiffContext& op) {
  const Variable values = op.output(1);
  const Size rank(values, -1);
  const Side u(op.output(0), op.gradient(0), rank, op.attribute<bool>("full"));
  const Side v(flipped(op.output(2)), flipped(op.gradient(2)), rank, op.attribute<bool>("full"));
  if (!op.has_gradient(0) && !op.has_gradient(2)) return {recomposed(u.vectors, op.gradient(1), flipped(v.vectors))};

  // Turning both sides alike divides by the values' differences, and turning them apart by their sums.
  const Variable left = turns(u.vectors, u.gradient);
  const Variable right = turns(v.vectors, v.gradient);
  const Variable middle = quotient_or_zero(left + right, as_row(values) - as_column(values)) +
                          quotient_or_zero(left - right, as_row(values) + as_column(values));
  Variable columns = matmul(u.vectors, set_diagonal(middle, op.gradient(1)));
  if (u.may_be_tall && op.has_gradient(0)) columns += u.leaving(values);
  Variable gradient = outer_products(columns, v.vectors);
  return {v.may_be_tall && op.has_gradient(2) ? gradient + outer_products(u.vectors, v.leaving(values)) : gradient};
}

// What each position of the longer side adds to the default cutoff.
double epsilon_of(DType dtype) {
  return dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

Kernel pinv_kernel(const KernelContext& op) {
  const kernels::Matrices a = matrices_of(op);
  const auto& given = op.attribute<std::vector<double>>("cutoff");
  return kernels::pinv(
      a, given.empty() ? static_cast<double>(std::max(a.rows, a.columns)) * epsilon_of(a.dtype) : given.front());
}

Variable decompose_pinv(const BuildContext& op) {
  const Variable& a = op.input(0);
  const auto& given = op.attribute<std::vector<double>>("cutoff");
  if (given.size() > 1 || (!given.empty() && !(given.front() >= 0)))
    fail("the cutoff must be one number, and not negative");
  const auto [u, s, vt] = svd(a);
  const Variable cutoff = given.empty()
                              ? greatest(Size(a, -2), Size(a, -1)).scalar(op.graph(), a.dtype()) * epsilon_of(a.dtype())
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

void add_eigenvalues(OpDefs& all) {
  all.push_back({
      .name = "eigh",
      .summary = "The eigenvalues, in rising order, and the eigenvectors of a matrix's symmetric part.",
      .tensorflow_name = "SelfAdjointEigV2",
      .outputs = 2,
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a = MatrixDims::square(op);
        return {a.with({a.rows}), op.type(0)};
      },
      .doDiff = sparing_masked(differentiate_eigh),
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::eigh(matrices_of(op), Vectors::thin); },
  });
  all.push_back({
      .name = "eigvalsh",
      .summary = "eigh's values alone.",
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims a = MatrixDims::square(op);
        return {a.with({a.rows})};
      },
      .batch = batch_matrices,
      .decompose = [](const BuildContext& op) -> Variables { return {eigh(op.input(0)).values}; },
      .kernel = [](const KernelContext& op) { return kernels::eigh(matrices_of(op), Vectors::none); },
  });
}

void add_singular_values(OpDefs& all) {
  all.push_back({
      .name = "svd",
      .summary = "The singular value decomposition: u, the values in falling order, and the transpose of v.",
      .tensorflow_name = "Svd",
      .samediff_names = {"SDLinalg.svd"},
      .outputs = 3,
      .attributes = {{"full", false}},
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
            return kernels::svd(matrices_of(op), op.attribute<bool>("full") ? Vectors::full : Vectors::thin);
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
