// The vectorised loops of the rarer functions of reals. Each is a call, which keeps its loop small.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise/elementwise_rare.cpp"
#include <hwy/foreach_target.h>

#include "kernels/elementwise/elementwise-inl.hpp"
#include "kernels/elementwise/gamma-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// The quotient comes from the exact remainder, since a / b may round up to a whole number.
double scalar_floor_divide(double a, double b) {
  if (b == 0 || std::isinf(a)) return a / b;
  const double remainder = std::fmod(a, b);
  const double quotient = std::copysign(std::round((a - remainder) / b), a / b);
  return remainder == 0 || (remainder < 0) == (b < 0) ? quotient : quotient - 1;
}

template <class T>
struct Rare {
  using V = Vector<T>;
  using Limits = std::numeric_limits<T>;

  // Squares of numbers below this do not overflow, and exponentials of numbers below the other.
  static constexpr T kLarge = 0x1p60;
  static constexpr T kLargeExponent = 80;

  // (atan(t) - t) / t³ as a series in t², with enough terms up to tan(pi/8).
  static constexpr auto kAtanSeries = [] {
    std::array<T, sizeof(T) == 4 ? 9 : 20> terms{};
    for (std::size_t k = 0; k < terms.size(); ++k) terms[k] = (k % 2 == 0 ? -1 : 1) / static_cast<T>(2 * k + 3);
    return terms;
  }();

  static HWY_INLINE V one() { return splat<T>(1); }
  static HWY_INLINE V zero() { return splat<T>(0); }

  static HWY_NOINLINE V tan(V x) {
    const V result = hn::IfThenElse(x == zero(), x, turned_sin<T>(x, 0) / turned_sin<T>(x, 1));
    return unless<T>(magnitude<T>(x) > splat<T>(Fits<T>::kLargestAngle), result, [](T a) { return std::tan(a); }, x);
  }

  // The angle is a whole number of eighths of a turn, and the arctangent of a small ratio.
  static HWY_NOINLINE V atan2(V y, V x) {
    const V up = magnitude<T>(y);
    const V across = magnitude<T>(x);
    const auto steep = up > across;
    const V least = hn::IfThenElse(steep, across, up);
    const V most = hn::IfThenElse(steep, up, across);
    const auto diagonal = least > most * splat<T>(std::numbers::sqrt2_v<T> - 1);
    V ratio = (least - hn::IfThenElseZero(diagonal, most)) / (most + hn::IfThenElseZero(diagonal, least));
    V eighths = hn::IfThenElseZero(diagonal, one());
    for (const auto& [mirrored, around] : {std::pair{steep, T{2}}, std::pair{x < zero(), T{4}}}) {
      eighths = hn::IfThenElse(mirrored, splat(around) - eighths, eighths);
      ratio = hn::IfThenElse(mirrored, hn::Neg(ratio), ratio);
    }
    const V z = ratio * ratio;
    const V rest = hn::MulAdd(ratio * z, polynomial<T>(z, kAtanSeries), eighths * splat<T>(Fits<T>::kHalfPi[1] / 2));
    const V angle = hn::MulAdd(eighths, splat<T>(Fits<T>::kHalfPi[0] / 2), ratio + rest);
    const auto usual = hn::And(most >= splat<T>(Limits::min()), most < splat<T>(Limits::max() / 2));
    return unless<T>(hn::Not(usual), with_sign_of<T>(angle, y), [](T a, T b) { return std::atan2(a, b); }, y, x);
  }

  // sqrt(1 - x²).
  static HWY_INLINE V other_leg(V x) { return hn::Sqrt(fused_multiply_add<T>(hn::Neg(x), x, one())); }

  static HWY_NOINLINE V sinh(V x) {
    const V size = magnitude<T>(x);
    const V grown = moderate_expm1(Exponential<T>(at_most<T>(size, splat(kLargeExponent))));
    const V result = with_sign_of<T>((grown + grown / (grown + one())) * splat<T>(0.5), x);
    return unless<T>(size > splat(kLargeExponent), result, [](T a) { return std::sinh(a); }, x);
  }

