// Vector versions of <cmath> for float and double, within 4 ulp over the whole range. A lane's result never depends
// on the other lanes. tools/dev/fit_polynomials.py prints the coefficients.
#if defined(DODIFF_KERNELS_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_MATH_INL
#undef DODIFF_KERNELS_MATH_INL
#else
#define DODIFF_KERNELS_MATH_INL
#endif

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/common/reals-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

template <class T>
struct Fits;

template <>
struct Fits<float> {
  // The first part is short, so that its product with any exponent is exact.
  static constexpr std::array kLn2{0x1.62e4p-1F, 0x1.7f7d1cp-20F};  // NOLINT(modernize-use-std-numbers)
  static constexpr std::array kHalfPi{0x1.921fb6p+0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
  static constexpr float kExpUnderflow = -104;
  static constexpr float kExpOverflow = 89;
  static constexpr float kErfcUnderflow = 10.5F;
  static constexpr float kErfcPole = 2;
  static constexpr float kLargestAngle = 0x1p16F;
  static constexpr std::array kExp{0.499999981F, 0.166665434F, 0.0416672024F, 0.00836654513F, 0.00138823804F};
  static constexpr std::array kLog{0.666667766F, 0.399775135F, 0.298724955F};
  static constexpr std::array kSin{-0.166666545F, 0.00833215049F, -0.000195134681F};
  static constexpr std::array kCos{0.0416666461F, -0.00138873308F, 2.44341186e-05F};
  static constexpr std::array kErf{0.128379166F, -0.376126271F,    0.112836001F,   -0.0268544418F,
                                   0.00518953F,  -0.000802079357F, 7.88895993e-05F};
  static constexpr std::array kErfc{0.393210174F, -1.10437567F,     1.35706606F,   -0.793839031F, -0.159785512F,
                                    0.52899112F,  -0.000340726724F, -0.415823007F, -0.204246766F};
  static constexpr std::array kMillsAbove{0.5F, 0.438151132F, 0.183101741F, 0.0405804203F, 0.00410611933F};
  static constexpr std::array kMillsBelow{1.0F, 1.67418712F, 1.2020075F, 0.469111378F, 0.101726416F, 0.010292397F};
  static constexpr std::array kAtanhSeries{2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13};
};

template <>
struct Fits<double> {
  static constexpr std::array kLn2{0x1.62e42fefa2p-1, 0x1.9ef35793c7673p-41};  // NOLINT(modernize-use-std-numbers)
  static constexpr std::array kHalfPi{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
  static constexpr double kExpUnderflow = -746;
  static constexpr double kExpOverflow = 710;
  static constexpr double kErfcUnderflow = 28;
  static constexpr double kErfcPole = 4;
  static constexpr double kLargestAngle = 0x1p30;
  static constexpr std::array kExp{0.5000000000000006,     0.166666666666666,     0.041666666666575286,
                                   0.008333333333382145,   0.0013888888931944427, 0.00019841269735613892,
                                   2.4801504885911533e-05, 2.755739240727747e-06, 2.762617459759532e-07,
                                   2.5058628502480012e-08};
  static constexpr std::array kLog{0.6666666666666735,  0.399999999994127,   0.2857142874284633, 0.22222198523956188,
                                   0.18183567002268888, 0.15313979027492178, 0.14796695930012133};
  static constexpr std::array kSin{-0.1666666666666663,   0.008333333333321761,    -0.00019841269829264666,
                                   2.755731349691437e-06, -2.5050726633180325e-08, 1.5894919847278676e-10};
  static constexpr std::array kCos{0.041666666666666595,    -0.0013888888888873234, 2.4801587288903485e-05,
                                   -2.7557314179190554e-07, 2.087569898716046e-09,  -1.1358354193571556e-11};
  static constexpr std::array kErf{0.12837916709551256,     -0.3761263890318355,     0.1128379167094524,
                                   -0.026866170643274893,   0.0052239776074159226,   -0.0008548325989417696,
                                   0.00012055295313451402,  -1.4924744541900014e-05, 1.6447516285497307e-06,
                                   -1.6209165850269685e-07, 1.3722935071575653e-08,  -7.80111636058731e-10};
  static constexpr std::array kErfc{
      0.3196764514059495,    -0.9082173612736143,   1.70904540869992,    -2.616639497775432,    3.429286705608478,
      -3.8934594145949672,   3.8017047748219435,    -3.10887117841817,   1.9979701555476292,    -0.8315862297926733,
      -0.014433399797968363, 0.3484800901587637,    -0.2572505223404441, 0.017218980045576916,  0.11617634524019911,
      -0.07811714365934176,  -0.016337034567890464, 0.06350380450095493, -0.026529396369391958, -0.08558889133582351,
      -0.04703675974050599,  -0.008287487356450882};
  static constexpr std::array kAtanhSeries{2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13, 2.0 / 15,
                                           2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25};
};

// exp(x) as 2^n * (1 + fraction), for x from kExpUnderflow to kExpOverflow, or NaN.
template <class T>
class Exponential {
 public:
  HWY_INLINE explicit Exponential(Vector<T> x) : Exponential(x, [](Vector<T> r) { return r; }) {}
  // For x + rest, where `rest` is what rounding x lost.
  HWY_INLINE Exponential(Vector<T> x, Vector<T> rest) : Exponential(x, [&](Vector<T> r) { return r + rest; }) {}

