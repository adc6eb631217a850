#include "kernels/reduce/reduce_loops.hpp"

#include <algorithm>
#include <limits>

#include "base/elements.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/combine.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce/reduce_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <Combine kHow, class T>
struct Reduce {
  using V = Vector<T>;
  static constexpr std::int64_t kN = kLanes<T>;
  // How two partial results combine.
  static constexpr Combine kMerge = kHow == Combine::sum_of_squares ? Combine::sum : kHow;
  // Columns are read this many rows at a time: few enough streams for the prefetcher and the cache's ways.
  static constexpr std::int64_t kBand = 8;

  static HWY_INLINE V identity() { return splat(identity_of<kHow, T>()); }

  static HWY_INLINE V merge(V a, V b) {
    if constexpr (kMerge == Combine::sum) return hn::Add(a, b);
    if constexpr (kMerge == Combine::product) return hn::Mul(a, b);
    return hn::IfThenElse(hn::Or(kHow == Combine::max ? hn::Gt(b, a) : hn::Lt(b, a), hn::IsNaN(b)), b, a);
  }

  static HWY_INLINE V take(V total, V value) {
    return kHow == Combine::sum_of_squares ? hn::MulAdd(value, value, total) : merge(total, value);
  }

  static HWY_INLINE V load_padded(const T* source, std::int64_t count) {
    if constexpr (kMerge == Combine::sum) return load_first(source, count);
    return hn::IfThenElse(hn::FirstN(Tag<T>(), static_cast<std::size_t>(count)), load_first(source, count), identity());
  }

  static HWY_INLINE T merge_lanes(V value) {
    if constexpr (kMerge == Combine::sum) {
      return sum_of_lanes<T>(value);
    } else if constexpr (kMerge == Combine::product) {
      const hn::RebindToSigned<Tag<T>> numbers;
      DODIFF_UNROLL(4)
      for (int half = kN / 2; half > 0; half /= 2) {
        const auto partners = hn::Xor(hn::Iota(numbers, 0), hn::Set(numbers, half));
        value = value * hn::TableLookupLanes(value, hn::IndicesFromVec(Tag<T>(), partners));
      }
      return hn::GetLane(value);
    } else {
      if (!hn::AllFalse(Tag<T>(), hn::IsNaN(value))) return std::numeric_limits<T>::quiet_NaN();
      return hn::GetLane(kHow == Combine::max ? hn::MaxOfLanes(Tag<T>(), value) : hn::MinOfLanes(Tag<T>(), value));
    }
  }

  static HWY_INLINE T stretch(const T* x, std::int64_t length) {
    V a = identity();
    std::int64_t i = 0;
    if (length >= 4 * kN) {
      V b = a;
      V c = a;
      V d = a;
      for (; i + 4 * kN <= length; i += 4 * kN) {
        a = take(a, load(x + i));
        b = take(b, load(x + i + kN));
        c = take(c, load(x + i + 2 * kN));
        d = take(d, load(x + i + 3 * kN));
      }
      a = merge(merge(a, b), merge(c, d));
    }
    for (; i + kN <= length; i += kN) a = take(a, load(x + i));
    if (i < length) a = take(a, load_padded(x + i, length - i));
    return merge_lanes(a);
  }

  static HWY_INLINE T row(const T* x, std::int64_t length) {
    if constexpr (kN > 1) return stretch(x, length);
    // Without lanes to share them, the terms of a whole row would round too often in one total.
    constexpr std::int64_t kLongest = 256;
    V total = identity();
    for (std::int64_t i = 0; i < length; i += kLongest)
      total = merge(total, splat(stretch(x + i, std::min(kLongest, length - i))));
    return hn::GetLane(total);
  }

  // Combines `rows` rows of `kCount` vectors into `target`, which holds nothing yet if `first`.
  template <int kCount>
  static HWY_INLINE void strip(const T* x, std::int64_t rows, std::int64_t stride, T* target, bool first) {
    V totals[kCount];
    DODIFF_UNROLL(4)
    for (int k = 0; k < kCount; ++k) totals[k] = identity();
    for (std::int64_t r = 0; r < rows; ++r, x += stride) {
      DODIFF_UNROLL(4)
      for (int k = 0; k < kCount; ++k) totals[k] = take(totals[k], load(x + k * kN));
    }
    DODIFF_UNROLL(4)
    for (int k = 0; k < kCount; ++k) {
      store(first ? totals[k] : merge(load(target + k * kN), totals[k]), target + k * kN);
    }
  }

