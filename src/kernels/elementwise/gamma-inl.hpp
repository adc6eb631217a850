// Vector versions of gamma.hpp's functions, which serve positive arguments themselves.
#if defined(DODIFF_KERNELS_GAMMA_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_GAMMA_INL
#undef DODIFF_KERNELS_GAMMA_INL
#else
#define DODIFF_KERNELS_GAMMA_INL
#endif

#include "kernels/common/math-inl.hpp"
#include "kernels/elementwise/gamma.hpp"
#include "platform/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

// How many terms the asymptotic series need.
template <class T>
inline constexpr int kAsymptoticTerms = sizeof(T) == 4 ? 3 : 8;

// The Taylor series of (lgamma(centre + t) - lgamma(centre)) / t, for t within a quarter of the centre. After the
// slope, its terms are Hurwitz's ζ(k, centre) / k with alternating signs.
template <class T>
constexpr auto lgamma_series(long double centre, long double slope) {
  constexpr int kDirect = 200;
  std::array<T, sizeof(T) == 4 ? 13 : 27> terms{static_cast<T>(slope)};
  std::array<long double, kDirect + 1> powers{};
  for (int n = 0; n <= kDirect; ++n) powers[n] = 1 / (centre + n);
  for (int k = 2; k <= std::ssize(terms); ++k) {
    long double zeta = 0;
    for (int n = kDirect; n >= 0; --n) zeta += powers[n] /= centre + n;
    // Euler and Maclaurin's formula gives the rest.
    const long double last = centre + kDirect;
    zeta += powers[kDirect] *
            (last / (k - 1) - 0.5L + k / (12 * last) - k * (k + 1) * (k + 2) / (720 * last * last * last));
    terms[k - 1] = static_cast<T>((k % 2 == 0 ? zeta : -zeta) / k);
  }
  return terms;
}

inline constexpr long double kEuler = std::numbers::egamma_v<long double>;
template <class T>
inline constexpr auto kLgammaAtOne = lgamma_series<T>(1, -kEuler);
// The slope is 2 - kEuler - 2 ln 2, which would cancel where long double is no wider than double.
template <class T>
inline constexpr auto kLgammaBetween = lgamma_series<T>(1.5, 0.036489973978576520559L);
template <class T>
inline constexpr auto kLgammaAtTwo = lgamma_series<T>(2, 1 - kEuler);

template <class T>
HWY_NOINLINE Vector<T> vector_lgamma(Vector<T> x) {
  const auto one = splat<T>(1);
  const auto usual = hn::And(x > splat<T>(0), x < splat<T>(0x1p60));
  const auto far = x >= splat<T>(kAsymptotic);
  // Γ(x + 1) = x Γ(x) brings x to 2 + t, by a factor that multiplies above it and divides below it.
  const auto steps = hn::IfThenZeroElse(far, hn::Round(x));
  const auto t = x - steps;
  auto factor = hn::IfThenElse(steps < splat<T>(2), x, one);
  for (int step = 2; step < kAsymptotic; ++step) {
    factor = hn::IfThenElse(steps > splat<T>(step), factor * (t + splat<T>(step)), factor);
  }
  factor = hn::IfThenElse(hn::AndNot(far, steps < one), hn::MulAdd(x, x, x), factor);
  const auto logarithm = vector_log<T>(factor);
  auto near = hn::MulAdd(t, polynomial<T>(t, kLgammaAtTwo<T>),
                         hn::IfThenElse(steps < splat<T>(2), hn::Neg(logarithm), logarithm));
  // From the first zero to past the minimum, that sum would cancel.
  constexpr T kBetween = -0.12078223763524522235;  // log(sqrt(pi) / 2)
  const auto u = x - splat<T>(1.5);
  near = hn::IfThenElse(magnitude<T>(u) <= splat<T>(0.25),
                        hn::MulAdd(u, polynomial<T>(u, kLgammaBetween<T>), splat(kBetween)), near);
  near = hn::IfThenElse(magnitude<T>(x - one) < splat<T>(0.25),
                        hn::MulAdd(t, polynomial<T>(t, kLgammaAtOne<T>), splat<T>(0)), near);

  const auto inverse = one / x;
  auto series = splat<T>(0);
  DODIFF_UNROLL(8)
  for (int k = kAsymptoticTerms<T>; k > 0; --k) {
    series = hn::MulAdd(series, inverse * inverse, splat(static_cast<T>(kBernoulli[k - 1] / (2 * k * (2 * k - 1)))));
  }
  constexpr T kOffset = 0.41893853320467274178;  // (log(2 pi) - 1) / 2
  const auto stirling = hn::MulAdd(x - splat<T>(0.5), logarithm - one, hn::MulAdd(series, inverse, splat(kOffset)));
  return unless<T>(
      hn::Not(usual), hn::IfThenElse(far, stirling, near), [](T a) { return static_cast<T>(platform::log_gamma(a)); },
      x);
}

// The sum of (x + k)^-(order + 1): its first terms one by one, and the rest by Euler and Maclaurin's formula.
template <class T>
HWY_NOINLINE Vector<T> vector_polygamma(int order, Vector<T> x) {
  // Beyond this, powers leave float32's range long before the result does.
  constexpr int kHighestOrder = 3;
  const auto scalar = [order](T a) { return static_cast<T>(polygamma(order, a)); };
  if (order > kHighestOrder) return by_lane<T>(scalar, x);
  const auto one = splat<T>(1);
  const auto power = [order, one](Vector<T> base) {
    auto result = one;
    for (int k = 0; k < order; ++k) result = result * base;
    return result;
  };
  const auto usual = hn::And(x > splat<T>(0), x < splat<T>(0x1p40));
  const auto asymptotic = splat(static_cast<T>(kAsymptotic + 2 * order));
  auto moved = hn::IfThenElse(usual, x, asymptotic);
  auto sum = splat<T>(0);
  for (auto small = moved < asymptotic; !hn::AllFalse(Tag<T>(), small); small = moved < asymptotic) {
    const auto inverse = one / moved;
    sum = sum + hn::IfThenElseZero(small, power(inverse) * inverse);
    moved = moved + hn::IfThenElseZero(small, one);
  }
  const auto inverse = one / moved;
  auto tail = inverse * splat<T>(0.5);
  auto term = inverse * inverse * splat(static_cast<T>(order + 1) / 2);
  DODIFF_UNROLL(8)
  for (int k = 1; k <= kAsymptoticTerms<T>; ++k) {
    tail = hn::MulAdd(splat(static_cast<T>(kBernoulli[k - 1])), term, tail);
    term = term * (inverse * inverse *
                   splat(static_cast<T>((order + 2 * k) * (order + 2 * k + 1)) * (T{1} / ((2 * k + 1) * (2 * k + 2)))));
  }
  const auto integral = order == 0 ? hn::Neg(vector_log<T>(moved)) : splat(1 / static_cast<T>(order));
  const auto result = hn::MulAdd(tail + integral, power(inverse), sum) * splat(static_cast<T>(polygamma_factor(order)));
  return unless<T>(hn::Not(usual), result, scalar, x);
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