  HWY_INLINE Vector<T> fraction() const { return fraction_; }
  // 2^n, which must be a normal number.
  HWY_INLINE Vector<T> power() const { return from_exponent<T>(to_bits<T>(biased_) - splat<Bits<T>>(kBias<T>)); }
  // value * 2^n. Two factors reach the subnormals and the largest numbers, with one rounding.
  HWY_INLINE Vector<T> scaled(Vector<T> value) const {
    const auto half = hn::ShiftRight<1>(to_bits<T>(biased_));
    return value * from_exponent<T>(half) * from_exponent<T>(to_bits<T>(biased_) - half);
  }
  HWY_INLINE Vector<T> value() const { return scaled(fraction_ + splat<T>(1)); }

 private:
  template <class Correct>
  HWY_INLINE Exponential(Vector<T> x, const Correct& correct) {
    const auto shifter = splat<T>(kShifter<T> + (2 * kBias<T>));
    biased_ = hn::MulAdd(x, splat<T>(std::numbers::log2e_v<T>), shifter);
    const auto n = biased_ - shifter;
    const auto r =
        correct(hn::NegMulAdd(n, splat<T>(Fits<T>::kLn2[1]), hn::NegMulAdd(n, splat<T>(Fits<T>::kLn2[0]), x)));
    fraction_ = hn::MulAdd(r * r, polynomial<T>(r, Fits<T>::kExp), r);
  }

