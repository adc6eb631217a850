// Lines along one axis, so that a formula such as softmax is written once for every axis: a Row fills the lanes with
// one contiguous line, and Columns give each lane a line of its own. Either way, a line's sum is in its lanes.
#if defined(DODIFF_KERNELS_LINES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_LINES_INL
#undef DODIFF_KERNELS_LINES_INL
#else
#define DODIFF_KERNELS_LINES_INL
#endif

#include <algorithm>
#include <limits>

#include "kernels/common/reals-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

// A place that holds a whole vector.
template <class T>
struct Whole {
  std::int64_t offset;
  HWY_INLINE Vector<T> read(const T* data) const { return load(data + offset); }
  HWY_INLINE void write(Vector<T> value, T* data) const { store(value, data + offset); }
};

// A place that holds its first `count` lanes.
template <class T>
struct Partial {
  std::int64_t offset;
  std::int64_t count;
  HWY_INLINE Vector<T> read(const T* data) const { return load_first(data + offset, count); }
  HWY_INLINE void write(Vector<T> value, T* data) const { store_first(value, data + offset, count); }
};

// The sum of term(i) for i in [0, count), in a tree shallow enough to be quick and deep enough to stay accurate.
template <class T, class Term>
HWY_INLINE Vector<T> sum_of_terms(std::int64_t count, const Term& term) {
  constexpr std::int64_t kRun = 128;
  Vector<T> total = splat<T>(0);
  Vector<T> run = total;
  for (std::int64_t start = 0; start < count; start += kRun) {
    const std::int64_t end = std::min(count, start + kRun);
    Vector<T> part = splat<T>(0);
    std::int64_t i = start;
    for (; i + 2 <= end; i += 2) {
      const Vector<T> first = term(i);
      part = part + (first + term(i + 1));
    }
    if (i < end) part = part + term(i);
    if (count <= kRun) return part;
    run = run + part;
    if (end % (kRun * kRun) != 0) continue;
    total = total + run;
    run = splat<T>(0);
  }
  return total + run;
}

// The greatest term(i) for i in [0, count). It may or may not notice a NaN.
template <class T, class Term>
HWY_INLINE Vector<T> greatest_of_terms(std::int64_t count, const Term& term) {
  Vector<T> greatest = splat(-std::numeric_limits<T>::infinity());
  std::int64_t i = 0;
  for (; i + 2 <= count; i += 2) greatest = hn::Max(greatest, hn::Max(term(i), term(i + 1)));
  return i < count ? hn::Max(greatest, term(i)) : greatest;
}

template <class T>
struct Row {
  std::int64_t length;
  static constexpr std::int64_t stride = 1;
  static constexpr std::int64_t count = 1;

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    std::int64_t i = 0;
    for (; i + kLanes<T> <= length; i += kLanes<T>) visit(Whole<T>{i});
    if (i < length) visit(Partial<T>{i, length - i});
  }

  template <class Term>
  HWY_INLINE Vector<T> sum(const Term& term) const {
    Vector<T> total =
        sum_of_terms<T>(length / kLanes<T>, [&](std::int64_t i) HWY_ATTR { return term(Whole<T>{i * kLanes<T>}); });
    if (const Partial<T> rest = tail(); rest.count > 0) total = total + hn::IfThenElseZero(lanes(rest), term(rest));
    return hn::SumOfLanes(Tag<T>(), total);
  }

  HWY_INLINE Vector<T> greatest(const T* x) const {
    Vector<T> most =
        greatest_of_terms<T>(length / kLanes<T>, [&](std::int64_t i) HWY_ATTR { return load(x + i * kLanes<T>); });
    if (const Partial<T> rest = tail(); rest.count > 0) {
      most = hn::IfThenElse(lanes(rest), hn::Max(most, rest.read(x)), most);
    }
    return hn::MaxOfLanes(Tag<T>(), most);
  }

 private:
  HWY_INLINE Partial<T> tail() const { return {length - length % kLanes<T>, length % kLanes<T>}; }
  static HWY_INLINE Mask<T> lanes(Partial<T> place) {
    return hn::FirstN(Tag<T>(), static_cast<std::size_t>(place.count));
  }
};

// `count` neighbouring lines, at most kLanes. Whole vectors are read and written all the same.
template <class T>
struct Columns {
  std::int64_t length;
  std::int64_t stride;
  std::int64_t count = kLanes<T>;

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (std::int64_t i = 0; i < length; ++i) visit(place(i));
  }

  template <class Term>
  HWY_INLINE Vector<T> sum(const Term& term) const {
    return sum_of_terms<T>(length, [&](std::int64_t i) HWY_ATTR { return term(place(i)); });
  }

  HWY_INLINE Vector<T> greatest(const T* x) const {
    return greatest_of_terms<T>(length, [&](std::int64_t i) HWY_ATTR { return place(i).read(x); });
  }

 private:
  HWY_INLINE Whole<T> place(std::int64_t i) const { return {i * stride}; }
};

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