  static HWY_NOINLINE V cosh(V x) {
    const V size = magnitude<T>(x);
    const V grown = vector_exp<T>(size);
    return unless<T>(
        size > splat(kLargeExponent), (grown + one() / grown) * splat<T>(0.5), [](T a) { return std::cosh(a); }, x);
  }

  static HWY_NOINLINE V log1p(V x) { return vector_log1p<T>(x); }

  // `scale` times the natural logarithm. That of a whole power of the base must be exact, which `exact` sees to.
  static HWY_INLINE V scaled_log(V x, T scale, T (*exact)(T)) {
    const V result = vector_log<T>(x) * splat(scale);
    const auto nearly_whole =
        magnitude<T>(result - hn::Round(result)) < magnitude<T>(result) * splat(4 * Limits::epsilon());
    return unless<T>(nearly_whole, result, exact, x);
  }

  static HWY_NOINLINE V log2(V x) {
    return scaled_log(x, std::numbers::log2e_v<T>, [](T a) { return std::log2(a); });
  }
  static HWY_NOINLINE V log10(V x) {
    return scaled_log(x, std::numbers::log10e_v<T>, [](T a) { return std::log10(a); });
  }

  static HWY_NOINLINE V asinh(V x) {
    const V size = magnitude<T>(x);
    const V result = log1p(size + x * x / (one() + hn::Sqrt(hn::MulAdd(x, x, one()))));
    return unless<T>(size > splat(kLarge), with_sign_of<T>(result, x), [](T a) { return std::asinh(a); }, x);
  }

  static HWY_NOINLINE V acosh(V x) {
    const V above = x - one();
    const V result = log1p(above + hn::Sqrt(hn::MulAdd(above, above, above + above)));
    return unless<T>(hn::Or(x<one(), x> splat(kLarge)), result, [](T a) { return std::acosh(a); }, x);
  }

  static HWY_NOINLINE V atanh(V x) {
    const V size = magnitude<T>(x);
    const V result = with_sign_of<T>(log1p((size + size) / (one() - size)) * splat<T>(0.5), x);
    return hn::IfThenElse(size > one(), splat(Limits::quiet_NaN()), result);
  }

  // |a| = quotient |b| + remainder exactly, in the lanes that are not `rare`.
  struct Division {
    V quotient;
    V remainder;
    Mask<T> rare;
  };

  static HWY_INLINE Division divide(V a, V b) {
    const V above = magnitude<T>(a);
    const V below = magnitude<T>(b);
    V quotient = hn::Floor(above / below);
    quotient = quotient - hn::IfThenElseZero(fused_multiply_add<T>(hn::Neg(quotient), below, above) < zero(), one());
    const auto usual = hn::And(quotient < splat<T>(T{0.25} / Limits::epsilon()),
                               hn::And(below > splat<T>(1 / kLarge), below < splat(kLarge)));
    return {quotient, fused_multiply_add<T>(hn::Neg(quotient), below, above), hn::Not(usual)};
  }

  static HWY_NOINLINE V fmod(V a, V b) {
    const Division division = divide(a, b);
    return unless<T>(
        division.rare, with_sign_of<T>(division.remainder, a), [](T x, T y) { return std::fmod(x, y); }, a, b);
  }

  static HWY_NOINLINE V mod(V a, V b) {
    const V remainder = fmod(a, b);
    const V moved = hn::IfThenElse(hn::Xor(remainder < zero(), b < zero()), remainder + b, remainder);
    return hn::IfThenElse(remainder == zero(), with_sign_of<T>(zero(), b), moved);
  }

  static HWY_NOINLINE V floor_divide(V a, V b) {
    const Division division = divide(a, b);
    const auto further = hn::And(division.remainder > zero(), hn::Xor(a < zero(), b < zero()));
    const V quotient = with_sign_of<T>(division.quotient + hn::IfThenElseZero(further, one()), hn::Xor(a, b));
    return unless<T>(division.rare, quotient, [](T x, T y) { return static_cast<T>(scalar_floor_divide(x, y)); }, a, b);
  }

