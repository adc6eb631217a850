// The means and deviations of rows, which layer norm and group norm share.
#if defined(DODIFF_KERNELS_ROW_STATISTICS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_ROW_STATISTICS_INL
#undef DODIFF_KERNELS_ROW_STATISTICS_INL
#else
#define DODIFF_KERNELS_ROW_STATISTICS_INL
#endif

#include "kernels/layer_norm.hpp"
#include "kernels/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

// A row's mean is kept as its first element and the rest, so that a large common part cancels exactly.
template <class T>
struct Statistics {
  Vector<T> first;
  Vector<T> rest;
  Vector<T> inverse_deviation;

  HWY_INLINE Vector<T> centered(Vector<T> x) const { return (x - first) - rest; }
  HWY_INLINE Vector<T> normalized(Vector<T> x) const { return centered(x) * inverse_deviation; }
};

template <class T>
HWY_INLINE void measure(const LayerNorm& problem, const T* x, std::int64_t rows, Statistics<T>* statistics) {
  const Row<T> row{problem.columns};
  const Vector<T> share = splat(1 / static_cast<T>(row.length));
  for (std::int64_t r = 0; r < rows; ++r) {
    const T* values = x + r * row.length;
    const Vector<T> first = splat(values[0]);
    statistics[r].first = first;
    statistics[r].rest = row.sum([&](auto at) HWY_ATTR { return at.read(values) - first; }) * share;
  }
  for (std::int64_t r = 0; r < rows; ++r) {
    const Vector<T> squares = row.sum([&](auto at) HWY_ATTR {
      const Vector<T> distance = statistics[r].centered(at.read(x + r * row.length));
      return distance * distance;
    });
    const Vector<T> padded = hn::MulAdd(squares, share, splat(static_cast<T>(problem.epsilon)));
    statistics[r].inverse_deviation = splat<T>(1) / hn::Sqrt(padded);
  }
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
