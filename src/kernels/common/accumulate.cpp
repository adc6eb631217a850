#include "kernels/common/accumulate.hpp"

#include <cmath>
#include <numeric>
#include "base/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/accumulate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// The sum of `count` vectors that lie `stride` apart.
template <class T, class Read>
HWY_INLINE Vector<T> sum_vectors(const T* source, std::int64_t count, std::int64_t stride, const Read& read) {
  auto even = splat(T{0});
  auto odd = even;
  for (; count >= 4; count -= 4, source += 4 * stride) {
    even = even + (read(source) + read(source + stride));
    odd = odd + (read(source + (2 * stride)) + read(source + (3 * stride)));
  }
  for (; count > 0; --count, source += stride) even = even + read(source);
  return even + odd;
}

template <class T>
HWY_INLINE void add_row(const T* source, double* totals, std::int64_t count) {
  std::int64_t at = 0;
  for (; at + kLanes<double> <= count; at += kLanes<double>) {
    if constexpr (std::is_same_v<T, double>) {
      store(load(totals + at) + load(source + at), totals + at);
    } else {
      const auto narrow = hn::LoadU(hn::Rebind<float, Tag<double>>(), source + at);
      store(load(totals + at) + hn::PromoteTo(Tag<double>(), narrow), totals + at);
    }
  }
  for (; at < count; ++at) totals[at] += source[at];
}

// A partial sum that is not finite may have overflowed, so its terms are added to the wider totals one by one.
template <class T>
HWY_FLATTEN void accumulate(const void* data, double* totals, const StridedCopy::Axis& rows,
                            const StridedCopy::Axis& columns) {
  const T* source = static_cast<const T*>(data);
  const std::int64_t rest = columns.size % kLanes<T>;
  const std::int64_t whole = columns.size - rest;
  const auto read_all = [](const T* at) { return load(at); };
  const auto read_rest = [rest](const T* at) { return load_first(at, rest); };
  if (columns.target != 0 && rows.target == 0 && rows.size > 1) {
    for (std::int64_t column = 0; column < columns.size; column += kLanes<T>) {
      const std::int64_t width = column < whole ? kLanes<T> : rest;
      const auto partial = column < whole ? sum_vectors(source + column, rows.size, rows.source, read_all)
                                          : sum_vectors(source + column, rows.size, rows.source, read_rest);
      if (HWY_LIKELY(hn::AllTrue(Tag<T>(), hn::IsFinite(partial)))) {
        T sums[kLanes<T>];
        store(partial, sums);
        add_row(sums, totals + column, width);
      } else {
        for (std::int64_t row = 0; row < rows.size; ++row)
          add_row(source + column + (row * rows.source), totals + column, width);
      }
    }
    return;
  }
  for (std::int64_t row = 0; row < rows.size; ++row, source += rows.source, totals += rows.target) {
    if (columns.target != 0) {
      add_row(source, totals, columns.size);
    } else {
      const auto sums = sum_vectors(source, whole / kLanes<T>, kLanes<T>, read_all);
      const T partial = sum_of_lanes<T>(rest == 0 ? sums : sums + read_rest(source + whole));
      *totals += HWY_LIKELY(std::isfinite(partial)) ? partial : std::accumulate(source, source + columns.size, 0.0);
    }
  }
}

}  // namespace

Accumulate choose_accumulate(DType dtype) {
  return with_real(dtype, []<class T>(T) { return accumulate<T>; });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(choose_accumulate);

Accumulate accumulate_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_accumulate)(dtype); }

}  // namespace dodiff::kernels
#endif
