#include <algorithm>
#include <cmath>
#include <numbers>

#include "dodiff/ops/activations.hpp"
#include "transforms/idioms/term.hpp"

// x/2 * (1 + erf(x / sqrt(2))) and x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x³))), however they are bracketed.
// Keras writes the first gate as erfc(-x / sqrt(2)).
namespace dodiff::idioms {
namespace {

// The coefficients of 1, x, x² and x³.
using Cubic = std::array<double, 4>;

constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Cubic kErfArgument{0, 1 / std::numbers::sqrt2, 0, 0};
constexpr Cubic kTanhArgument{0, kLinear, 0, 0.044715 * kLinear};
// Reading the gate, 1 + erf or 1 + tanh, as x² turns the whole into this.
constexpr Cubic kGate{0, 0, 1, 0};
constexpr Cubic kWhole{0, 0, 0, 0.5};

std::optional<Cubic> product_of(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// Reads expressions as cubics in x. Only moderate, positive constants are taken: nothing then cancels or overflows
// on the way, so expressions with the same coefficients differ by rounding alone.
struct CubicReader {
  Term x;
  std::optional<Term> gate{};

  std::optional<Cubic> read(const Term& term, int depth = 6) const {
    if (term == x) return Cubic{0, 1, 0, 0};
    if (term == gate) return kGate;
    if (const std::optional<double> number = term.number()) {
      return *number > 0.01 && *number < 100 ? std::optional(Cubic{*number, 0, 0, 0}) : std::nullopt;
    }
    const bool is_binary =
        term.is(builtin::add) || term.is(builtin::multiply) || term.is(builtin::divide) || term.is(builtin::pow);
    if (depth == 0 || !(is_binary || term.is(builtin::square))) return std::nullopt;
    const std::optional<Cubic> a = read(term[0], depth - 1);
    const std::optional<Cubic> b = a && is_binary ? read(term[1], depth - 1) : a;
    return a && b ? combine(term, *a, *b) : std::nullopt;
  }

  static std::optional<Cubic> combine(const Term& term, Cubic a, const Cubic& b) {
    if (term.is(builtin::add)) {
      std::ranges::transform(a, b, a.begin(), std::plus());
      return a;
    }
    if (term.is(builtin::divide)) return term[1].number() ? product_of(a, {1 / b[0], 0, 0, 0}) : std::nullopt;
    if (!term.is(builtin::pow)) return product_of(a, b);
    const std::optional<Cubic> squared = product_of(a, a);
    if (squared && term[1].number() == 3) return product_of(*squared, a);
    return term[1].number() == 2 ? squared : std::nullopt;
  }

  bool reads_as(const Term& term, const Cubic& expected) const {
    const std::optional<Cubic> found = read(term);
    const auto agree = [&](double a, double b) { return std::abs(a - b) <= rounding(x.type().dtype) * b; };
    return found && std::ranges::equal(*found, expected, agree);
  }

  // What a product of a few constants may be off by.
  static double rounding(DType dtype) {
    if (dtype == float64) return 1e-15;
    return dtype == float32 ? 3e-7 : 1e-2;
  }
};

// Whether `visit` holds for a factor of the product, or for a factor's factor.
template <class Visit>
bool any_factor(const Term& product, const Visit& visit, int depth = 2) {
  if (depth == 0 || !(product.is(builtin::multiply) || product.is(builtin::divide))) return false;
  return visit(product[0]) || visit(product[1]) || any_factor(product[0], visit, depth - 1) ||
         any_factor(product[1], visit, depth - 1);
}

// Whether the term is -x / sqrt(2), with the sign on x or on the constant.
bool is_erfc_argument(const Term& term, const Term& x) {
  if (!term.is(builtin::multiply) && !term.is(builtin::divide)) return false;
  const auto holds = [&](const Term& variable, const Term& constant) {
    const bool negated = variable.is(builtin::negative) && variable[0] == x;
    const double number = constant.number().value_or(0) * (negated ? 1 : -1);
    const double factor = term.is(builtin::divide) ? 1 / number : number;
    return (negated || variable == x) &&
           std::abs(factor * std::numbers::sqrt2 - 1) <= CubicReader::rounding(x.type().dtype);
  };
  return holds(term[0], term[1]) || (term.is(builtin::multiply) && holds(term[1], term[0]));
}

bool has_gelu_argument(const Term& curve, const Term& x) {
  if (curve.is(builtin::erfc)) return is_erfc_argument(curve[0], x);
  return CubicReader{.x = x}.reads_as(curve[0], curve.is(builtin::tanh) ? kTanhArgument : kErfArgument);
}

std::optional<Term> curve_of_gate(const Term& gate) {
  if (gate.is(builtin::erfc)) return gate;
  if (!gate.is(builtin::add)) return std::nullopt;
  for (const auto& [curve, one] : gate.either_order()) {
    if ((curve.is(builtin::erf) || curve.is(builtin::tanh)) && one.number() == 1) return curve;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Idiom> match_gelu(const Term& term) {
  std::optional<Idiom> idiom;
  any_factor(term, [&](const Term& gate) {
    const std::optional<Term> curve = curve_of_gate(gate);
    return curve && any_factor(term, [&](const Term& x) {
             const bool approximate = curve->is(builtin::tanh);
             if (x.type() != term.type() || !CubicReader{.x = x, .gate = gate}.reads_as(term, kWhole) ||
                 !has_gelu_argument(*curve, x)) {
               return false;
             }
             idiom = {.inputs = {x.id()}, .build = [approximate](const Variables& in) {
                        return gelu(in[0], {.approximate = approximate});
                      }};
             return true;
           });
  });
  return idiom;
}

}  // namespace dodiff::idioms
