#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/normalization.hpp"
#include "transforms/idioms/term.hpp"

// (x - mean) / sqrt(variance + epsilon) over the last axes, with or without a scale and a bias. RMS norm is
// the same without the mean and the bias.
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

// The norm of x over these axes, if the radicand adds a constant to a term for which `is_variance` holds.
template <class IsVariance>
std::optional<Norm> norm_over(const Term& x, const Sizes& axes, const Term& radicand, const IsVariance& is_variance) {
  if (axes.front() != -std::ssize(axes)) return std::nullopt;
  const Dims& dims = x.shape().dims();
  const Shape normalized = Dims(dims.end() + axes.front(), dims.end());
  for (const auto& [variance, epsilon] : radicand.either_order()) {
    const double number = epsilon.number().value_or(-1);
    if (number >= 0 && normalized.is_static() && is_variance(variance)) {
      return Norm{.x = x, .normalized = normalized, .epsilon = number};
    }
  }
  return std::nullopt;
}

// These two match numerator / sqrt(radicand), where the radicand is a sum.
using RatioMatcher = std::optional<Norm> (*)(const Term& numerator, const Term& radicand);

std::optional<Norm> standardizing_ratio(const Term& numerator, const Term& radicand) {
  const std::optional<Centered> distance = centered_by(numerator, builtin::subtract);
  if (!distance) return std::nullopt;
  return norm_over(distance->x, distance->axes, radicand,
                   [&](const Term& term) { return is_variance_of(term, *distance); });
}

std::optional<Norm> rms_ratio(const Term& x, const Term& radicand) {
  const Term average = radicand[0].is(builtin::mean) ? radicand[0] : radicand[1];
  if (!average.is(builtin::mean)) return std::nullopt;
  const Term squares = average[0];
  const bool is_square = squares.is(builtin::square) || (squares.is(builtin::multiply) && squares[1] == x) ||
                         (squares.is(builtin::pow) && squares[1].number() == 2);
  const std::optional<Sizes> axes =
      is_square && squares[0] == x && squares.shape().has_rank() && squares.shape().rank() == x.shape().rank()
          ? reduced_axes(average, builtin::mean, squares)
          : std::nullopt;
  return axes ? norm_over(x, *axes, radicand, [&](const Term& term) { return term == average; }) : std::nullopt;
}

// The x of 1 / sqrt(x).
std::optional<Term> inverted_radicand(const Term& term) {
  if (term.is(builtin::rsqrt) || (term.is(builtin::pow) && term[1].number() == -0.5)) return term[0];
  if (term.is(builtin::reciprocal) && term[0].is(builtin::sqrt)) return term[0][0];
  const bool inverts = term.is(builtin::divide) && term[0].number() == 1 && term[1].is(builtin::sqrt);
  return inverts ? std::optional(term[1][0]) : std::nullopt;
}

template <RatioMatcher kRatio>
std::optional<Norm> plain_norm(const Term& term) {
  if (term.is(builtin::divide) && term[1].is(builtin::sqrt) && term[1][0].is(builtin::add))
    return kRatio(term[0], term[1][0]);
  if (!term.is(builtin::multiply)) return std::nullopt;
  for (const auto& [numerator, factor] : term.either_order()) {
    const std::optional<Term> radicand = inverted_radicand(factor);
    if (radicand && radicand->is(builtin::add)) return kRatio(numerator, *radicand);
  }
  return std::nullopt;
}

// What `inner` matches, alone or combined by `op` with one value for each normalised element.
std::optional<Norm> perhaps_with(const Term& term, const BuiltinOp& op, std::optional<Term> Norm::* part,
                                 std::optional<Norm> (*inner)(const Term&)) {
  if (!term.is(op)) return inner(term);
  for (const auto& [rest, values] : term.either_order()) {
    std::optional<Norm> norm = inner(rest.without_identity());
    if (!norm || values.shape() != norm->normalized) continue;
    (*norm).*part = values;
    return norm;
  }
  return inner(term);
}

template <RatioMatcher kRatio>
std::optional<Norm> scaled_norm(const Term& term) {
  return perhaps_with(term, builtin::multiply, &Norm::scale, plain_norm<kRatio>);
}

// An epsilon of one element can only add axes.
bool has_type_of_input(const Term& term, const Norm& norm) {
  return term.type().dtype == norm.x.type().dtype && term.shape().has_rank() &&
         term.shape().rank() == norm.x.shape().rank();
}

}  // namespace

std::optional<Idiom> match_rms_norm(const Term& term) {
  const std::optional<Norm> norm = scaled_norm<rms_ratio>(term);
  if (!norm || !has_type_of_input(term, *norm)) return std::nullopt;
  Ids inputs{norm->x.id()};
  if (norm->scale) inputs.push_back(norm->scale->id());
  return Idiom{.inputs = std::move(inputs), .build = [norm = *norm](const Variables& in) {
                 const Variable scale = norm.scale ? in[1] : full(in[0].graph(), in[0].dtype(), norm.normalized, 1);
                 return rms_norm(in[0], scale, {.axis = -norm.normalized.rank(), .epsilon = norm.epsilon});
               }};
}

std::optional<Idiom> match_layer_norm(const Term& term) {
  const std::optional<Norm> norm = perhaps_with(term, builtin::add, &Norm::bias, scaled_norm<standardizing_ratio>);
  if (!norm || !has_type_of_input(term, *norm)) return std::nullopt;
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
