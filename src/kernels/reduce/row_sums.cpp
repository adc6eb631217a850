#include "kernels/reduce/row_sums.hpp"

#include <cmath>

#include "kernels/elementwise/chain.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce/row_sums.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Parts of vectors are slow to store, so rows as short as a colour are done an element at a time.
constexpr std::int64_t kShort = 4;

template <class T>
HWY_INLINE void sum_short(const WeightedRows<T>& rows, const T* table, std::int64_t length, T* row) {
  for (std::int64_t j = 0; j < length; ++j) {
    T total = 0;
    for (std::int64_t i = 0, end = rows.count * rows.step; i < end; i += rows.step) {
      if (rows.positions[i] >= 0) total += scalar_chain(rows.weights[i], table[rows.positions[i] * length + j]);
    }
    row[j] = total;
  }
}

template <class T>
HWY_FLATTEN void sum(const WeightedRows<T>& given, const T* table, std::int64_t length, T* row) {
  constexpr std::int64_t kFew = 16;
  const WeightedRows<T> rows = given;
  if (length < kShort && rows.count <= kFew) return sum_short(rows, table, length, row);
  Row<T>{length}.each([&](auto at) HWY_ATTR {
    const auto term = [&](std::int64_t i) HWY_ATTR {
      const std::int64_t position = rows.positions[i * rows.step];
      return position < 0 ? splat<T>(0)
                          : vector_chain<T>(splat(rows.weights[i * rows.step]), at.read(table + position * length));
    };
    if (rows.count == 0 || rows.count > kFew) {
      at.write(sum_of_terms<T>(rows.count, term), row);
      return;
    }
    Vector<T> total = term(0);
    for (std::int64_t i = 1; i < rows.count; ++i) total = total + term(i);
    at.write(total, row);
  });
}

template <class T>
HWY_FLATTEN void spread(const WeightedRows<T>& rows, const T* row, std::int64_t length, T* table) {
  for (std::int64_t i = 0; i < rows.count; ++i) {
    if (rows.positions[i * rows.step] < 0) continue;
    T* target = table + rows.positions[i * rows.step] * length;
    if (length < kShort) {
      for (std::int64_t j = 0; j < length; ++j) target[j] += scalar_chain(rows.weights[i * rows.step], row[j]);
      continue;
    }
    const Vector<T> weight = splat(rows.weights[i * rows.step]);
    Row<T>{length}.each([&](auto at)
                            HWY_ATTR { at.write(vector_chain<T>(weight, at.read(row)) + at.read(target), target); });
  }
}

template <class T>
HWY_FLATTEN T dot(const T* a, const T* b, std::int64_t length) {
  if (length < kShort) {
    T total = 0;
    for (std::int64_t j = 0; j < length; ++j) total += scalar_chain(a[j], b[j]);
    return total;
  }
  return hn::GetLane(Row<T>{length}.sum([&](auto at) HWY_ATTR { return vector_chain<T>(at.read(a), at.read(b)); }));
}

RowSums<float> of_floats() { return {sum<float>, spread<float>, dot<float>}; }
RowSums<double> of_doubles() { return {sum<double>, spread<double>, dot<double>}; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(of_floats);
HWY_EXPORT(of_doubles);

RowSums<float> row_sums(float /*type*/) { return HWY_DYNAMIC_DISPATCH(of_floats)(); }
RowSums<double> row_sums(double /*type*/) { return HWY_DYNAMIC_DISPATCH(of_doubles)(); }

}  // namespace dodiff::kernels
#endif
