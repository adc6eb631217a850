#include "dodiff/ops/linalg_status.hpp"

#include <functional>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "ops/linalg/degeneracy.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/size.hpp"

// The values and the status come from a run that does not check its matrices. The derivatives are those of a twin, in
// which a regular matrix has replaced each one that failed. Masking the results alone would not do, because a matrix
// product turns a zero gradient and a NaN into NaN. A plan runs the twin only as far as a derivative reads it.
namespace dodiff {
namespace ops {
namespace {

struct Problem {
  const char* function;
  Variable matrix;
  // The right-hand side, of a solve.
  Variable right{};
  // Returns the results for the matrix and any right-hand side. Without `check`, it does not throw for their values.
  std::function<Variables(const Variables& inputs, bool check)> compute{};
  // Returns whether each matrix is usable, apart from its results being finite. By default it must be finite too.
  std::function<Variable(const Variable& matrix, const Variables& results)> is_usable{};
};

// The last `count` axes, which is 1 or 2.
Integers last_axes(int count) { return count == 1 ? Integers{-1} : Integers{-2, -1}; }

Variable is_all_finite(const Variable& x, int axes = 2) { return all(is_finite(x), last_axes(axes)); }

// x where its matrix is `ok`, and `otherwise` elsewhere. Each matrix has `axes` axes of x.
Variable kept_if(const Variable& ok, const Variable& x, int axes, const Operand& otherwise) {
  return where(expand_dims(ok, last_axes(axes)), x, otherwise);
}

Variable identity_like(const Variable& x) { return eye(x.graph(), x.dtype(), integers_of({Size(x, -2), Size(x, -1)})); }

// What the identity matrix would give in place of a result.
Variable result_of_identity(const Variable& result, int axes) {
  if (axes == 2) return identity_like(result);
  return is_floating(result.dtype()) ? scalar_like(result, 1) : arange(result.graph(), Size(result, -1));
}

// A diagonal matrix whose eigenvalues are distinct and in (0, 1], so that every factorisation has a derivative there.
Variable regular_like(const Variable& a) {
  const Size columns(a, -1);
  const Variable steps = cast(arange(a.graph(), columns) + 1, float32) / columns.scalar(a.graph(), float32);
  return identity_like(a) * cast(steps, a.dtype());
}

// The results, and then the status.
Variables add_attempt(const Problem& problem) {
  const Variable& a = problem.matrix;
  const Variable& b = problem.right;
  expect_rank("the matrix", a, 2);
  const auto axes_of = [&](const Variable& result) {
    return b.defined() ? std::min(b.rank(), 2) : 2 + result.rank() - a.rank();
  };

  Variables inputs{stop_gradient(a)};
  if (b.defined()) inputs.push_back(stop_gradient(b));
  Variables results = problem.compute(inputs, false);
  const Variable is_usable = problem.is_usable ? problem.is_usable(inputs[0], results) : is_all_finite(inputs[0]);
  Variable ok = is_usable;
  for (const Variable& result : results) {
    if (is_floating(result.dtype())) ok = logical_and(ok, is_all_finite(result, axes_of(result)));
  }

  // A matrix that many right-hand sides share is replaced only for its own fault, so it is still factorised once.
  inputs[0] = kept_if(b.defined() ? is_usable : ok, a, 2, regular_like(a));
  if (b.defined()) inputs[1] = kept_if(ok, b, axes_of(b), 0);
  // A batch of vectors would be taken for a matrix.
  const bool is_vector = b.defined() && b.rank() == 1;
  if (is_vector) inputs[1] = expand_dims(inputs[1], -1);
  Variables twins = problem.compute(inputs, true);
  if (is_vector) twins[0] = squeeze(twins[0], -1);

  for (std::size_t i = 0; i < results.size(); ++i) {
    Variable& result = results[i];
    const int axes = axes_of(result);
    result = kept_if(ok, result, axes, b.defined() ? scalar_like(b, 0) : result_of_identity(result, axes));
    if (!is_floating(result.dtype())) continue;
    result = apply_op("with_derivative_of", {stop_gradient(result), kept_if(ok, twins[i], axes, 0)});
  }
  results.push_back(ok);
  return results;
}

Variables attempt(const Problem& problem) {
  return all_or_nothing(problem.function, problem.matrix.graph(), [&] { return add_attempt(problem); });
}

Attempt<Variable> attempt_one(const Problem& problem) {
  const Variables results = attempt(problem);
  return {.value = results[0], .ok = results[1]};
}

// Computes an op that has the attribute "check".
auto checked_op(const char* op, Attributes attributes = {}) {
  return [op, attributes = std::move(attributes)](const Variables& inputs, bool check) {
    return add_node(inputs[0].graph(), op, inputs, with(attributes, {{"check", check}}));
  };
}

// Computes an op that never throws.
auto plain_op(const char* op, Attributes attributes = {}) {
  return [op, attributes = std::move(attributes)](const Variables& inputs, bool /*check*/) {
    return add_node(inputs[0].graph(), op, inputs, attributes);
  };
}

Variable has_pivots(const Variable& triangle) {
  return logical_and(is_all_finite(triangle), all(not_equal(diagonal(triangle), 0), -1));
}

// A plan shares this factorisation with that of the solve.
Variable is_invertible(const Variable& a, const Variables& /*results*/) {
  return logical_and(is_all_finite(a), has_pivots(lu(widened(a)).upper));
}

Attributes triangle_attributes(const TriangularOptions& options) {
  return {{"lower", options.lower}, {"transpose", options.transpose}, {"unit_diagonal", options.unit_diagonal}};
}

}  // namespace
}  // namespace ops

Attempt<Variable> try_cholesky(const Input& a) {
  return ops::attempt_one({.function = "try_cholesky", .matrix = a, .compute = ops::checked_op("cholesky")});
}

Attempt<Lu> try_lu(const Input& a) {
  const auto is_usable = [](const Variable& /*matrix*/, const Variables& factors) {
    return ops::has_pivots(factors[1]);
  };
  const Variables results =
      ops::attempt({.function = "try_lu", .matrix = a, .compute = ops::plain_op("lu"), .is_usable = is_usable});
  return {.value = {.lower = results[0], .upper = results[1], .permutation = results[2]}, .ok = results[3]};
}

Attempt<Qr> try_qr(const Input& a, const QrOptions& options) {
  const auto is_usable = [](const Variable& matrix, const Variables& factors) {
    const ops::Size size = least(ops::Size(matrix, -2), ops::Size(matrix, -1));
    const Variable triangle = ops::sliced(ops::sliced(factors[1], -2, 0, size), -1, 0, size);
    return logical_not(any(ops::has_dependent_column(matrix.dtype(), triangle), {-2, -1}));
  };
  const Variables results = ops::attempt({.function = "try_qr",
                                          .matrix = a,
                                          .compute = ops::plain_op("qr", {{"full", options.full}}),
                                          .is_usable = is_usable});
  return {.value = {.q = results[0], .r = results[1]}, .ok = results[2]};
}

Attempt<Svd> try_svd(const Input& a, const SvdOptions& options) {
  const Variables results =
      ops::attempt({.function = "try_svd", .matrix = a, .compute = ops::checked_op("svd", {{"full", options.full}})});
  return {.value = {.u = results[0], .s = results[1], .vt = results[2]}, .ok = results[3]};
}

Attempt<Eigh> try_eigh(const Input& a) {
  const Variables results = ops::attempt({.function = "try_eigh", .matrix = a, .compute = ops::checked_op("eigh")});
  return {.value = {.values = results[0], .vectors = results[1]}, .ok = results[2]};
}

Attempt<Variable> try_solve(const Input& a, const Input& b) {
  return ops::attempt_one({.function = "try_solve",
                           .matrix = a,
                           .right = b,
                           .compute = ops::checked_op("solve"),
                           .is_usable = ops::is_invertible});
}

Attempt<Variable> try_inverse(const Input& a) {
  return ops::attempt_one(
      {.function = "try_inverse", .matrix = a, .compute = ops::checked_op("inverse"), .is_usable = ops::is_invertible});
}

Attempt<Variable> try_triangular_solve(const Input& a, const Input& b, const TriangularOptions& options) {
  const auto is_usable = [&](const Variable& matrix, const Variables& /*results*/) {
    const int gap = options.unit_diagonal ? 1 : 0;
    const Variable read = options.lower ? tril(matrix, -gap) : triu(matrix, gap);
    return options.unit_diagonal ? ops::is_all_finite(read) : ops::has_pivots(read);
  };
  return ops::attempt_one({.function = "try_triangular_solve",
                           .matrix = a,
                           .right = b,
                           .compute = ops::checked_op("triangular_solve", ops::triangle_attributes(options)),
                           .is_usable = is_usable});
}

Attempt<Variable> try_cholesky_solve(const Input& lower, const Input& b) {
  const auto is_usable = [](const Variable& matrix, const Variables& /*results*/) {
    return ops::has_pivots(tril(matrix));
  };
  return ops::attempt_one({.function = "try_cholesky_solve",
                           .matrix = lower,
                           .right = b,
                           .compute = ops::checked_op("cholesky_solve"),
                           .is_usable = is_usable});
}

Attempt<Variable> try_sqrtm(const Input& a) {
  return ops::attempt_one({.function = "try_sqrtm", .matrix = a, .compute = ops::checked_op("sqrtm")});
}

Attempt<Variable> try_symmetric_power(const Input& a, Real exponent) {
  return ops::attempt_one(
      {.function = "try_symmetric_power",
       .matrix = a,
       .compute = ops::checked_op("symmetric_function", {{"function", "power"}, {"exponent", exponent}})});
}

Attempt<Variable> try_symmetric_log(const Input& a) {
  return ops::attempt_one({.function = "try_symmetric_log",
                           .matrix = a,
                           .compute = ops::checked_op("symmetric_function", {{"function", "log"}})});
}

}  // namespace dodiff
