#include "kernels/reduce/norm2_bp.hpp"

#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce/norm2_bp.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE auto is_normal(Vector<T> value) {
  using Limits = std::numeric_limits<T>;
  return hn::And(hn::Ge(hn::Abs(value), splat(Limits::min())), hn::Le(hn::Abs(value), splat(Limits::max())));
}

template <class T>
HWY_INLINE Vector<T> norm2_slope(Vector<T> x, Vector<T> norm, Vector<T> gradient) {
  const Vector<T> factor = hn::Div(gradient, norm);
  const auto plain = is_normal<T>(factor);
  if (hn::AllTrue(Tag<T>(), plain)) return hn::Mul(x, factor);
  const Vector<T> zero = splat<T>(0);
  const auto vanishes = hn::Or(hn::Or(hn::Eq(x, zero), hn::Eq(norm, zero)), hn::Eq(gradient, zero));
  return hn::IfThenElse(plain, hn::Mul(x, factor), hn::IfThenZeroElse(vanishes, hn::Mul(hn::Div(x, norm), gradient)));
}

template <class T>
void norm2_bp(const LoopOperand* operands, std::int64_t rows, std::int64_t columns, const Loop::Parameters&) {
  constexpr std::int64_t kN = kLanes<T>;
  const bool same_factor = !operands[1].repeated && operands[2].repeated && operands[3].repeated;
  for (std::int64_t row = 0; row < rows; ++row) {
    T* at[4];
    for (int k = 0; k < 4; ++k) at[k] = static_cast<T*>(operands[k].data) + row * operands[k].row_stride;
    T* result = at[0];
    const T* x = at[1];
    std::int64_t i = 0;
    if (same_factor && std::isnormal(*at[3] / *at[2])) {
      const Vector<T> factor = splat(*at[3] / *at[2]);
      DODIFF_UNROLL(4)
      for (; i + kN <= columns; i += kN) store(hn::Mul(load(x + i), factor), result + i);
      if (i < columns) store_first(hn::Mul(load_first(x + i, columns - i), factor), result + i, columns - i);
      continue;
    }
    const auto whole = [&](int k) HWY_ATTR { return operands[k].repeated ? splat(*at[k]) : load(at[k] + i); };
    for (; i + kN <= columns; i += kN) store(norm2_slope<T>(whole(1), whole(2), whole(3)), result + i);
    if (i == columns) continue;
    const auto rest = [&](int k) HWY_ATTR {
      return operands[k].repeated ? splat(*at[k]) : load_first(at[k] + i, columns - i);
    };
    store_first(norm2_slope<T>(rest(1), rest(2), rest(3)), result + i, columns - i);
  }
}

Loop::Function norm2_bp_function(DType dtype) {
  return with_real(dtype, []<class T>(T) { return norm2_bp<T>; });
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(norm2_bp_function);

Loop norm2_bp_loop(DType dtype) { return {.function = HWY_DYNAMIC_DISPATCH(norm2_bp_function)(dtype), .cost = 2}; }

}  // namespace dodiff::kernels
#endif
