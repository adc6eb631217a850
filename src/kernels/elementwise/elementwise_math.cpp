// The vectorised loops of transcendental functions.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise/elementwise_math.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/math-inl.hpp"
#include "kernels/elementwise/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
struct Math {
  using V = Vector<T>;

  // x * weight, where the weight falls to 0 faster than x grows.
  static V weighted(V x, V weight) { return at_least<T>(x, splat(std::numeric_limits<T>::lowest())) * weight; }

  static V gelu_slope(V x) {
    const Gaussian<T> gaussian = vector_gaussian<T>(x);
    return gaussian.distribution + hn::IfThenZeroElse(gaussian.density == splat<T>(0), x * gaussian.density);
  }

  // The slope of x * sigmoid(u), given x times the slope of u.
  static V gated_slope(V u, V growth) {
    const V gate = vector_sigmoid<T>(u);
    return gate + vector_chain<T>(gate * (splat<T>(1) - gate), growth);
  }

  // With `power` 1, twice the argument of the approximation's tanh; with 3, x times the slope of that.
  static V gelu_cubic(V x, T power) {
    return x * hn::MulAdd(x * x, splat(static_cast<T>(power * kGeluCubic)), splat(static_cast<T>(kGeluLinear)));
  }

  static NamedLoops loops() {
    static constexpr NamedLoop kLoops[] = {
        // A long function that networks seldom use is a call, which keeps its loop small.
        {"exp", unary<T>([](V x) { return vector_exp<T>(x); }), 5},
        {"expm1", unary<T>([](V x) HWY_NOINLINE { return vector_expm1<T>(x); }), 7},
        {"log", unary<T>([](V x) { return vector_log<T>(x); }), 6},
        {"log1p", unary<T>([](V x) HWY_NOINLINE { return vector_log1p<T>(x); }), 9},
        {"pow", binary<T>([](V x, V y) HWY_NOINLINE { return vector_pow<T>(x, y); }), 40},
        {"sin", unary<T>([](V x) { return vector_sin<T>(x); }), 8},
        {"cos", unary<T>([](V x) { return vector_cos<T>(x); }), 8},
        {"tanh", unary<T>([](V x) { return vector_tanh<T>(x); }), 7},
        {"erf", unary<T>([](V x) HWY_NOINLINE { return vector_erf<T>(x); }), 18},
        {"erfc", unary<T>([](V x) HWY_NOINLINE { return vector_erfc<T>(x); }), 14},
        {"normal_pdf", unary<T>([](V x) HWY_NOINLINE { return vector_gaussian<T>(x).density; }), 7},
        {"normal_cdf", unary<T>([](V x) HWY_NOINLINE { return vector_gaussian<T>(x).distribution; }), 14},

        {"elu", unary<T>([](V x, V alpha) HWY_NOINLINE {
           return hn::IfThenElse(x > splat<T>(0), x, alpha * vector_expm1<T>(x));
         }),
         8},
        {"sigmoid", unary<T>([](V x) { return vector_sigmoid<T>(x); }), 7},
        {"softplus", unary<T>([](V x) HWY_NOINLINE { return vector_softplus<T>(x); }), 16},
        {"silu", unary<T>([](V x) { return weighted(x, vector_sigmoid<T>(x)); }), 8},
        {"silu_bp", binary<T>([](V x, V g) { return vector_chain<T>(gated_slope(x, x), g); }), 10},
        {"gelu", unary<T>([](V x) { return weighted(x, vector_gaussian<T>(x).distribution); }), 14},
        {"gelu_bp", binary<T>([](V x, V g) { return vector_chain<T>(gelu_slope(x), g); }), 16},
        {"approximate_gelu", unary<T>([](V x) { return weighted(x, vector_sigmoid<T>(gelu_cubic(x, 1))); }), 9},
        {"approximate_gelu_bp",
         binary<T>([](V x, V g) { return vector_chain<T>(gated_slope(gelu_cubic(x, 1), gelu_cubic(x, 3)), g); }), 12},
    };
    return kLoops;
  }
};

}  // namespace

NamedLoops math_loops(DType dtype) { return dtype == float32 ? Math<float>::loops() : Math<double>::loops(); }

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(math_loops);

NamedLoops vector_math_loops(DType dtype) { return HWY_DYNAMIC_DISPATCH(math_loops)(dtype); }

}  // namespace dodiff::kernels
#endif
