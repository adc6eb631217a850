// Code that calls <cmath>'s functions gives on variables what it gives on plain numbers.
#include <cmath>
#include <limits>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

template <class T>
std::vector<T> cmath_calls(const T& a, const T& b) {
  using std::fabs, std::fmin, std::fmax, std::fdim, std::fma, std::remainder, std::hypot, std::cbrt, std::exp2;
  using std::tgamma, std::ldexp, std::scalbn, std::logb, std::rint, std::nearbyint, std::modf, std::copysign;
  T whole;
  const T fraction = modf(a, &whole);
  return {fabs(a),     fmin(a, b), fmax(a, b), fdim(a, b),   fma(a, b, -(a * b)), remainder(a, b),
          hypot(a, b), cbrt(a),    exp2(a),    tgamma(a),    ldexp(a, 200),       scalbn(a, -3),
          logb(a),     rint(a),    fraction,   nearbyint(a), copysign(a, b),      whole};
}

template <class T>
bool is_within_four_ulp(T got, T want) {
  if (!std::isfinite(want)) return std::isnan(want) ? std::isnan(got) : got == want;
  using Limits = std::numeric_limits<T>;
  return std::abs(got - want) <= 4 * std::max(Limits::epsilon() * std::abs(want), Limits::denorm_min());
}

template <class T>
void check_cmath_calls() {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> values{0,
                              -T(0),
                              T(0.1),
                              T(-2.5),
                              5,
                              T(-27),
                              T(33.3),
                              -1,
                              Limits::max() / 2,
                              Limits::denorm_min(),
                              T(1e-30),
                              -Limits::infinity(),
                              Limits::infinity(),
                              Limits::quiet_NaN()};
  const Graph graph;
  const Variable all = graph.constant(Tensor({std::ssize(values)}, values));
  const Variable a = broadcast_to(expand_dims(all, 1), {values.size(), values.size()});
  const std::vector<Tensor> results = eval(cmath_calls(a, transpose(a)));
  for (std::size_t i = 0; i < values.size() * values.size(); ++i) {
    const T x = values[i / values.size()];
    const T y = values[i % values.size()];
    const std::vector<T> wanted = cmath_calls(x, y);
    for (std::size_t call = 0; call < wanted.size(); ++call) {
      const T got = results[call].data<T>()[i];
      CAPTURE(call, x, y, got, wanted[call]);
      CHECK(is_within_four_ulp(got, wanted[call]));
    }
  }
  const std::vector<Tensor> tests = eval({isnan(all), isinf(all), isfinite(all), signbit(all)});
  for (std::size_t i = 0; i < values.size(); ++i) {
    CHECK(tests[0].data<bool>()[i] == std::isnan(values[i]));
    CHECK(tests[1].data<bool>()[i] == std::isinf(values[i]));
    CHECK(tests[2].data<bool>()[i] == std::isfinite(values[i]));
    CHECK(tests[3].data<bool>()[i] == std::signbit(values[i]));
  }
}

}  // namespace

TEST_CASE("the functions of <cmath> agree with the standard library", "[cmath]") {
  check_cmath_calls<double>();
  check_cmath_calls<float>();

  const Variables folded = cmath_calls<Variable>(0.1, -3);
  const std::vector<double> wanted = cmath_calls<double>(0.1, -3);
  for (std::size_t call = 0; call < wanted.size(); ++call) {
    CHECK(folded[call].is_literal());
    CHECK(is_within_four_ulp(eval(folded[call]).item<double>(), wanted[call]));
  }

  const Graph graph;
  const Variable x = graph.constant(reals({0.5, -2.5, 0.49999999999999994, 3}));
  CHECK(eval(lround(x)).to_vector<int>() == std::vector{1, -3, 0, 3});
  CHECK(eval(hypot(x[3], 4, 12)).item<double>() == 13);
  CHECK(eval(exp2(x[3] * 20)).item<double>() == 0x1p60);
  CHECK(eval(ldexp(x[0], graph.constant(4))).item<double>() == 8);
  CHECK(eval(lerp(1e20, x[3], 1)).item<double>() == 3);
  CHECK(eval(fmax(graph.constant(-2), 1)).item<int>() == 1);
  CHECK(hypot(cast(x, float16), 1).dtype() == float16);
  CHECK_THROWS_WITH(exp2(graph.constant(-2)), says("floating type"));
  CHECK_THROWS_WITH(hypot(cast(x, float16), cast(x, float32)), says("same type"));
}

TEST_CASE("the functions of <cmath> have the right derivatives", "[cmath]") {
  const Graph graph;
  const Variable a = graph.parameter("a", reals({0.7, -2.3, 3.4}));
  const Variable b = graph.parameter("b", reals({1.9, 0.9, -0.6}));
  Variables calls = cmath_calls(a, b);
  // The rounding error of a product is noise, and 2^200 would drown the others.
  calls[4] = lerp(a, b, a * b);
  calls[10] = hypot(a, b, a * b);
  const GradientCheck check = check_gradients(stack(calls), {a, b}, {}, {.order = 2});
  CAPTURE(to_string(check));
  CHECK(check.passed);

  const Variable zero = graph.parameter("zero", reals({0, 0}));
  const Variable length = hypot(zero[0], zero[1]);
  CHECK(eval(grad(length, zero)).to_vector<double>() == std::vector<double>{0, 0});
  CHECK(eval(hessian(length * length, zero)).to_vector<double>() == std::vector<double>{2, 0, 0, 2});
  CHECK(eval(grad(fmin(a, std::nan("")), a)).to_vector<double>() == std::vector<double>{1, 1, 1});
}

}  // namespace dodiff::testing
