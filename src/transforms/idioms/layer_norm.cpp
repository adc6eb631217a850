#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/normalization.hpp"
#include "transforms/idioms/term.hpp"

// (x - mean) / sqrt(variance + epsilon) over the last axes, with or without a scale and a bias.
namespace dodiff::idioms {
namespace {

// x - mean(x), over some axes.
struct Centered {
  Term x;
  Sizes axes;
  bool operator==(const Centered&) const = default;
};

std::optional<Centered> centered_by(const Term& term, const BuiltinOp& op) {
  if (!term.is(op)) return std::nullopt;
  std::optional<Sizes> axes = reduced_axes(term[1], builtin::mean, term[0]);
  return axes ? std::optional(Centered{.x = term[0], .axes = std::move(*axes)}) : std::nullopt;
}

bool is_square_of(const Term& term, const Centered& distance) {
  const auto is_distance = [&](const Term& operand) { return centered_by(operand, builtin::subtract) == distance; };
  if (term.is(builtin::multiply)) return is_distance(term[0]) && is_distance(term[1]);
  if (term.is(builtin::square) || (term.is(builtin::pow) && term[1].number() == 2)) return is_distance(term[0]);
  return centered_by(term, builtin::squared_difference) == distance;
}

bool is_variance_of(const Term& term, const Centered& distance) {
  if (term.is(builtin::mean))
    return reduced_axes(term, builtin::mean, term[0]) == distance.axes && is_square_of(term[0], distance);
  return reduced_axes(term, builtin::variance, distance.x) == distance.axes &&
         term.attribute<double>("correction") == 0;
}

struct Norm {
  Term x;
  Shape normalized;  // x's last sizes
  double epsilon;
  std::optional<Term> scale{};
  std::optional<Term> bias{};
};

// numerator / sqrt(radicand).
std::optional<Norm> norm_of_ratio(const Term& numerator, const Term& radicand) {
  const std::optional<Centered> distance =
      radicand.is(builtin::add) ? centered_by(numerator, builtin::subtract) : std::nullopt;
  if (!distance || distance->axes.front() != -std::ssize(distance->axes)) return std::nullopt;
  const Dims& dims = distance->x.shape().dims();
  const Shape normalized = Dims(dims.end() + distance->axes.front(), dims.end());
  for (const auto& [variance, epsilon] : radicand.either_order()) {
    const double number = epsilon.number().value_or(-1);
    if (number >= 0 && normalized.is_static() && is_variance_of(variance, *distance)) {
      return Norm{.x = distance->x, .normalized = normalized, .epsilon = number};
    }
  }
  return std::nullopt;
}

std::optional<Norm> plain_norm(const Term& term) {
  if (term.is(builtin::divide)) return term[1].is(builtin::sqrt) ? norm_of_ratio(term[0], term[1][0]) : std::nullopt;
  if (!term.is(builtin::multiply)) return std::nullopt;
  for (const auto& [numerator, factor] : term.either_order()) {
    if (factor.is(builtin::rsqrt)) return norm_of_ratio(numerator, factor[0]);
    if (factor.is(builtin::reciprocal) && factor[0].is(builtin::sqrt)) return norm_of_ratio(numerator, factor[0][0]);
  }
  return std::nullopt;
}

// What `inner` matches, alone or combined by `op` with one value for each normalised element.
std::optional<Norm> perhaps_with(const Term& term, const BuiltinOp& op, std::optional<Term> Norm::* part,
                                 std::optional<Norm> (*inner)(const Term&)) {
  if (!term.is(op)) return inner(term);
  for (const auto& [rest, values] : term.either_order()) {
    std::optional<Norm> norm = inner(rest);
    if (!norm || values.shape() != norm->normalized) continue;
    (*norm).*part = values;
    return norm;
  }
  return inner(term);
}

std::optional<Norm> scaled_norm(const Term& term) {
  return perhaps_with(term, builtin::multiply, &Norm::scale, plain_norm);
}

}  // namespace

std::optional<Idiom> match_layer_norm(const Term& term) {
  const std::optional<Norm> norm = perhaps_with(term, builtin::add, &Norm::bias, scaled_norm);
  if (!norm || norm->x.type() != term.type()) return std::nullopt;
  Ids inputs{norm->x.id()};
  if (norm->scale) inputs.push_back(norm->scale->id());
  if (norm->bias) inputs.push_back(norm->bias->id());
  return Idiom{.inputs = std::move(inputs), .build = [norm = *norm](const Variables& in) {
                 const auto all = [&](double value) {
                   return full(in[0].graph(), in[0].dtype(), norm.normalized, value);
                 };
                 const Variable scale = norm.scale ? in[1] : all(1);
                 const Variable bias = norm.bias ? in.back() : all(0);
                 return layer_norm(in[0], scale, bias, {.axis = -norm.normalized.rank(), .epsilon = norm.epsilon});
               }};
}

}  // namespace dodiff::idioms