  // Winitzki's estimate, which is within 0.4%, and then Taylor steps, each of which gives five times the digits.
  static HWY_NOINLINE V erfinv(V x) {
    constexpr T kShape = T{147} / 1000;
    const V flatness = splat<T>(1 / (2 * std::numbers::inv_sqrtpi_v<T>));
    const V size = magnitude<T>(x);
    const V rest = one() - size;
    const V depth = hn::Neg(vector_log<T>(rest * (one() + size)));
    const V middle = hn::NegMulAdd(depth, splat<T>(0.5), splat<T>(2 * std::numbers::inv_pi_v<T> / kShape));
    V y = hn::Sqrt(hn::Sqrt(hn::MulAdd(middle, middle, depth * splat<T>(1 / kShape))) - middle);
    y = hn::IfThenElse(size < splat<T>(T{1} / 16), size * flatness, y);
    for (int steps = sizeof(T) == 4 ? 1 : 2; steps > 0; --steps) {
      const Exponential<T> bell = exp_of_product<T>(y, hn::Neg(y));
      const V near = hn::MulAdd(y, polynomial<T>(y * y, Fits<T>::kErf), y - size);
      const V u = hn::IfThenElse(y < one(), hn::Neg(near), upper_erfc<T>(y, bell) - rest) * flatness / bell.value();
      const V third = hn::MulAdd(y * y, splat<T>(T{4} / 3), splat<T>(T{1} / 3));
      const V fourth = y * hn::MulAdd(y * y, splat<T>(2), splat<T>(T{7} / 6));
      y = y + hn::MulAdd(u * u, hn::MulAdd(u, hn::MulAdd(u, fourth, third), y), u);
    }
    return with_sign_of<T>(hn::IfThenElse(size < one(), y, depth), x);
  }

  static NamedLoops loops() {
    static constexpr NamedLoop kLoops[] = {
        {"tan", unary<T>([](V x) { return tan(x); }), 18},
        {"asin", unary<T>([](V x) { return atan2(x, other_leg(x)); }), 20},
        {"acos", unary<T>([](V x) { return atan2(other_leg(x), x); }), 20},
        {"atan", unary<T>([](V x) { return atan2(x, one()); }), 16},
        {"atan2", binary<T>([](V y, V x) { return atan2(y, x); }), 16},
        {"sinh", unary<T>([](V x) { return sinh(x); }), 12},
        {"cosh", unary<T>([](V x) { return cosh(x); }), 10},
        {"asinh", unary<T>([](V x) { return asinh(x); }), 18},
        {"acosh", unary<T>([](V x) { return acosh(x); }), 16},
        {"atanh", unary<T>([](V x) { return atanh(x); }), 14},
        {"log2", unary<T>([](V x) { return log2(x); }), 10},
        {"log10", unary<T>([](V x) { return log10(x); }), 10},
        {"fmod", binary<T>([](V a, V b) { return fmod(a, b); }), 8},
        {"mod", binary<T>([](V a, V b) { return mod(a, b); }), 10},
        {"floor_divide", binary<T>([](V a, V b) { return floor_divide(a, b); }), 8},
        {"erfinv", unary<T>([](V x) { return erfinv(x); }), 40},
        {"lgamma", unary<T>([](V x) { return vector_lgamma<T>(x); }), 25},
        {"polygamma",
         unary<T>([](V x, V order) { return vector_polygamma<T>(static_cast<int>(hn::GetLane(order)), x); }), 40},
    };
    return kLoops;
  }
};

}  // namespace

NamedLoops rare_loops(DType dtype) { return dtype == float32 ? Rare<float>::loops() : Rare<double>::loops(); }

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(rare_loops);

NamedLoops vector_rare_loops(DType dtype) { return HWY_DYNAMIC_DISPATCH(rare_loops)(dtype); }

}  // namespace dodiff::kernels
#endif
