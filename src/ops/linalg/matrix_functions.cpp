#include <array>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/special.hpp"
#include "kernels/linalg/square_root.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/sparsity_rules.hpp"

// The exponential and the square root of a general matrix.
namespace dodiff {
namespace ops {
namespace {

// The work triples with each order of derivative.
constexpr std::size_t kMostExpmDirections = 8;

// A matrix with its mixed derivatives along some directions. Entry s is the derivative along the directions whose bits
// are set in s. An undefined entry is zero.
using Jet = Variables;

void add_term(Variable& total, const Variable& term) { total = total.defined() ? total + term : term; }

Jet jet_product(const Jet& a, const Jet& b) {
  Jet result(a.size());
  for (std::size_t left = 0; left < a.size(); ++left) {
    for (std::size_t right = 0; right < b.size(); ++right) {
      if ((left & right) == 0 && a[left].defined() && b[right].defined())
        add_term(result[left | right], matmul(a[left], b[right]));
    }
  }
  return result;
}

// exp(x) - 1 by its Taylor polynomial of degree 16, in six products (the Paterson-Stockmeyer scheme).
Jet taylor_excess(const Jet& x) {
  constexpr std::size_t kDegree = 16;
  constexpr std::size_t kPowers = 4;
  std::array<Jet, kPowers> powers{x};
  for (std::size_t i = 1; i < kPowers; ++i) powers.at(i) = jet_product(powers.at(i - 1), x);
  double factorial = 1;
  for (std::size_t term = 2; term <= kDegree; ++term) factorial *= static_cast<double>(term);
  Jet total(x.size());
  for (std::size_t term = kDegree; term > 0; --term) {
    if (term % kPowers == 0) total = jet_product(powers.back(), total);
    const Jet& power = powers.at((term - 1) % kPowers);
    for (std::size_t entry = 0; entry < x.size(); ++entry) {
      if (power[entry].defined()) add_term(total[entry], power[entry] * (1 / factorial));
    }
    factorial /= static_cast<double>(term);
  }
  return total;
}

// How often to halve each matrix, as [..., 1, 1], for a norm of at most 1/4. There the polynomial's derivatives up to
// order 5 are exact to rounding. It is 0 for a norm that is NaN or nearly overflows, whose result is then not finite.
Variable halvings_for(const Variable& a) {
  const Variable norm = max(sum(abs(a), -2, true), -1, true);
  return where(logical_and(norm > 0.25, norm < 0x1p990), ceil(log2(norm)) + 2, 0);
}

// 2^exponent. Rounding to half the digits removes the error of pow.
Variable exact_power_of_two(const Variable& exponent) {
  const Variable nearly = pow(2, exponent);
  const Variable spread = nearly * (0x1p27 + 1);
  return spread - (spread - nearly);
}

// Squares diag(ones) + excess, where `ones` holds zeros and ones. An element of the diagonal is kept as its distance
// from 1 until it falls to 1/2. So neither the slow modes of a stiff matrix nor those that decay lose their digits.
void square_in_parts(Variable& ones, Jet& excess) {
  const Variable next = cast(ones + diagonal(excess[0]) > 0.5, float64);
  excess[0] += diag_embed(ones - next);
  ones = next;
  const Variable weights = expand_dims(ones, -1) + expand_dims(ones, -2);
  const Jet squared = jet_product(excess, excess);
  for (std::size_t entry = 0; entry < excess.size(); ++entry)
    excess[entry] = squared[entry] + chain(weights, excess[entry]);
}

// Scaling and squaring. The derivatives ride along in a jet, so that the loop stores nothing for a gradient and the
// directions' sizes do not affect the scaling.
Variable decompose_expm(const BuildContext& op) {
  const Variable a = cast(op.input(0), float64);
  const Variable halvings = halvings_for(a);
  const Variable scale = exact_power_of_two(-halvings);
  const std::size_t directions = op.inputs().size() - 1;
  Jet x(std::size_t{1} << directions);
  x[0] = a * scale;
  for (std::size_t i = 0; i < directions; ++i) x[std::size_t{1} << i] = cast(op.input(i + 1), float64) * scale;

  // The carries are the jet, the ones and the number of squarings so far.
  Variables carries = taylor_excess(x);
  carries.push_back(ones_like(diagonal(a)));
  carries.push_back(scalar_like(a, 0));
  const Variable most = max(halvings);
  const auto step = [&](Variables current) {
    Jet excess(current.begin(), current.end() - 2);
    Variable ones = current[x.size()];
    square_in_parts(ones, excess);
    const Variable is_active = current.back() < halvings;
    for (std::size_t entry = 0; entry < x.size(); ++entry)
      current[entry] = where(is_active, excess[entry], current[entry]);
    current[x.size()] = where(squeeze(is_active, -1), ones, current[x.size()]);
    current.back() += 1;
    return current;
  };
  carries = while_loop([&](const Variables& current) { return current.back() < most; }, step, carries);
  return cast(directions == 0 ? carries[0] + diag_embed(carries[1]) : carries[x.size() - 1], op.input(0).dtype());
}

// The result's inner product with a gradient is a derivative of trace(exp(a)), which is symmetric in its directions.
// The transposed gradient is one more of them.
Gradients differentiate_expm(const DiffContext& op) {
  if (op.wants(0) && op.inputs().size() > kMostExpmDirections)
    fail("expm has derivatives up to order {}", kMostExpmDirections);
  Gradients gradients(op.inputs().size());
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    if (!op.wants(input)) continue;
    Variables inputs = op.inputs();
    (input == 0 ? inputs.emplace_back() : inputs[input]) = flipped(op.gradient());
    gradients[input] =
        unless_masked_out(flipped(apply_op("expm", inputs)), {op.gradient()}, {op.input(0), op.output()});
  }
  return gradients;
}

Gradients differentiate_sqrtm_bp(const DiffContext& op) {
  const Variable at_right = apply_op("sqrtm_bp", {flipped(op.input(0)), op.gradient()});
  const Variable at_root = -(outer_products(at_right, op.output()) + inner_products(op.output(), at_right));
  return {unless_masked_out(at_root, {op.gradient()}, {op.output()}), at_right};
}

}  // namespace

void add_matrix_function_ops(OpDefs& all) {
  OpDef& exponential = add_composite(
      all, {"expm", "The exponential of a square matrix, differentiated along each further input."},
      {.inputs = {1, kMostExpmDirections + 1}, .takes = Takes::reals, .traits = Trait::costly}, decompose_expm);
  exponential.infer = infer_with_directions;
  exponential.doDiff = differentiate_expm;
  exponential.batch = batch_matrices;
  all.push_back({
      .name = "sqrtm",
      .summary = "The principal square root of a square matrix. Without `check`, one that has no real root gives NaN.",
      .attributes = {{"check", true}},
      .traits = Trait::costly,
      .infer = infer_with_directions,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {apply_op("sqrtm_bp", {flipped(op.output()), op.gradient()})};
      },
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::sqrtm(checked_matrices_of(op)); },
  });
  all.push_back({
      .name = "sqrtm_bp",
      .summary = "The z with x z + z x = c. For a matrix's square root x, that is its derivative along c.",
      .inputs = 2,
      .traits = Trait::costly,
      .infer = infer_with_directions,
      .doDiff = differentiate_sqrtm_bp,
      .batch = batch_matrices,
      .sparsity = sparsity_of_matrices,
      .kernel = [](const KernelContext& op) { return kernels::sqrtm_bp(matrices_of(op)); },
  });
}

}  // namespace ops

Variable expm(const Input& a) { return apply_op("expm", {a}); }
Variable sqrtm(const Input& a) { return apply_op("sqrtm", {a}); }

}  // namespace dodiff