  static HWY_INLINE void band(const T* x, std::int64_t rows, std::int64_t stride, T* target, std::int64_t columns,
                              bool first) {
    std::int64_t i = 0;
    for (; i + 4 * kN <= columns; i += 4 * kN) strip<4>(x + i, rows, stride, target + i, first);
    for (; i + kN <= columns; i += kN) strip<1>(x + i, rows, stride, target + i, first);
    if (i == columns) return;
    V total = identity();
    for (std::int64_t r = 0; r < rows; ++r) total = take(total, load_first(x + r * stride + i, columns - i));
    store_first(first ? total : merge(load_first(target + i, columns - i), total), target + i, columns - i);
  }

  static void tile(const T* x, std::int64_t length, std::int64_t width, T* target, std::int64_t columns) {
    const std::int64_t rows = (length + width - columns) / width;
    const std::int64_t step = width <= 8 * kN ? 4 * kBand : kBand;
    for (std::int64_t r = 0; r == 0 || r < rows; r += step) {
      band(x + r * width, std::min(step, rows - r), width, target, columns, r == 0);
    }
    for (std::int64_t i = 0; i < length - rows * width; ++i) target[i] = combined<kHow>(target[i], x[rows * width + i]);
  }

  static HWY_FLATTEN void loop(const ReducePass& pass, const void* source, void* target, std::int64_t begin,
                               std::int64_t end) {
    const T* x = static_cast<const T*>(source);
    T* y = static_cast<T*>(target);
    if (pass.width > 1) {
      pass.for_each_item(begin, end, [&](auto from, auto length, auto to, auto columns) HWY_ATTR {
        tile(x + from, length, pass.width, y + to, columns);
      });
    } else if (pass.length > 4) {
      pass.for_each_item(begin, end,
                         [&](auto from, auto length, auto to, auto) HWY_ATTR { y[to] = row(x + from, length); });
    } else {
      for (std::int64_t item = begin; item < end; ++item) {
        T total = identity_of<kHow, T>();
        for (std::int64_t i = 0; i < pass.length; ++i) total = combined<kHow>(total, x[item * pass.length + i]);
        y[item] = total;
      }
    }
  }
};

template <class T>
ReduceLoop loop_for(Combine combine) {
  switch (combine) {
    case Combine::sum: return Reduce<Combine::sum, T>::loop;
    case Combine::sum_of_squares: return Reduce<Combine::sum_of_squares, T>::loop;
    case Combine::product: return Reduce<Combine::product, T>::loop;
    case Combine::max: return Reduce<Combine::max, T>::loop;
    default: return Reduce<Combine::min, T>::loop;
  }
}

ReduceLoop real_reduce_loop(Combine combine, DType dtype) {
  return dtype == float32 ? loop_for<float>(combine) : loop_for<double>(combine);
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {
namespace {

HWY_EXPORT(real_reduce_loop);

template <Combine kHow, class T>
void plain_loop(const ReducePass& pass, const void* source, void* target, std::int64_t begin, std::int64_t end) {
  const std::int64_t width = pass.width;
  pass.for_each_item(begin, end, [&](std::int64_t from, std::int64_t length, std::int64_t to, std::int64_t columns) {
    for (std::int64_t column = 0; column < columns; ++column) {
      T total = identity_of<kHow, T>();
      for (std::int64_t i = column; i < length; i += width) {
        total = combined<kHow>(total, static_cast<const T*>(source)[from + i]);
      }
      static_cast<T*>(target)[to + column] = total;
    }
  });
}

}  // namespace

ReduceLoop reduce_loop(Combine combine, DType dtype) {
  return with_number(dtype, [&]<class T>(T) -> ReduceLoop {
    if constexpr (std::is_floating_point_v<T>) {
      return HWY_DYNAMIC_DISPATCH(real_reduce_loop)(combine, dtype);
    } else {
      if constexpr (!std::is_same_v<T, bool>) {
        if (combine == Combine::sum) return plain_loop<Combine::sum, std::make_unsigned_t<T>>;
        if (combine == Combine::product) return plain_loop<Combine::product, std::make_unsigned_t<T>>;
      }
      return combine == Combine::max ? plain_loop<Combine::max, T> : plain_loop<Combine::min, T>;
    }
  });
}

}  // namespace dodiff::kernels
#endif
