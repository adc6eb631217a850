#include "dodiff/ops/normal.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "ops/support/composite.hpp"

namespace dodiff::ops {
namespace {

constexpr double kPeakDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// Far in the lower tail the distribution is the density over t + 1 / (t + 2 / (t + ...)), where t = -x. Unlike the
// logarithm of a tiny number, this form has derivatives that do not cancel.
Variable log_of_far_tail(const Variable& t) {
  constexpr int kTerms = 20;
  Variable fraction = t;
  for (int term = kTerms; term > 0; --term) fraction = t + term / fraction;
  return (-0.5 * t) * t - log(fraction) + std::log(kPeakDensity);
}

// It computes in float64, because higher derivatives lose a few digits just before the far tail.
Variable decompose_normal_log_cdf(const BuildContext& op) {
  constexpr double kFarTail = 6;
  const Variable x = cast(op.input(0), float64);
  const Variable is_far = x < -kFarTail;
  const Variable tail = normal_cdf(where(x < 0, x, -x));
  const Variable near = where(x < 0, log(tail), log1p(-tail));
  return cast(where(is_far, log_of_far_tail(where(is_far, -x, kFarTail)), near), op.input(0).dtype());
}

// A ratio of two polynomials of degree 7, with the highest coefficients first.
struct Rational {
  std::array<double, 8> above;
  std::array<double, 8> below;

  Variable at(const Variable& x) const {
    const auto horner = [&](const std::array<double, 8>& coefficients) {
      Variable total = x * coefficients[0] + coefficients[1];
      for (const double coefficient : std::span(coefficients).subspan(2)) total = total * x + coefficient;
      return total;
    };
    return horner(above) / horner(below);
  }
};

// Wichura's algorithm AS 241, whose relative error is about 1e-16.
constexpr Rational kCentralQuantile{
    .above = {2.5090809287301226727e+3, 3.3430575583588128105e+4, 6.7265770927008700853e+4, 4.5921953931549871457e+4,
              1.3731693765509461125e+4, 1.9715909503065514427e+3, 1.3314166789178437745e+2, 3.3871328727963666080e+0},
    .below = {5.2264952788528545610e+3, 2.8729085735721942674e+4, 3.9307895800092710610e+4, 2.1213794301586595867e+4,
              5.3941960214247511077e+3, 6.8718700749205790830e+2, 4.2313330701600911252e+1, 1}};
constexpr Rational kNearQuantile{
    .above = {7.7454501427834140764e-4, 2.2723844989269184583e-2, 2.4178072517745061177e-1, 1.2704582524523683826e+0,
              3.6478483247632046050e+0, 5.7694972214606914055e+0, 4.6303378461565452959e+0, 1.4234371107496835773e+0},
    .below = {1.0507500716444168432e-9, 5.4759380849953449460e-4, 1.5198666563616457197e-2, 1.4810397642748007459e-1,
              6.8976733498510000455e-1, 1.6763848301838038494e+0, 2.0531916266377588219e+0, 1}};
constexpr Rational kFarQuantile{
    .above = {2.0103343992922881327e-7, 2.7115555687434875782e-5, 1.2426609473880784386e-3, 2.6532189526576123093e-2,
              2.9656057182850489123e-1, 1.7848265399172913358e+0, 5.4637849111641143699e+0, 6.6579046435011037772e+0},
    .below = {2.0442631033899397856e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5, 7.8686913114561325910e-4,
              1.4875361290850614853e-2, 1.3692988092273580531e-1, 5.9983220655588793769e-1, 1}};

Variable decompose_normal_quantile(const BuildContext& op) {
  const Variable& p = op.input(0);
  const Variable offset = p - 0.5;
  const Variable central = offset * kCentralQuantile.at(0.180625 - square(offset));
  const Variable tail = minimum(p, 1 - p);
  const Variable depth = sqrt(-log(tail));
  const Variable distance = where(depth <= 5, kNearQuantile.at(depth - 1.6), kFarQuantile.at(depth - 5));
  const Variable outer = sign(offset) * where(equal(tail, 0), std::numeric_limits<double>::infinity(), distance);
  return where(abs(offset) <= 0.425, central, outer);
}

}  // namespace

// The decompositions of the first two serve ONNX. In the tails their loops are more accurate.
void add_normal_ops(OpDefs& all) {
  add_unary(all, {"normal_pdf", "The standard normal density."}, Takes::reals, [](auto& x, auto& y, auto& g) {
    return scaled_chain({g, x, y}, -1);
  }).decompose = [](const BuildContext& op) -> Variables { return {kPeakDensity * exp(-0.5 * square(op.input(0)))}; };
  add_unary(all, {"normal_cdf", "The probability that a standard normal draw is at most x."}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, normal_pdf(x)); })
      .decompose = [](const BuildContext& op) -> Variables {
    return {0.5 * erfc(op.input(0) * (-std::numbers::sqrt2 / 2))};
  };
  const Signature elementwise{.takes = Takes::reals, .traits = Trait::elementwise | Trait::costly};
  add_composite(all, {"normal_log_cdf", "The logarithm of normal_cdf, with no underflow."}, elementwise,
                decompose_normal_log_cdf);
  add_composite(all, {"normal_quantile", "The inverse of normal_cdf."}, elementwise, decompose_normal_quantile).doDiff =
      [](const DiffContext& op) -> Gradients { return {chain_divide(op.gradient(), normal_pdf(op.output()))}; };
}

}  // namespace dodiff::ops

namespace dodiff {

Variable normal_pdf(const Input& x) { return apply_op("normal_pdf", {x}); }
Variable normal_cdf(const Input& x) { return apply_op("normal_cdf", {x}); }
Variable normal_log_cdf(const Input& x) { return apply_op("normal_log_cdf", {x}); }
Variable normal_quantile(const Input& probability) { return apply_op("normal_quantile", {probability}); }

}  // namespace dodiff
