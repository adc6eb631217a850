#include "kernels/normalize/lrn.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "kernels/normalize/lrn_panels.hpp"
#include "kernels/normalize/lrn_wide.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize/lrn.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/math-inl.hpp"
#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// One vector of a panel.
template <class T, bool kPartial>
struct Place {
  const Panel& panel;
  std::int64_t element;
  std::int64_t sheet_element;
  std::int64_t lanes;

  HWY_INLINE Vector<T> get(const void* tensor) const {
    const T* source = static_cast<const T*>(tensor) + element;
    return kPartial ? load_first(source, lanes) : load(source);
  }
  HWY_INLINE void set_result(Vector<T> value) const {
    T* target = static_cast<T*>(panel.result) + element;
    kPartial ? store_first(value, target, lanes) : store(value, target);
  }
  // The lanes past a row's end must be zero.
  HWY_INLINE void set_term(int sheet, Vector<T> value) const {
    store(value, static_cast<T*>(panel.sheets[sheet]) + sheet_element);
  }
  HWY_INLINE Vector<T> sum_of_terms(int sheet, std::int64_t below, std::int64_t above) const {
    const T* term = static_cast<const T*>(panel.sheets[sheet]) + sheet_element - below * panel.shift;
    Vector<T> sum = load(term);
    if ((below + above) % 2 != 0) {
      term += panel.shift;
      sum = hn::Add(sum, load(term));
    }
    for (std::int64_t pairs = (below + above) / 2; pairs > 0; --pairs, term += 2 * panel.shift) {
      sum = hn::Add(sum, hn::Add(load(term + panel.shift), load(term + 2 * panel.shift)));
    }
    return sum;
  }
};

template <class T, class Visit>
HWY_INLINE void sweep(const Panel& panel, const Visit& visit) {
  for (std::int64_t row = 0; row < panel.rows; ++row) {
    const std::int64_t element = row * panel.stride;
    const std::int64_t sheet_element = row * panel.sheet_stride;
    std::int64_t column = 0;
    for (; column + kLanes<T> <= panel.columns; column += kLanes<T>) {
      visit(Place<T, false>{panel, element + column, sheet_element + column, kLanes<T>});
    }
    if (kLanes<T> > 1 && column < panel.columns) {
      visit(Place<T, true>{panel, element + column, sheet_element + column, panel.columns - column});
    }
  }
}

template <class T>
HWY_NOINLINE Vector<T> any_power(Vector<T> base, T exponent) {
  return vector_pow<T>(base, splat(exponent));
}

// The usual values of beta need only square roots. Others take a logarithm, if every base is sure to have one.
enum class Beta : std::uint8_t { half, three_quarters, one, logarithm, other };

Beta classify(const LrnConstants& constants) {
  const auto [bias, alpha, beta] = constants;
  if (beta == 0.5) return Beta::half;
  if (beta == 0.75) return Beta::three_quarters;
  if (beta == 1) return Beta::one;
  return bias >= 0 && alpha >= 0 && std::isnormal(beta) ? Beta::logarithm : Beta::other;
}

template <class T>
class Normaliser {
 public:
  explicit Normaliser(const LrnConstants& constants)
      : bias_(splat(static_cast<T>(constants.bias))),
        alpha_(splat(static_cast<T>(constants.alpha))),
        exponent_(static_cast<T>(-constants.beta)),
        beta_(classify(constants)) {}

  // The first sheet holds the squares of x.
  template <bool kPartial>
  HWY_INLINE Vector<T> base(const Place<T, kPartial>& place) const {
    return hn::MulAdd(alpha_, place.sum_of_terms(0, place.panel.below, place.panel.above), bias_);
  }

  // base^-beta.
  HWY_INLINE Vector<T> factor(Vector<T> base) const {
    if (beta_ == Beta::logarithm) return vector_exp<T>(hn::Mul(splat(exponent_), vector_log<T>(base)));
    if (beta_ == Beta::other) return any_power<T>(base, exponent_);
    Vector<T> power = beta_ == Beta::one ? base : hn::Sqrt(base);
    if (beta_ == Beta::three_quarters) power = hn::Mul(power, hn::Sqrt(power));
    return hn::Div(splat(T{1}), power);
  }

 private:
  Vector<T> bias_;
  Vector<T> alpha_;
  T exponent_;
  Beta beta_;
};