  Vector<T> biased_;  // its low bits hold n + 2 * kBias
  Vector<T> fraction_;
};

// exp(x) for an x up to kExpOverflow, or NaN: one comparison cheaper than vector_exp.
template <class T>
HWY_INLINE Vector<T> bounded_exp(Vector<T> x) {
  return Exponential<T>(at_least<T>(x, splat<T>(Fits<T>::kExpUnderflow))).value();
}

template <class T>
HWY_INLINE Vector<T> vector_exp(Vector<T> x) {
  return bounded_exp<T>(at_most<T>(x, splat<T>(Fits<T>::kExpOverflow)));
}

// exp(x) - 1 for x within 80 of zero.
template <class T>
HWY_INLINE Vector<T> moderate_expm1(const Exponential<T>& exponential) {
  const auto power = exponential.power();
  return hn::MulAdd(exponential.fraction(), power, power - splat<T>(1));
}

template <class T>
HWY_INLINE Vector<T> vector_expm1(Vector<T> x) {
  const Exponential<T> exponential(at_least<T>(at_most<T>(x, splat<T>(Fits<T>::kExpOverflow)), splat<T>(-80)));
  return with_sign_of<T>(hn::IfThenElse(x > splat<T>(80), exponential.value(), moderate_expm1(exponential)), x);
}

template <class T>
HWY_INLINE Vector<T> vector_tanh(Vector<T> x) {
  const auto size = at_most<T>(magnitude<T>(x), splat<T>(20));
  const auto grown = moderate_expm1(Exponential<T>(size + size));
  return hn::CopySignToAbs(grown / (grown + splat<T>(2)), x);
}

// 1 / (1 + exp(-x)).
template <class T>
HWY_INLINE Vector<T> vector_sigmoid(Vector<T> x) {
  const auto small = bounded_exp<T>(hn::Or(x, splat<T>(-0.0)));
  return hn::IfThenElse(x > splat<T>(0), splat<T>(1), small) / (small + splat<T>(1));
}

// A positive number as 2^exponent * mantissa, with the mantissa from sqrt(1/2) to sqrt(2).
template <class T>
struct Binary {
  Vector<T> exponent;
  Vector<T> mantissa;
};

template <class T>
HWY_INLINE Binary<T> split_normal(Vector<T> x) {
  const auto lowest = to_bits<T>(splat<T>(std::numbers::sqrt2_v<T> / 2));
  const auto shifted = to_bits<T>(x) + (to_bits<T>(splat<T>(1)) - lowest);
  const auto exponent = hn::Or(hn::ShiftRight<kMantissaBits<T>>(shifted), to_bits<T>(splat<T>(kShifter<T>)));
  const auto mantissa = hn::And(shifted, splat<Bits<T>>(hwy::MantissaMask<T>())) + lowest;
  return {from_bits<T>(exponent) - splat<T>(kShifter<T> + kBias<T>), from_bits<T>(mantissa)};
}

template <class T>
HWY_INLINE Binary<T> split_positive(Vector<T> x) {
  const auto subnormal = x < splat<T>(std::numeric_limits<T>::min());
  const Binary<T> parts = split_normal<T>(hn::IfThenElse(subnormal, x * splat<T>(0x1p64), x));
  return {parts.exponent - hn::IfThenElseZero(subnormal, splat<T>(64)), parts.mantissa};
}

// log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2 s = f - s f.
template <class T>
HWY_INLINE Vector<T> log_of(const Binary<T>& x) {
  const auto f = x.mantissa - splat<T>(1);
  const auto s = f / (x.mantissa + splat<T>(1));
  const auto z = s * s;
  const auto rest = hn::MulAdd(s, hn::MulSub(z, polynomial<T>(z, Fits<T>::kLog), f), f);
  return hn::MulAdd(x.exponent, splat<T>(std::numbers::ln2_v<T>), rest);
}

template <class T>
HWY_NOINLINE Vector<T> unusual_log(Vector<T> x) {
  using Limits = std::numeric_limits<T>;
  auto result = hn::IfThenElse(x < splat<T>(Limits::infinity()), log_of(split_positive<T>(x)), x);
  result = hn::IfThenElse(x == splat<T>(0), splat<T>(-Limits::infinity()), result);
  return hn::IfThenElse(x < splat<T>(0), splat<T>(Limits::quiet_NaN()), result);
}

template <class T>
HWY_INLINE Vector<T> vector_log(Vector<T> x) {
  using Limits = std::numeric_limits<T>;
  const auto normal = hn::And(x >= splat<T>(Limits::min()), x <= splat<T>(Limits::max()));
  return HWY_LIKELY(hn::AllTrue(Tag<T>(), normal)) ? log_of(split_normal<T>(x)) : unusual_log<T>(x);
}

template <class T>
HWY_INLINE Vector<T> vector_log1p(Vector<T> x) {
  const auto sum = x + splat<T>(1);
  const auto lost = (x - (sum - splat<T>(1))) / sum;
  return with_sign_of<T>(vector_log<T>(sum) + hn::IfThenElseZero(lost == lost, lost), x);  // NOLINT(*-expression)
}

// log(1 + exp(x)).
template <class T>
HWY_INLINE Vector<T> vector_softplus(Vector<T> x) {
  return at_least<T>(x, splat<T>(0)) + vector_log1p<T>(bounded_exp<T>(hn::Or(x, splat<T>(-0.0))));
}

// erfc(x) for x from 0 to kErfcUnderflow, given exp(-x²). The polynomial is (1 + 2x) exp(x²) erfc(x) - 1, which is
// small.
template <class T>
HWY_INLINE Vector<T> upper_erfc(Vector<T> x, const Exponential<T>& bell) {
  const auto w = x / (x + splat<T>(Fits<T>::kErfcPole));
  const auto p = w * polynomial<T>(w - splat<T>(0.625), Fits<T>::kErfc);
  const auto product = hn::MulAdd(p, bell.fraction(), p + bell.fraction()) + splat<T>(1);
  return bell.scaled(product / hn::MulAdd(x, splat<T>(2), splat<T>(1)));
}

// exp(a * b), without the error that rounding the product would bring.
template <class T>
HWY_INLINE Exponential<T> exp_of_product(Vector<T> a, Vector<T> b) {
  const auto product = a * b;
  return {product, product_error<T>(a, b, product)};
}

template <class T>
HWY_INLINE Vector<T> vector_erfc(Vector<T> x) {
  const auto size = at_most<T>(magnitude<T>(x), splat<T>(Fits<T>::kErfcUnderflow));
  const auto tail = upper_erfc<T>(size, exp_of_product<T>(size, hn::Neg(size)));
  return hn::IfThenElse(x < splat<T>(0), splat<T>(2) - tail, tail);
}

template <class T>
HWY_INLINE Vector<T> vector_erf(Vector<T> x) {
  const auto size = magnitude<T>(x);
  const auto near = hn::MulAdd(size, polynomial<T>(size * size, Fits<T>::kErf), size);
  return with_sign_of<T>(hn::IfThenElse(size < splat<T>(1), near, splat<T>(1) - vector_erfc<T>(size)), x);
}

// Like `polynomial`, with a longer chain of instructions but less rounding.
template <class T, std::size_t kCount>
HWY_INLINE Vector<T> horner(Vector<T> x, const std::array<T, kCount>& coefficients) {
  auto sum = splat<T>(coefficients.back());
  DODIFF_UNROLL(8)
  for (std::size_t power = kCount - 1; power > 0; --power) sum = hn::MulAdd(sum, x, splat<T>(coefficients[power - 1]));
  return sum;
}

// The standard normal distribution at one point.
template <class T>
struct Gaussian {
  Vector<T> distribution;
  Vector<T> density;
};

// The distribution at -x, for an x that is not negative, given exp(-x²/2). In float, one short ratio is enough, and it
// does not wait for the exponential.
template <class T>
HWY_INLINE Vector<T> gaussian_tail(Vector<T> x, const Exponential<T>& bell) {
  if constexpr (sizeof(T) == 4) {
    const auto ratio = horner<T>(x, Fits<T>::kMillsAbove) / horner<T>(x, Fits<T>::kMillsBelow);
    return bell.scaled(hn::MulAdd(ratio, bell.fraction(), ratio));
  } else {
    return upper_erfc<T>(x * splat<T>(std::numbers::sqrt2_v<T> / 2), bell) * splat<T>(0.5);
  }
}

template <class T>
HWY_INLINE Gaussian<T> vector_gaussian(Vector<T> x) {
  constexpr T kRoot = std::numbers::sqrt2_v<T>;
  const auto size = at_most<T>(magnitude<T>(x), splat<T>(Fits<T>::kErfcUnderflow * kRoot));
  const Exponential<T> bell = exp_of_product<T>(size, size * splat<T>(-0.5));
  const auto tail = gaussian_tail<T>(size, bell);
  const auto peak = splat<T>(std::numbers::inv_sqrtpi_v<T> / kRoot);
  return {hn::IfThenElse(x < splat<T>(0), tail, splat<T>(1) - tail),
          bell.scaled(hn::MulAdd(bell.fraction(), peak, peak))};
}

// The sine and cosine of an angle within pi/4 of zero.
template <class T>
HWY_INLINE Vector<T> small_sin(Vector<T> x) {
  const auto z = x * x;
  return hn::MulAdd(x * z, polynomial<T>(z, Fits<T>::kSin), x);
}

template <class T>
HWY_INLINE Vector<T> small_cos(Vector<T> x) {
  const auto z = x * x;
  return hn::MulAdd(z, hn::MulAdd(z, polynomial<T>(z, Fits<T>::kCos), splat<T>(-0.5)), splat<T>(1));
}

// sin(x + quarters * pi/2) for x within kLargestAngle of zero.
template <class T>
HWY_INLINE Vector<T> turned_sin(Vector<T> x, int quarters) {
  const auto shifter = splat<T>(kShifter<T> + static_cast<T>(quarters));
  const auto quadrant = hn::MulAdd(x, splat<T>(2 * std::numbers::inv_pi_v<T>), shifter);
  const auto back = shifter - quadrant;
  DODIFF_UNROLL(3)
  for (const T part : Fits<T>::kHalfPi) x = fused_multiply_add<T>(back, splat<T>(part), x);
  const auto odd = hn::RebindMask(Tag<T>(), hn::TestBit(to_bits<T>(quadrant), splat<Bits<T>>(1)));
  const auto flip = hn::And(from_bits<T>(hn::ShiftLeft<(8 * sizeof(T)) - 2>(to_bits<T>(quadrant))), splat<T>(-0.0));
  return hn::Xor(hn::IfThenElse(odd, small_cos<T>(x), small_sin<T>(x)), flip);
}

template <class T>
HWY_INLINE Vector<T> vector_sin(Vector<T> x) {
  const auto result = hn::IfThenElse(x == splat<T>(0), x, turned_sin<T>(x, 0));
  return unless<T>(magnitude<T>(x) > splat<T>(Fits<T>::kLargestAngle), result, [](T a) { return std::sin(a); }, x);
}

template <class T>
HWY_INLINE Vector<T> vector_cos(Vector<T> x) {
  return unless<T>(
      magnitude<T>(x) > splat<T>(Fits<T>::kLargestAngle), turned_sin<T>(x, 1), [](T a) { return std::cos(a); }, x);
}

// x^y for a positive, finite x and a finite y. y multiplies the logarithm's error, so that is computed as the sum of
// two numbers: exponent * ln 2 + 2 s + 2/3 s³ + ..., with what rounding takes from each of those three terms.
template <class T>
HWY_INLINE Vector<T> positive_pow(Vector<T> x, Vector<T> y) {
  const auto one = splat<T>(1);
  const auto [exponent, mantissa] = split_positive<T>(x);
  const auto f = mantissa - one;
  const auto divisor = mantissa + one;
  const auto inverse = one / divisor;
  const auto s = f * inverse;
  const auto s_rest =
      hn::NegMulAdd(s, (one - divisor) + mantissa, fused_multiply_add<T>(hn::Neg(s), divisor, f)) * inverse;

  constexpr T kTwoThirds = T{2} / 3;
  constexpr T kTwoThirdsRest = std::numeric_limits<T>::epsilon() / (sizeof(T) == 4 ? -6 : 6);
  const auto z = s * s;
  const auto cube = z * s;
  const auto cubic = cube * splat<T>(kTwoThirds);
  const auto cube_rest = hn::MulAdd(product_error<T>(s, s, z), s, product_error<T>(z, s, cube));
  auto rest = hn::MulAdd(cube_rest, splat<T>(kTwoThirds), product_error<T>(cube, splat<T>(kTwoThirds), cubic));
  rest = hn::MulAdd(s_rest + s_rest, hn::MulAdd(z, z + one, one), rest);
  rest = hn::MulAdd(exponent, splat<T>(Fits<T>::kLn2[1]), rest);

  auto logarithm = exponent * splat<T>(Fits<T>::kLn2[0]);
  const auto add_smaller = [&](Vector<T> term) {
    const auto sum = logarithm + term;
    rest = rest + ((logarithm - sum) + term);
    logarithm = sum;
  };
  add_smaller(s + s);
  add_smaller(cubic);
  const auto series = hn::MulAdd(z, polynomial<T>(z, Fits<T>::kAtanhSeries), splat<T>(kTwoThirdsRest));
  const auto small_terms = hn::MulAdd(cube, series, rest);
  rest = splat<T>(0);
  add_smaller(small_terms);

  const auto product = y * logarithm;
  const auto bounded =
      at_least<T>(at_most<T>(product, splat<T>(Fits<T>::kExpOverflow)), splat<T>(Fits<T>::kExpUnderflow));
  const auto product_rest = hn::MulAdd(y, rest, product_error<T>(y, logarithm, product));
  return Exponential<T>(bounded, hn::IfThenElseZero(bounded == product, product_rest)).value();
}

template <class T>
HWY_INLINE Vector<T> vector_pow(Vector<T> x, Vector<T> y) {
  using Limits = std::numeric_limits<T>;
  const auto zero = splat<T>(0);
  const auto size = magnitude<T>(x);
  const auto at_zero =
      hn::IfThenElse(y < zero, splat<T>(Limits::infinity()), hn::IfThenElseZero(y == zero, splat<T>(1)));
  auto result = hn::IfThenElse(x == zero, at_zero, positive_pow<T>(size, y));

  const auto whole = hn::Floor(y) == y;
  const auto half = y * splat<T>(0.5);
  const auto odd = hn::AndNot(hn::Floor(half) == half, whole);
  result = hn::IfThenElse(odd, with_sign_of<T>(result, x), result);
  result = hn::IfThenElse(hn::AndNot(whole, x < zero), splat<T>(Limits::quiet_NaN()), result);
  const auto finite = hn::And(size <= splat<T>(Limits::max()), magnitude<T>(y) <= splat<T>(Limits::max()));
  return unless<T>(hn::Not(finite), result, [](T a, T b) { return std::pow(a, b); }, x, y);
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
