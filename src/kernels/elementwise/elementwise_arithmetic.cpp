// The vectorised loops that need no more than arithmetic and comparisons.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise/elementwise_arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "kernels/elementwise/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
struct Arithmetic {
  using V = Vector<T>;
  using M = Mask<T>;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  static V zero() { return splat<T>(0); }
  static V one() { return splat<T>(1); }
  static V maximum(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least<T>(a, b)); }
  static V minimum(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most<T>(a, b)); }
  static V sign(V x) { return hn::IfThenElse(magnitude<T>(x) > zero(), hn::CopySignToAbs(one(), x), x); }
  // The fallback's Round takes the number just below a half to 1.
  static V round(V x) {
    if constexpr (kLanes<T> == 1) return splat(std::nearbyint(hn::GetLane(x)));
    return hn::Round(x);
  }

  template <class Function>
  static constexpr Loop::Function comparison(Function function) {
    return mixed<T, bool, T, T>(function);
  }
  template <class Function>
  static constexpr Loop::Function test(Function function) {
    return mixed<T, bool, T>(function);
  }

  static NamedLoops loops() {
    static constexpr NamedLoop kLoops[] = {
        {"add", binary<T>([](V a, V b) { return a + b; })},
        {"subtract", binary<T>([](V a, V b) { return a - b; })},
        {"multiply", binary<T>([](V a, V b) { return a * b; })},
        {"divide", binary<T>([](V a, V b) { return a / b; }), 3},
        {"negative", unary<T>([](V x) { return hn::Neg(x); })},
        {"maximum", binary<T>([](V a, V b) { return maximum(a, b); })},
        {"minimum", binary<T>([](V a, V b) { return minimum(a, b); })},
        {"maximum_bp", ternary<T>([](V a, V b, V g) {
           return hn::IfThenZeroElse(a < b, hn::IfThenElse(a == b, g * splat<T>(0.5), g));
         }),
         2},
        {"squared_difference", binary<T>([](V x, V z) { return (x - z) * (x - z); })},
        {"squared_difference_bp", ternary<T>([](V x, V z, V g) { return vector_chain<T>((x - z) + (x - z), g); }), 2},

        {"chain", binary<T>([](V a, V b) { return vector_chain<T>(a, b); })},
        {"scaled_chain", binary<T>([](V a, V b, V scale) { return unless_zero<T>(a * b * scale, a, b); })},
        {"scaled_chain_of_three", ternary<T>([](V a, V b, V c, V scale) {
           return hn::IfThenZeroElse(c == zero(), unless_zero<T>(a * b * c * scale, a, b));
         }),
         2},
        {"chain_divide", binary<T>([](V a, V b, V scale) {
           return hn::IfThenZeroElse(hn::Or(a == zero(), magnitude<T>(b) == splat(kInfinity)), a / b * scale);
         }),
         3},

        {"pow_1", binary<T>([](V x, V /*exponent*/) { return x; })},
        {"pow_2", binary<T>([](V x, V /*exponent*/) { return x * x; })},
        {"pow_3", binary<T>([](V x, V /*exponent*/) { return x * x * x; })},

        {"abs", unary<T>([](V x) { return magnitude<T>(x); })},
        {"sign", unary<T>([](V x) { return sign(x); })},
        {"square", unary<T>([](V x) { return x * x; })},
        {"sqrt", unary<T>([](V x) { return hn::Sqrt(x); }), 4},
        {"rsqrt", unary<T>([](V x) { return one() / hn::Sqrt(x); }), 6},
        {"reciprocal", unary<T>([](V x) { return one() / x; }), 3},
        {"floor", unary<T>([](V x) { return with_sign_of<T>(hn::Floor(x), x); })},
        {"ceil", unary<T>([](V x) { return with_sign_of<T>(hn::Ceil(x), x); })},
        {"round", unary<T>([](V x) { return round(x); })},
        {"clip", ternary<T>([](V x, V low, V high) { return minimum(maximum(x, low), high); }), 2},

        {"relu", unary<T>([](V x) { return at_least<T>(x, zero()); })},
        {"relu_bp", binary<T>([](V x, V g) { return hn::IfThenElseZero(x > zero(), g); })},
        {"relu6", unary<T>([](V x, V cutoff) { return at_most<T>(at_least<T>(x, cutoff), splat<T>(6)); })},
        {"hard_swish", unary<T>([](V x) {
           return vector_chain<T>(x, at_most<T>(at_least<T>(x + splat<T>(3), zero()), splat<T>(6)) / splat<T>(6));
         }),
         2},
        {"hard_swish_bp", binary<T>([](V x, V g) {
           const V inside = hn::IfThenZeroElse(x <= splat<T>(-3), hn::MulAdd(x, splat(T{1} / 3), splat<T>(0.5)));
           return vector_chain<T>(hn::IfThenElse(x >= splat<T>(3), one(), inside), g);
         }),
         2},
        {"prelu", binary<T>([](V x, V slope) { return hn::IfThenElse(x > zero(), x, x * slope); })},
        {"relu6_bp",
         binary<T>([](V x, V g, V cutoff) { return hn::IfThenElseZero(hn::And(x > cutoff, x < splat<T>(6)), g); })},
        {"leaky_relu", unary<T>([](V x, V alpha) { return hn::IfThenElse(x < zero(), vector_chain<T>(x, alpha), x); })},
        {"leaky_relu_bp",
         binary<T>([](V x, V g, V alpha) { return hn::IfThenElse(x > zero(), g, vector_chain<T>(g, alpha)); }), 2},
        {"tanh_bp", binary<T>([](V y, V g) { return vector_chain<T>(hn::NegMulAdd(y, y, one()), g); })},
        {"sigmoid_bp", binary<T>([](V y, V g) { return vector_chain<T>(y * (one() - y), g); })},

        {"equal", comparison([](V a, V b) { return a == b; })},
        {"not_equal", comparison([](V a, V b) { return hn::Not(a == b); })},
        {"less", comparison([](V a, V b) { return a < b; })},
        {"less_equal", comparison([](V a, V b) { return a <= b; })},
        {"greater", comparison([](V a, V b) { return a > b; })},
        {"greater_equal", comparison([](V a, V b) { return a >= b; })},
        {"is_nan", test([](V x) { return hn::IsNaN(x); })},
        {"is_inf", test([](V x) { return magnitude<T>(x) == splat(kInfinity); })},
        {"is_finite", test([](V x) { return magnitude<T>(x) < splat(kInfinity); })},
        {"where", mixed<T, T, bool, T, T>([](M condition, V a, V b) { return hn::IfThenElse(condition, a, b); }), 2},

        {"to_bool", test([](V x) { return hn::Not(x == zero()); })},
        {"from_bool", mixed<T, T, bool>([](M x) { return hn::IfThenElseZero(x, one()); })},
        {"to_float32", mixed<T, float, T>([](V x) { return x; })},
        {"from_float32", mixed<T, T, float>([](V x) { return x; })},
    };
    return kLoops;
  }
};

}  // namespace

NamedLoops arithmetic_loops(DType dtype) {
  return dtype == float32 ? Arithmetic<float>::loops() : Arithmetic<double>::loops();
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(arithmetic_loops);

NamedLoops vector_arithmetic_loops(DType dtype) { return HWY_DYNAMIC_DISPATCH(arithmetic_loops)(dtype); }

}  // namespace dodiff::kernels
#endif