template <class T>
HWY_INLINE void write_squares(const Panel& panel) {
  sweep<T>(panel, [&](const auto& place) {
    const Vector<T> x = place.get(panel.x);
    place.set_term(0, hn::Mul(x, x));
  });
}

// Whether a base is so large that it may have overflowed, or that its powers may underflow. The panel is then done
// again.
template <class T>
HWY_INLINE bool is_too_large(Vector<T> base) {
  return !hn::AllTrue(Tag<T>(), hn::Le(base, splat(static_cast<T>(sizeof(T) == 4 ? 0x1p64 : 0x1p512))));
}

// Each loop copies its panel: a copy that no store can alias stays in registers.
template <class T>
HWY_FLATTEN void forward(const Panel& given) {
  const Panel panel = given;
  const Normaliser<T> normaliser(panel.constants);
  write_squares<T>(panel);
  Vector<T> greatest = splat<T>(0);
  sweep<T>(panel, [&](const auto& place) {
    const Vector<T> base = normaliser.base(place);
    greatest = hn::Max(base, greatest);
    place.set_result(hn::Mul(place.get(panel.x), normaliser.factor(base)));
  });
  if (is_too_large<T>(greatest)) wide_lrn<T>(given);
}

// The gradient is g base^-beta - 2 alpha beta x times the sum of g y / base over the elements whose windows hold x.
template <class T>
HWY_FLATTEN void backward(const Panel& given) {
  const Panel panel = given;
  const Normaliser<T> normaliser(panel.constants);
  write_squares<T>(panel);
  Vector<T> greatest = splat<T>(0);
  sweep<T>(panel, [&](const auto& place) {
    const Vector<T> base = normaliser.base(place);
    greatest = hn::Max(base, greatest);
    const Vector<T> factor = normaliser.factor(base);
    const Vector<T> gradient = place.get(panel.gradient);
    place.set_result(vector_chain<T>(gradient, factor));
    place.set_term(1, vector_chain<T>(gradient, hn::Div(hn::Mul(place.get(panel.x), factor), base)));
  });
  const Vector<T> weight = splat(static_cast<T>(-2 * panel.constants.alpha * panel.constants.beta));
  sweep<T>(panel, [&](const auto& place) {
    const Vector<T> through_others =
        vector_chain<T>(place.get(panel.x), place.sum_of_terms(1, panel.above, panel.below));
    place.set_result(hn::Add(place.get(panel.result), vector_chain<T>(weight, through_others)));
  });
  if (is_too_large<T>(greatest)) wide_lrn_bp<T>(given);
}

template <class T>
HWY_FLATTEN void sum(const Panel& given) {
  const Panel panel = given;
  sweep<T>(panel, [&](const auto& place) { place.set_term(0, place.get(panel.x)); });
  sweep<T>(panel, [&](const auto& place) { place.set_result(place.sum_of_terms(0, panel.below, panel.above)); });
}

}  // namespace

PanelLoop lrn_loop(DType dtype) {
  return with_real(dtype, []<class T>(T) { return PanelLoop{forward<T>, 1, kLanes<T>}; });
}

PanelLoop lrn_bp_loop(DType dtype) {
  return with_real(dtype, []<class T>(T) { return PanelLoop{backward<T>, 2, kLanes<T>}; });
}

PanelLoop window_sum_loop(DType dtype) {
  return with_real(dtype, []<class T>(T) { return PanelLoop{sum<T>, 1, kLanes<T>}; });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(lrn_loop);
HWY_EXPORT(lrn_bp_loop);
HWY_EXPORT(window_sum_loop);

Kernel lrn(const Neighbourhood& window, const LrnConstants& constants) {
  return run_in_panels(window, constants, HWY_DYNAMIC_DISPATCH(lrn_loop)(window.dtype));
}

Kernel lrn_bp(const Neighbourhood& window, const LrnConstants& constants) {
  return run_in_panels(window, constants, HWY_DYNAMIC_DISPATCH(lrn_bp_loop)(window.dtype));
}

Kernel window_sum(const Neighbourhood& window) {
  return run_in_panels(window, {}, HWY_DYNAMIC_DISPATCH(window_sum_loop)(window.dtype));
}

}  // namespace dodiff::kernels
#endif
